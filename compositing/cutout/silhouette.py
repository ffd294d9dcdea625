"""Telling a subject from its plain backdrop and from the shadow that it casts there, with no model.

Colour alone cannot: a grey paw is the colour of a shadow. But a subject ends in a crisp outline
and a shadow fades, so the two are parted by a minimum cut that is cheap along crisp edges.
Where that leaves a doubt, the picture is refused.
"""

import numpy as np
import torch
from torch import Tensor

from ...common.errors import BusyBackdropError, NoSubjectError, UnclearOutlineError
from ..filters import blur, dilate, erode, ramp
from ..geometry import Bounds
from .backdrop import MIN_EDGE, Backdrop, crisp_steps
from .gaps import find_gaps
from .mincut import SURE, minimum_cut
from .regions import Regions, common_colours, run_lengths, touching

FLOOR = 0.3  # the share of the subject's height, from the bottom, in which shadows are looked for
CLEAR, STRONG = 0.1, 0.3  # differences from the backdrop: one that is easy to see, and one that no glow makes
CRISP = 4  # times the faintest edge: an outline that no shadow has
GREY = 0.16  # a shadow dims the backdrop's three channels alike, to within this
DARK = 0.04  # added to both sides of a ratio of colours, since black has none
DEPTH = 8  # pixels: how far the cut may stray from where the flood of the backdrop stopped

# Evidence for the subject, per pixel. It is weak on the floor, so that there the outline decides.
ON_FLOOR, UPRIGHT, OWN_COLOUR, OFF_FLOOR = 0.008, 0.12, 0.04, 0.03
BACKDROP_COLOUR, SHADE, FLOODED_FLOOR = -0.07, -0.04, -0.1

MAX_UNEXPLAINED = 0.12  # of the flooded wall: more that is off its colour means that it is not plain
MAX_ON_FRAME = 0.2  # of the top and side edges
MAX_GUESSED = 0.008  # of the outline: more that follows no edge is a guess
SLAB_ZONE, SLAB_THICKNESS, SLAB_LENGTH = 0.17, 0.09, 5  # in subject heights, and in its own thicknesses


def silhouette(picture: Tensor, backdrop: Backdrop) -> Tensor:
    """A boolean mask of the subject, (1, H, W)."""
    difference = backdrop.difference
    box = Bounds.around((difference > CLEAR) & (backdrop.crisp > CRISP))
    if box.empty:
        box = Bounds.around(difference > 3 * backdrop.tolerance)
    if box.empty:
        raise NoSubjectError("the picture is all backdrop")
    height = ((box.bottom - 0.5 - torch.arange(picture.shape[1])) / box.height)[:, None].expand_as(difference)
    ratio = (picture + DARK) / (backdrop.colour + DARK)
    grey = ratio.amax(0, keepdim=True) - ratio.amin(0, keepdim=True) < GREY
    mask = _cut(picture, backdrop, height, grey, ratio.mean(0, keepdim=True) < 1.02)
    if not mask.any():
        raise NoSubjectError("the picture is all backdrop")
    unexplained = (difference > CLEAR)[backdrop.reach & (height > FLOOR)].float().mean()
    on_frame = torch.cat([mask[0, 0], mask[0, :, 0], mask[0, :, -1]]).float().mean()
    if unexplained > MAX_UNEXPLAINED or on_frame > MAX_ON_FRAME or backdrop.is_ground(mask):
        raise BusyBackdropError
    if (~dilate(backdrop.crisp > 1, 2))[mask & ~erode(mask, 1)].float().mean() > MAX_GUESSED:
        raise UnclearOutlineError("part of it fades into the backdrop")
    return mask & ~_drawn_shadow(picture, mask, grey, backdrop)


