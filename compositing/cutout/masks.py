"""Reading a mask that may come either way round."""

from typing import Literal

import torch
from torch import Tensor

from ...common.errors import AmbiguousMaskError, MismatchError, NoSubjectError
from ..filters import resize, thumbnail
from ..geometry import Extent

Polarity = Literal["auto", "subject", "backdrop"]
LOAD_IMAGE_BLANK = Extent(64, 64)  # the zeros that LoadImage gives for a file with no alpha
CLEAR = 0.5 / 255  # an alpha below this is 0 in the file
FAINTEST = 0.05  # smoke or glass is more opaque than this somewhere
BLANK_LEVELS = 3.5 / 255  # how far from black or white the pixels under a file's transparency may be
BLANK_SHARE = 0.9  # the rest is the fringe that an encoder leaves along the edge


def is_placeholder(mask: Tensor) -> bool:
    return Extent.of(mask) == LOAD_IMAGE_BLANK and not mask.any()


def check_shape(mask: Tensor, extent: Extent, what: str) -> None:
    """Refuse a map that cannot be a scaled copy of a picture of `extent`."""
    own = Extent.of(mask)
    if abs(own.width * extent.height / (own.height * extent.width) - 1) > 0.03:
        raise MismatchError(f"`{what}` is {own}, which is not the shape of its {extent} picture.")


def subject_alpha(picture: Tensor, mask: Tensor | None, marks: Polarity = "auto") -> Tensor | None:
    """1 on the subject, from `mask` and the picture's own alpha. None if neither tells anything."""
    return read_alpha(picture, mask, marks)[0]


def read_alpha(picture: Tensor, mask: Tensor | None, marks: Polarity) -> tuple[Tensor | None, bool]:
    """The same, and whether it is a file's transparency, which LoadImage inverts, and not paint."""
    own = picture[3:] if len(picture) == 4 and picture[3].min() < 0.9 else None
    if mask is None or is_placeholder(mask) or (marks != "subject" and _is_opaque_file(mask)):
        alpha, from_file = own, True
    else:
        check_shape(mask, Extent.of(picture), "mask")
        mask = resize(mask, Extent.of(picture)).clamp(0, 1)
        from_file = _marks_backdrop(picture[:3], mask) if marks == "auto" else marks == "backdrop"
        alpha = 1 - mask if from_file else mask
        alpha = alpha if own is None else torch.minimum(alpha, own)
    if alpha is None:
        return None, from_file
    peak = float(alpha.max())
    # A model's empty mask is faint all over, where a file's alpha is quite clear somewhere.
    if peak < (FAINTEST if alpha.min() == 0 else 0.5):
        raise NoSubjectError("the mask is empty")
    # Newer hosts read a WebP or GIF as 0.996 where it is opaque, which would let the scene through.
    return alpha / peak if 0.99 < peak < 1 else alpha, from_file


def hidden_blank(picture: Tensor, hidden: Tensor) -> float | None:
    """0 or 1, if the `hidden` pixels are black or white, as programs save them under transparency."""
    stride = max(1, max(Extent.of(picture)) // 512)
    colours = picture[:3, ::stride, ::stride][:, hidden[0, ::stride, ::stride]]
    shares = {level: ((colours - level).abs().amax(0) < BLANK_LEVELS).float().mean() for level in (0.0, 1.0)}
    return next((level for level, share in shares.items() if share > BLANK_SHARE), None)


def region_of(mask: Tensor) -> Tensor:
    """1 on the part that a mask picks out of a scene: whichever side does not hold all four corners."""
    corners = mask[0, [0, 0, -1, -1], [0, -1, 0, -1]]
    return 1 - mask if corners.min() > 0.5 > mask.min() else mask


def _is_opaque_file(mask: Tensor) -> bool:
    """Whether this is LoadImage's 1 - alpha of a solid picture, and not a model's empty mask."""
    # A file's alpha comes in 8-bit or 16-bit steps.
    return bool(mask.max() < 0.1 and (mask * 65535 - (mask * 65535).round()).abs().max() < 0.02)


def _marks_backdrop(picture: Tensor, mask: Tensor) -> bool:
    low, high = float(mask.min()), float(mask.max())
    if high - low < FAINTEST:
        return high > 0.5
    if (low == 0) != (
        high == 1
    ) and high - low < 0.5:  # see-through all over: the end that is reached is clear
        return high == 1
    on = mask > (low + high) / 2
    ends = (mask > high - CLEAR, mask < low + CLEAR)
    blank_on, blank_off = (hidden_blank(picture, end) for end in ends)
    flat_on, flat_off = (bool(_variation(picture, end) < 0.004) for end in ends)
    # What a file hides is blank, wherever it lies. A flat subject may be white too, but is seldom pure black.
    if blank_on is not None and blank_off is None and (blank_on == 0 or not flat_off):
        return True
    if blank_off == 0 and blank_on is None and not flat_on:
        return False
    corners = int(on[0, [0, 0, -1, -1], [0, -1, 0, -1]].sum())
    # Subjects often run off the bottom edge, so that one has no say.
    rim = float(torch.cat([on[0, 0], on[0, :, 0], on[0, :, -1]]).float().mean())
    if corners == 4 or (corners >= 2 and rim > 0.72):
        return True
    if corners == 0 or (corners <= 2 and rim < 0.28):
        return False
    if flat_on != flat_off:
        return flat_on
    raise AmbiguousMaskError(
        "It is not clear whether the mask marks the subject or the backdrop, since both reach the edges. "
        "Set `mask_marks` to `subject` (Select Subject, RemoveBackground) or `backdrop` (LoadImage)."
    )


def _variation(picture: Tensor, where: Tensor) -> float:
    colours = thumbnail(picture, 256)[:, thumbnail(where.float(), 256)[0] > 0.999]
    return float(colours.std(1).max()) if colours.shape[1] > 1 else 1.0
