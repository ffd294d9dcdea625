"""The sun, from a scene's own shadows: dark streaks on open ground, with something upright at one end."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from ..filters import blur, dilate, luma, ramp, sample
from ..geometry import Extent

# Lengths are in pixels of a copy that is about 128 wide, and contrasts in log units.
BLACK = 0.05  # added before a logarithm, since the darkest pixels hold only noise
HORIZON = 0.4  # of the height; shadows are sought below it
# Degrees. A floor flattens most lines, and a steeper streak is more often a trunk or a doorway.
SLANTS = (-58, -42, -28, -17, -10, -5, 0, 5, 10, 17, 28, 42, 58)
WIDTHS = (2, 4, 8, 12)  # from a streak's middle to the lit ground on each side
DARKER = (0.1, 0.3)  # than both sides: mottling, and a shadow
UNLIKE = 0.2  # how much a difference between the two sides counts against it, since both are the same ground
OTHER_PAINT = (
    0.25,
    0.5,
)  # a change of hue, for each unit of darkening, that shade can make and that it cannot
OPEN, CLUTTER = (
    19,
    (0.065, 0.025),
)  # the width of ground looked at; the slope along it when busy and when open
UPRIGHT = (0.015, 0.05)  # the slope across an upright edge, faint and plain
FOOT = 5  # a shadow starts this near its upright
TALL, SLIGHT = 32, 1.0  # the height in which uprights are summed, and a sum that is next to nothing
OPEN_TIP = (6.0, 2.0)  # that sum over the far end, among other things and in the open
TOO_LOW = (14, 24)  # degrees; a streak that needs a lower sun is too long for what stands at its end
NO_TIP = 0.2  # the weight of a streak that leaves the picture, as kerbs, hedges and skirting boards do
LEAD = (0.1, 0.55)  # how much more of that sum one end has: by chance, and because the caster is there
STEEP, NEAR = (
    0.7,
    0.85,
)  # the slope from which a streak is steep; it must then reach this far down the picture
LONG, LONGEST = 24, 2.0  # a streak that has one vote, and the most times that length which counts
VOTERS = 60  # the best streaks
ENOUGH = 3.0  # votes for certainty: one plain shadow is found at two or three slants
AGREEMENT = 3.0  # the concentration of each vote round its direction: about 35 degrees
SEEN = 0.75  # the share of a shadow's length that is found as a streak, since both its ends are lost
CUT_OFF = 33  # the highest sun for a shadow that runs out of the picture, whose length is not seen
ELEVATIONS = (22, 55)  # a higher sun makes no streak, and a lower one is more likely a misread height


@dataclass(frozen=True)
class Reading:
    direction: float
    elevation: float
    evidence: float  # 0 to 1


def read_shadows(small: Tensor) -> Reading:
    tone, (width, height) = (luma(small) + BLACK).log(), Extent.of(small)
    x, y, lengths = _streaks(torch.cat([tone, (small[::2] + BLACK).log() - tone]))
    uprights, bulk = sample(_uprights(tone), x, y, outside="border")
    # A kerb or a shore has much the same at both ends.
    lead = (bulk[0] - bulk[1]) / (bulk.sum(0) + SLIGHT)
    # A steep streak's own edges look upright. It runs towards the camera, or its caster would hide it.
    rise, run = (each[1] - each[0] for each in (y, x))
    steep, upper = rise.abs() > STEEP * run, torch.where(rise > 0, bulk[0], bulk[1])
    lead = torch.where(steep, rise.sign() * upper / (upper + SLIGHT) * (y.amax(0) > NEAR * height), lead)
    leaves = ((x < FOOT / 2) | (x > width - FOOT / 2) | (y > height - FOOT / 2)).any(0)
    tip = torch.where(steep, 1, torch.where(leaves, NO_TIP, 1) * ramp(bulk.amin(0), *OPEN_TIP))

    # Each end on the floor, in heights of the camera.
    drop = y - HORIZON * height
    drop = drop.clamp(min=(drop.amax(0) / 2).clamp(min=1))
    across, away = (
        -lead.sign() * (each / drop).diff(dim=0)[0] for each in (x - width / 2, max(width, height))
    )
    directions = torch.atan2(across, away)
    elevations = torch.atan2((uprights / drop).amax(0) * SEEN, torch.hypot(across, away)).rad2deg()
    weights = (
        ((lengths / LONG).clamp(max=LONGEST) * ramp(lead.abs(), *LEAD)) ** 2
        * tip
        * ramp(elevations, *TOO_LOW)
    )
    if weights.sum() < 1e-3:
        return Reading(0, ELEVATIONS[1], 0)
    elevations = torch.where(leaves, elevations.clamp(max=CUT_OFF), elevations)

    votes = weights * torch.exp(AGREEMENT * ((directions[:, None] - directions).cos() - 1))
    agreed = votes[votes.sum(1).argmax()]
    total = float(agreed.sum())
    direction = math.degrees(math.atan2(agreed @ directions.sin(), agreed @ directions.cos()))
    elevation = min(max(float(agreed @ elevations) / total, ELEVATIONS[0]), ELEVATIONS[1])
    return Reading(direction, elevation, min(total / ENOUGH, 1.0) * total / float(weights.sum()))


def _runs(values: Tensor, present: Tensor, axis: int) -> Tensor:
    """The sum of `values` along an axis since `present` was last 0."""
    total = values.cumsum(axis)
    return total - (total * (present == 0)).cummax(axis).values


def _uprights(tone: Tensor) -> Tensor:
    """At each pixel, the height of the tallest upright edge near it, and the bulk of such edges above it."""
    down, across = torch.gradient(blur(tone, 0.7, 2.5)[0])
    edges = ramp(across.abs() - down.abs() / 2, *UPRIGHT)
    joined = dilate(edges, 1)
    heights = _runs(joined, joined, 0)
    # Only long edges count, so that a tree outweighs any number of tufts.
    total = blur((edges * (heights / TALL).clamp(max=1))[None], FOOT, 1)[0].cumsum(0)
    return torch.stack([dilate(heights, 2 * FOOT), total - F.pad(total, (0, 0, TALL, 0))[: len(total)]])


def _streaks(maps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The longest dark streaks: x and y of their left and right ends, as (2, count), and their lengths."""
    width, height = Extent.of(maps)
    side = max(width, height)
    angles = torch.tensor(SLANTS).deg2rad()[:, None, None]
    u, v = (each - side / 2 for each in Extent(side, side).bounds.centres())
    x, y = (
        width / 2 + u * angles.cos() - v * angles.sin(),
        (1 + HORIZON) / 2 * height + u * angles.sin() + v * angles.cos(),
    )
    turned = sample(maps, x.flatten(0, 1), y.flatten(0, 1), outside="border").unflatten(
        1, (len(SLANTS), side)
    )
    # Among walls, wheels and leaves, anything makes a dark streak.
    busy = blur(turned[0].diff(prepend=turned[0, ..., :1]).abs(), 2, OPEN / 4)
    turned = blur(turned.flatten(0, 1), 1.5, 0).view_as(turned)
    darker = torch.zeros_like(busy)
    for reach in WIDTHS:
        first, second = turned.roll(reach, 2) - turned, turned.roll(-reach, 2) - turned
        contrast = torch.minimum(first[0], second[0]) - UNLIKE * (first - second).abs().sum(0)
        hue = (first[1:] + second[1:]).abs().sum(0) / 2 / (first[0] + second[0]).clamp(min=DARKER[1])
        darker = torch.maximum(darker, contrast * (1 - ramp(hue, *OTHER_PAINT)))
    streak = ramp(darker, *DARKER) * ((x > 0) & (x < width) & (y > HORIZON * height) & (y < height))
    lengths = _runs(streak * ramp(busy, *CLUTTER), streak, 2) * (F.pad(streak, (-1, 1)) == 0)
    # A wide streak lies in many rows, and votes once.
    lengths *= lengths == dilate(lengths, FOOT)
    best = lengths.flatten().topk(min(VOTERS, lengths.numel()))
    span = _runs((streak > 0).float(), streak, 2).take(best.indices).long()
    ends = torch.stack([best.indices - (span - 1).clamp(min=0), best.indices])
    return x.take(ends), y.take(ends), best.values