def _cut(picture: Tensor, backdrop: Backdrop, height: Tensor, grey: Tensor, dimmed: Tensor) -> Tensor:
    difference, on_floor = backdrop.difference, height < FLOOR
    distinct, strong, darker = (
        difference > backdrop.tolerance,
        ramp(difference, CLEAR, STRONG),
        on_floor & dimmed,
    )
    gaps, paint = find_gaps(backdrop, height)
    reach = backdrop.reach | gaps | touching(backdrop.smooth, gaps)
    shade = darker & ~reach & _under(picture, backdrop, reach)
    # What stands on the floor has upright edges and the colours of the rest; what lies on it has neither.
    upright = ramp(blur((backdrop.edges[:1] - backdrop.edges[1:] / 2).clamp(0, 2 * CRISP), 2.5), 0.5, 2.5)
    own_colour = ~grey & common_colours(picture, distinct & ~reach & ~on_floor)

    evidence = torch.where(
        darker, ON_FLOOR + UPRIGHT * upright + OWN_COLOUR * own_colour, OFF_FLOOR + SURE * strong
    )
    evidence += BACKDROP_COLOUR * ramp(difference, 2.5 * backdrop.tolerance, backdrop.tolerance) * ~paint
    evidence = torch.where(shade, torch.where(own_colour, ON_FLOOR, SHADE), evidence)
    flooded = torch.where(on_floor, FLOODED_FLOOR, OFF_FLOOR * (10 * strong - 1))
    evidence = torch.where(reach & distinct, flooded, evidence)
    near = dilate(reach, DEPTH)
    evidence[~darker & ~torch.where(strong > 0, near, dilate(near, DEPTH * 3 // 2))] = SURE
    evidence[reach & (~distinct | erode(reach, DEPTH))] = -SURE
    mask = minimum_cut(evidence, backdrop.edges) | paint
    return ~touching(~mask, near)  # a hole far from any backdrop is a highlight


def _under(picture: Tensor, backdrop: Backdrop, reach: Tensor) -> Tensor:
    """Shadows and reflections too grainy to flood: seen from below, they darken steadily with no edge."""
    # Smoothing from side to side evens out the streaks of a reflection and keeps a level outline.
    smoothed = blur(picture, 2.0, 0.5)
    walls = (crisp_steps(smoothed)[1] > 1.3 * MIN_EDGE) | (backdrop.edges[1] > CRISP + 1)
    brightness = smoothed.mean(0)
    passable = (~walls & (brightness > DARK)).numpy()
    level, free = brightness.numpy(), reach[0].numpy()
    under, darkest = free.copy(), level[-1]
    for row in range(len(under) - 2, -1, -1):
        darkest = np.where(free[row + 1], level[row + 1], np.minimum(darkest, level[row + 1]))
        under[row] |= under[row + 1] & passable[row] & (level[row] < darkest + DARK)
    return torch.from_numpy(under)[None]


def _drawn_shadow(picture: Tensor, mask: Tensor, grey: Tensor, backdrop: Backdrop) -> Tensor:
    """A hard shadow: a long, flat slab at the very bottom, which tapers where a stand's base is blunt."""
    body = Bounds.around(mask)
    above, below = run_lengths(mask, -2)
    low = torch.arange(mask.shape[1])[:, None] > body.bottom - SLAB_ZONE * body.height
    flat = mask & low & (above + below < SLAB_THICKNESS * body.height)
    regions = Regions(flat)
    (widths, heights), areas = regions.sizes(), regions.areas().clamp(min=1)
    long = (
        (widths**2 > SLAB_LENGTH * areas) & (widths > 2.5 * heights) & (widths > SLAB_THICKNESS * body.height)
    )
    slabs = long & (areas < 0.88 * widths * heights)  # an ellipse fills 0.79 of its box
    own_colour = common_colours(picture, erode(mask, 2) & ~low)
    if (slabs & ((regions.mean(grey) < 0.6) | (regions.mean(own_colour) > 0.5))).any():
        raise UnclearOutlineError("something lies flat at its feet, which may be its shadow or part of it")
    # A slab runs on under the feet, as far as the first upright edge in each of its rows.
    shadow = regions.select(slabs)
    return touching(shadow | (mask & low & grey & (backdrop.edges[:1] < CRISP)), shadow, along_rows=True)
