"""From SAM's coarse logits to a matte at the picture's size."""

from dataclasses import replace

import torch
from torch import Tensor

from ...compositing.cutout.backdrop import SIDE
from ...compositing.cutout.matte import WORKING, estimate_alpha
from ...compositing.cutout.touch_up import PlainPicture
from ...compositing.filters import blur, dilate, erode, resize
from ...compositing.geometry import Bounds, Extent
from .picks import Picks, box_bounds, marked
from .segment import MARGIN, Segment

SOFT = 0.9  # the blur of the mask's edge, in pixels, where colour has no say


def coarse_alpha(segment: Segment, whole: Extent, plain: PlainPicture | None) -> Tensor:
    """A small mask of a picture of size `whole`, with no matting."""
    logits = segment.over(whole.bounds, whole.within(SIDE))
    return _mask(logits if plain is None else _touched_up(logits, plain, segment.picks))


def traced(segment: Segment, whole: Extent, plain: PlainPicture | None) -> Segment:
    """A close-up at the size that is matted, with the thin parts and gaps that a plain backdrop shows."""
    layers = [segment]
    before = after = segment.over(whole.bounds, whole.within(SIDE))
    if plain is not None:
        after = _touched_up(before, plain, segment.picks)
        layers.append(Segment(after - before, whole.bounds))
    box = Bounds.around(after > 0).scaled(max(whole) / max(Extent.of(after)))
    window = box.padded(max(8, MARGIN * max(box.extent))) & whole.bounds
    logits = torch.stack([each.over(window, window.extent.within(WORKING)) for each in layers]).sum(0)
    return replace(segment, logits=logits, window=window)


def fine_alpha(picture: Tensor, segment: Segment) -> Tensor:
    """From what `traced` gave."""
    alpha, window = torch.zeros_like(picture[:1]), segment.window
    window.crop(alpha).copy_(estimate_alpha(window.crop(picture).clamp(0, 1), _mask(segment.logits)))
    return alpha


def amended(given: Tensor, selected: Tensor) -> Tensor:
    """A finished alpha, changed only where a selection differs from it by more than an edge."""
    extent = Extent.of(given).within(SIDE)
    differs = (resize(given, extent) > given.max() / 2) != (resize(selected, extent) > 0.5)
    changed = blur(dilate(erode(differs, 2), 8).float(), 1.5)
    return torch.lerp(given, selected, resize(changed, Extent.of(given)))


def _mask(logits: Tensor) -> Tensor:
    """Solid inside, since a logit near 0 means that SAM is unsure, not that the subject is see-through."""
    return blur((logits > 0).float(), SOFT)


def _touched_up(logits: Tensor, plain: PlainPicture, picks: Picks) -> Tensor:
    extent = Extent.of(logits)
    leave = torch.full_like(logits, picks.box is not None, dtype=torch.bool)
    if picks.box:
        (box_bounds(picks.box, extent).padded(4) & extent.bounds).crop(leave).fill_(False)
    return plain.touched_up(logits, marked(picks.add, extent), leave | marked(picks.remove, extent))
