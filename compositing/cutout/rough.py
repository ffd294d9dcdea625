"""Telling a finished alpha, which is kept, from a mask that only says roughly where the subject is."""

from contextlib import suppress

import torch
from torch import Tensor

from ...common.errors import NoSubjectError
from ..filters import dilate, erode, resize
from ..geometry import Bounds, Extent
from .backdrop import MIN_EDGE, SIDE, contrast_of, is_vivid
from .masks import CLEAR, hidden_blank
from .plain import off_backdrop

STRAY_HOLE = 0.002  # of the picture: transparency this small is a flaw in an opaque file
ON_BACKDROP = 0.6  # of a mask's outline: if this much has the same flat colour on both sides, it is too wide
SAME_COLOUR = 0.03
SMALLEST_SUBJECT = 0.25  # of a mask that is too wide; less is a pale subject with dark details
SMEAR = 16  # pixels, at `SIDE`
STRONGEST = 0.7  # of the contrast near by
ON_EDGES = 0.5  # of a finished outline lies on such an edge; the rest runs through shadow or fur


def opaque_frame(picture: Tensor, alpha: Tensor) -> Bounds | None:
    """The opaque rectangle, if the alpha only pads a whole picture to another shape, or has a stray hole.

    A rectangle with a margin all round it, or with a vivid rim, is a subject: a book, a card or a poster.
    """
    whole, frame = Extent.of(alpha), Bounds.around(alpha > 0.98)
    if frame.width < whole.width and frame.height < whole.height:
        return None
    solid = float(frame.crop(alpha).sum())
    if frame.extent.area < 0.15 * whole.area or solid < (1 - STRAY_HOLE) * frame.extent.area:
        return None
    top = frame.crop(picture)[:3, min(2, frame.height - 1)].median(1).values
    padded = frame != whole.bounds
    return None if alpha.sum() > 1.03 * solid or (padded and is_vivid(top)) else frame


def tightened(picture: Tensor, alpha: Tensor) -> Tensor:
    """The alpha less the plain backdrop that it takes in, if it is only a frame or was painted too wide."""
    frame = opaque_frame(picture, alpha)
    if frame or _runs_through_backdrop(picture, alpha):
        with suppress(NoSubjectError):  # then what it marks is the subject
            tight = torch.minimum(alpha, off_backdrop(picture, frame))
            if frame or tight.sum() > SMALLEST_SUBJECT * alpha.sum():
                return tight
    return alpha


def is_finished(picture: Tensor, alpha: Tensor, *, from_file: bool) -> bool:
    """Whether an alpha is a file's own, or follows the picture's edges as a matting model's does.

    `from_file` says that it came as a file's transparency does, and not as white paint on the subject.
    """
    if _runs_through_backdrop(picture, alpha):
        return False
    small, inside = _coarse(picture, alpha)
    hidden = resize(alpha, Extent.of(small)) < CLEAR
    near = hidden & dilate(~hidden, SMEAR)
    # Some programs smear the subject's colours a little way into what is hidden, and leave the rest blank.
    if any(hidden_blank(small, each) is not None for each in (near, hidden & ~near)[: 1 + from_file]):
        return True
    contrast = contrast_of(small)
    on_edge = dilate(contrast, 1) > (STRONGEST * dilate(contrast, 5)).clamp(min=MIN_EDGE)
    return bool(on_edge[inside & ~erode(inside, 1)].float().mean() > ON_EDGES)


def _runs_through_backdrop(picture: Tensor, alpha: Tensor) -> bool:
    if hidden_blank(picture, alpha < CLEAR) == 0:  # an ink outline or a drop shadow is black too
        return False
    small, inside = _coarse(picture, alpha)
    if inside.all() or not inside.any():
        return False
    # The picture's own rim stands for the backdrop, so that a smear of the subject's colours does not pass.
    rim = torch.cat([small[:, 0], small[:, :, 0], small[:, :, -1]], 1).median(1).values[:, None, None]
    calm = (dilate(small, 2) + dilate(-small, 2)).amax(0, keepdim=True) < SAME_COLOUR
    plain = calm & ((small - rim).abs().amax(0, keepdim=True) < 5 * SAME_COLOUR)
    return bool(plain[_outline(inside)].float().mean() > ON_BACKDROP)


def _coarse(picture: Tensor, alpha: Tensor) -> tuple[Tensor, Tensor]:
    extent = Extent(*(max(2, side) for side in Extent.of(picture).within(SIDE)))
    return resize(picture[:3], extent), resize(alpha, extent) > alpha.max() / 2


def _outline(mask: Tensor) -> Tensor:
    return dilate(mask, 1) & ~erode(mask, 1)
