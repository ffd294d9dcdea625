"""From a picture of a subject, with or without a mask, to a clean cut-out."""

from contextlib import suppress
from dataclasses import dataclass

import torch
from torch import Tensor

from ...common.errors import NoSubjectError
from ..filters import resize
from ..geometry import Bounds, Extent
from .backdrop import find_backdrop, inside_bars
from .masks import Polarity, subject_alpha
from .matte import COARSE, defringe, soften
from .silhouette import silhouette

VISIBLE = 0.06  # fainter alpha does not count towards a cut-out's box, so haze cannot lift its feet


@dataclass(frozen=True)
class Cutout:
    rgba: Tensor  # straight alpha, cropped tightly
    bounds: Bounds  # where it was in its picture


def cut_out(picture: Tensor, mask: Tensor | None = None, marks: Polarity = "auto") -> Cutout:
    """The subject of an RGB or RGBA picture: by its mask or alpha, or else off its plain backdrop."""
    alpha = subject_alpha(picture, mask, marks)
    if alpha is None:
        return _off_backdrop(picture[:3], Extent.of(picture).bounds)
    if marks == "auto" and (frame := _padded_frame(alpha)):
        # If there is no plain backdrop inside, the rectangle is the subject: a poster, say.
        with suppress(NoSubjectError):
            return _off_backdrop(picture[:3], frame)
    return _trimmed(picture[:3], alpha, Extent.of(picture).bounds)


def _padded_frame(alpha: Tensor) -> Bounds | None:
    """The opaque rectangle, if the alpha only pads a whole picture with transparent margins."""
    whole, frame = Extent.of(alpha), Bounds.around(alpha > 0.98)
    spans = frame.width == whole.width or frame.height == whole.height
    if frame.extent.area < (0.15 if spans else 0.4) * whole.area or frame.crop(alpha).mean() < 0.995:
        return None
    return frame if alpha.sum() < 1.03 * frame.extent.area else None


def _off_backdrop(picture: Tensor, frame: Bounds) -> Cutout:
    frame = inside_bars(frame.crop(picture)).moved(frame.left, frame.top)
    picture = frame.crop(picture).contiguous().clamp(0, 1)
    if min(frame.extent) < 16:
        raise NoSubjectError(f"a {frame.extent} picture is too small to tell it from its backdrop")
    small = resize(picture, frame.extent.within(COARSE))
    mask = silhouette(small, find_backdrop(small))
    return _trimmed(picture, soften(picture, mask), frame)


def _trimmed(picture: Tensor, alpha: Tensor, frame: Bounds) -> Cutout:
    box = Bounds.around(alpha > VISIBLE)
    if box.empty:
        raise NoSubjectError("the picture is all backdrop")
    near = box.padded(8) & Extent.of(alpha).bounds
    colour = defringe(near.crop(picture), near.crop(alpha))
    return Cutout(
        torch.cat([box.inside(near).crop(colour), box.crop(alpha)]), box.moved(frame.left, frame.top)
    )
