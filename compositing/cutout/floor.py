"""The sliver of old floor or shadow that a mask often takes in under the feet."""

import torch
from torch import Tensor

from ..filters import blur, dilate, erode, ramp, resize, spread
from ..geometry import Bounds, Extent
from .masks import CLEAR, hidden_blank
from .matte import estimate_alpha
from .regions import common_colours, run_lengths, touching

SIDE = 512  # the subject is looked at in this size; distances in pixels are for it
FEET = 0.2  # of the subject's height: where it may meet the floor
DEPTH = 0.06  # of its height: the thickest sliver
SEAMLESS = 0.05  # the largest step, across the mask's edge, in a floor that goes on under it
DIMMEST = 0.35  # of the floor's brightness: a contact shadow is no darker
OFF_SHADE = 0.06  # how far a colour may be from a shade of the floor's
OWN_SHARE = 0.01  # a colour that this much of the subject has is its own


def without_floor(picture: Tensor, alpha: Tensor, box: Bounds) -> Tensor:
    """The alpha less what continues the floor outside it with no seam, in colours that the subject lacks."""
    near = box.padded(0.05 * max(box.extent)) & Extent.of(alpha).bounds
    extent = near.extent.within(SIDE)
    if min(extent) < 32 or hidden_blank(near.crop(picture), near.crop(alpha) < CLEAR) == 0:
        return alpha  # a transparent file shows no floor to compare with
    small, inside = resize(near.crop(picture), extent), resize(near.crop(alpha), extent) > 0.5
    body, outside = Bounds.around(inside), ~dilate(inside, 1)
    low = torch.arange(extent.height)[:, None] > body.bottom - FEET * body.height
    zone = inside & low & (run_lengths(inside, -2)[1] < DEPTH * body.height)
    if not (outside & low).any():
        return alpha
    floor, edge = spread(small, outside.float()), inside & ~erode(inside, 2)
    shade = (
        (small * floor).sum(0, keepdim=True) / floor.square().sum(0, keepdim=True).clamp(min=1e-4)
    ).clamp(DIMMEST, 1.2)
    floorlike = (small - shade * floor).abs().amax(0, keepdim=True) < OFF_SHADE
    floorlike |= common_colours(small, outside & low & dilate(inside, 12), OWN_SHARE)
    floorlike &= zone & ~common_colours(
        small, erode(inside, 4) & ~dilate(zone, 2) & ~(low & floorlike), OWN_SHARE
    )
    floorlike |= (
        zone
        & ((small - floor).abs().amax(0, keepdim=True) < SEAMLESS / 2)
        & _is_backed(small, floor, inside, zone)
    )
    step = (
        (_local_mean(small, edge) - _local_mean(small, outside & dilate(inside, 3)))
        .abs()
        .amax(0, keepdim=True)
    )
    seeds = erode(floorlike | ~inside, 1) & edge & (step < SEAMLESS)
    sliver = touching(floorlike, seeds)
    sliver = erode(dilate(sliver, 2), 2) & zone
    if seeds.sum() < 0.05 * (edge & zone).sum() or not sliver.any():
        return alpha
    rest = inside & ~sliver
    rest = touching(rest, rest & ~zone)
    matted = estimate_alpha(near.crop(picture).clamp(0, 1), blur(rest.float(), 0.7))
    where = resize(ramp(blur(dilate(inside & ~rest, 3).float(), 1.5), 0.1, 0.6), near.extent)
    result = alpha.clone()
    near.crop(result).copy_(torch.lerp(near.crop(alpha), torch.minimum(near.crop(alpha), matted), where))
    return result


def _is_backed(picture: Tensor, floor: Tensor, inside: Tensor, zone: Tensor) -> Tensor:
    """Where the subject just above the zone is unlike the floor, as white legs on a white floor are not."""
    above = spread(picture, (erode(inside, 2) & ~zone).float())
    return (above - floor).abs().amax(0, keepdim=True) > 3 * SEAMLESS


def _local_mean(picture: Tensor, where: Tensor) -> Tensor:
    sums = blur(torch.cat([picture * where, where.float()]), 3.0)
    return sums[:3] / sums[3:].clamp(min=1e-6)
