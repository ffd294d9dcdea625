"""A subject's alpha from its plain backdrop alone."""

import torch
from torch import Tensor

from ...common.errors import NoSubjectError
from ..filters import blur, ramp, resize
from ..geometry import Bounds, Extent
from .backdrop import SIDE, find_backdrop, inside_bars
from .matte import estimate_alpha
from .silhouette import silhouette
from .sprite import keyed_sprite

SMALLEST = 16  # pixels a side


def off_backdrop(picture: Tensor, frame: Bounds | None = None) -> Tensor:
    """Alpha at an RGB picture's size, for the subject inside `frame`. Raises `NoSubjectError` if in doubt."""
    if frame is None and (sprite := keyed_sprite(picture)) is not None:
        return sprite
    frame = frame or Extent.of(picture).bounds
    frame = inside_bars(frame.crop(picture)).moved(frame.left, frame.top)
    if min(frame.extent) < SMALLEST:
        raise NoSubjectError(f"a {frame.extent} picture is too small to tell it from its backdrop")
    inner = frame.crop(picture).contiguous().clamp(0, 1)
    small = resize(inner, frame.extent.within(SIDE))
    mask = blur(silhouette(small, find_backdrop(small)).float(), 0.7)
    alpha = torch.zeros_like(picture[:1])
    frame.crop(alpha).copy_(
        estimate_alpha(inner, ramp(resize(mask, frame.extent.within(2 * SIDE)), 0.25, 0.75))
    )
    return alpha
