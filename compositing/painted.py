"""Telling what an artist has painted on a scene from the file's own transparency.

LoadImage gives both as one mask. Paint lies over the picture, where transparency lies over nothing.
"""

import torch
from torch import Tensor

from .cutout.masks import BLANK_LEVELS, check_shape
from .cutout.regions import Regions, touching
from .filters import dilate, resize
from .geometry import Extent

SIDE = 512
NOTHING = 0.01  # a mask that never reaches this is LoadImage's, of a scene on which nothing is painted
FULL = 0.98
MAX_CONTINUED = 0.3  # of a blank area's rim: if more goes on outside the mask, it is a black or white thing
MAX_ENCLOSED = 0.5  # of its rim: if more is masked picture, it is a shadow or a highlight under paint


def painted_part(scene: Tensor, mask: Tensor | None, name: str) -> Tensor | None:
    """The mask less the scene's transparency, or None if that leaves nothing. `name` is its input's."""
    if mask is None or mask.max() < NOTHING:
        return None
    check_shape(mask, Extent.of(scene), name)
    stride = max(1, max(Extent.of(scene)) // SIDE)
    colour = scene[:3, ::stride, ::stride]
    small = resize(
        mask[:, ::stride, ::stride] if mask.shape[1:] == scene.shape[1:] else mask, Extent.of(colour)
    )
    full = small > FULL
    if small.min() > NOTHING and not full.any():  # a veil over all of it is a layer's opacity
        return None
    clear = torch.zeros_like(full)
    # Most programs store black or white under transparency, and the rest a colour of their own.
    own = [colour[:, :1, :1]] if full[0, 0, 0] and not full.all() else []
    for level in (torch.tensor(0.0), torch.tensor(1.0), *own):
        clear |= _bare(full, small < NOTHING, (colour - level).abs().amax(0, keepdim=True) < BLANK_LEVELS)
    if not clear.any():
        return mask
    rest = (small > NOTHING) & ~dilate(clear, 2)
    painted = dilate(touching(rest, rest & full), 2)
    return mask * resize(painted.float(), Extent.of(mask)) if painted.any() else None


def _bare(full: Tensor, unmasked: Tensor, blank: Tensor) -> Tensor:
    """The blank areas whose outline is the mask's own."""
    areas = full & blank
    if not areas.any():
        return areas
    regions, rim = Regions(areas), areas & dilate(~areas, 1)
    continued = regions.mean(dilate(blank & unmasked, 1), rim) > MAX_CONTINUED
    enclosed = regions.mean(~dilate(~full, 2), rim) > MAX_ENCLOSED
    return regions.select(~continued & ~enclosed)
