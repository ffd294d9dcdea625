"""The sliver of old floor or shadow that a mask often takes in under the feet."""

import torch
from torch import Tensor

from ..filters import blur, dilate, erode, ramp, resize, spread
from ..geometry import Bounds, Extent
from .backdrop import MIN_EDGE, contrast_of
from .masks import CLEAR, hidden_blank
from .matte import estimate_alpha
from .plain import SMALLEST
from .regions import Regions, common_colours, run_lengths, touching

SIDE = 512  # the subject is looked at in this size; distances in pixels are for it
FEET = 0.2  # of the subject's height: where it may meet the floor
DEPTH = 0.06  # of its height: the thickest sliver
GRAIN = 1.2  # times the floor's own contrast: a mask's edge with more than this is on a real outline
SAME, UNLIKE = 0.025, 0.15  # distances from the floor's colour
DIMMEST, BRIGHTEST = 0.35, 1.2  # of the floor's brightness: a contact shadow is no darker
BLACK = 0.2  # a floor this dark shows no seam either way
EDGE = 1.6  # times the contrast at the mask's edge: where a sliver meets the subject
MOSTLY = 0.6  # of a sliver's outer edge must be seamless
MARGIN, NEARBY = 0.05, 12  # floor to look at, in subject sizes; and to take colours from, in pixels
OFF_SHADE = 0.06  # how far a colour may be from a shade of the floor's
OWN_SHARE = 0.01  # a colour that this much of the subject has is its own


def without_floor(picture: Tensor, alpha: Tensor, box: Bounds) -> Tensor:
    """The alpha less what continues the floor outside it with no seam, in colours that the subject lacks."""
    near = box.padded(MARGIN * max(box.extent)) & Extent.of(alpha).bounds
    extent, picture, given = near.extent.within(SIDE), near.crop(picture), near.crop(alpha)
    if min(extent) < SMALLEST or hidden_blank(picture, given < CLEAR) == 0:
        return alpha  # a transparent file shows no floor to compare with
    inside = resize(given, extent) > 0.5
    sliver = _sliver(resize(picture, extent), inside)
    if not sliver.any():
        return alpha
    matted = estimate_alpha(picture.clamp(0, 1), blur((inside & ~sliver).float(), 0.7))
    where = resize(ramp(blur(dilate(sliver, 3).float(), 1.5), 0.1, 0.6), near.extent)
    result = alpha.clone()
    near.crop(result).copy_(torch.lerp(given, torch.minimum(given, matted), where))
    return result


def _sliver(picture: Tensor, inside: Tensor) -> Tensor:
    body, outside = Bounds.around(inside), ~dilate(inside, 1)
    low = torch.arange(inside.shape[1])[:, None] > body.bottom - FEET * body.height
    zone = inside & low & (run_lengths(inside, -2)[1] < DEPTH * body.height)
    if not (outside & low).any():
        return torch.zeros_like(inside)
    floor = spread(picture, outside.float())
    shade = (picture * floor).sum(0, keepdim=True) / floor.square().sum(0, keepdim=True).clamp(min=1e-4)
    floorlike = _distance(picture, shade.clamp(DIMMEST, BRIGHTEST) * floor) < OFF_SHADE
    floorlike |= common_colours(picture, outside & low & dilate(inside, NEARBY), OWN_SHARE)
    floorlike &= ~common_colours(picture, erode(inside, 4) & ~dilate(zone, 2) & ~(low & floorlike), OWN_SHARE)
    # The subject may have the floor's colour elsewhere. What counts is the part that stands on the sliver.
    above = spread(picture, (erode(inside, 2) & ~zone).float())
    floorlike |= (_distance(picture, floor) < SAME) & (_distance(above, floor) > UNLIKE)
    pieces = Regions(floorlike & zone)
    # A can's base mirrors the floor and a bag's underside is as black as its shadow, so much must agree.
    rim, contrast = inside & ~erode(inside, 1), contrast_of(picture)
    grain = _local_mean(contrast, dilate(inside, 6) & ~dilate(inside, 2))
    seamless = (torch.minimum(floor, picture).amax(0, keepdim=True) > BLACK) & (
        _local_mean(contrast, rim) < GRAIN * grain + MIN_EDGE / 4
    )
    # And it must end at the subject's own edge.
    beside = dilate(erode(inside & ~(floorlike & zone), 1), 2) & erode(inside, 2)
    ends = pieces.mean(dilate(contrast, 2), beside) > EDGE * pieces.mean(dilate(contrast, 1), rim)
    broad = pieces.holding(erode(floorlike & zone, 1))
    sliver = pieces.select((pieces.mean(seamless, rim) > MOSTLY) & ends & broad)
    rest = inside & ~(erode(dilate(sliver, 2), 2) & zone)
    return inside & ~touching(rest, rest & ~(zone & dilate(sliver, 4))) if sliver.any() else sliver


def _distance(a: Tensor, b: Tensor) -> Tensor:
    return (a - b).abs().amax(0, keepdim=True)


def _local_mean(picture: Tensor, where: Tensor) -> Tensor:
    sums = blur(torch.cat([picture * where, where.float()]), 3.0)
    return sums[:-1] / sums[-1:].clamp(min=1e-6)
