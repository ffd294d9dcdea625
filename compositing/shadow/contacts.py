"""Where a subject touches the ground, from its silhouette alone.

A far foot is higher in the picture than a near one, and so is a hand. The lowest point touches for sure,
and the rest are found by walking outwards from it along the underside.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

Profile = NDArray[np.float64]

# Lengths are shares of the silhouette's longer side, and slopes are rows for each column.
TOE = 0.006  # how far a tyre or a paw hangs below what is on both sides of it; a bumper does not
LEG = 0.03  # and a far leg, where it shows between two near ones
STRIDE = 0.13  # of the height: a foot may be this far behind another that is beside it
STEEPEST = 1.0  # a line on the ground that is steeper would be seen almost from above
HIGHEST = (0.42, 0.22)  # of the height, and of the width: beyond a stride, nothing higher is a foot
PLAIN_TOE, WHEELBASE = (
    0.02,
    0.25,
)  # a fainter dip is a mudflap or a lip, unless it is this far from the last foot
BEHIND = 0.25  # and nothing higher than this, between two feet
LEVEL = 0.012  # a sole or a tread is within this of its lowest point
UPRIGHT = 3.0  # the slope at which an underside has become a side
SQUARE = 0.85  # a base lies flat for this share of the way to its side: a ball for 0.75, and a can for 0.96
HUGS = 0.026  # a base is never further than this from its convex hull; a bumper is, beside its wheel
BASE = 0.06  # a shorter edge is the roundness of a foot
STRAIGHT = 0.012  # a point this near the line between its neighbours adds nothing


def find_contacts(solid: Tensor) -> Tensor:
    """(count, 2) points, as x and y from left to right, for a boolean (H, W) silhouette that is not empty."""
    height, width = solid.shape
    size = max(height, width)
    under = (solid * torch.arange(1, height + 1)[:, None]).amax(0).numpy().astype(float)
    toes = _toes(under, TOE * size)
    lowest = max(toes, key=lambda column: under[column])
    toes = {
        x: drop
        for x, drop in toes.items()
        if under[lowest] - under[x] <= max(STRIDE * height, min(HIGHEST[0] * height, HIGHEST[1] * width))
    }

    feet = [lowest]
    for x in sorted(toes, key=lambda column: -under[column]):
        rise = under[lowest] - under[x]
        if min(feet) <= x <= max(feet):
            touches = x != lowest and toes[x] > LEG * size and rise < BEHIND * min(height, width)
        else:
            last = min(feet) if x < min(feet) else max(feet)
            touches = rise < STRIDE * height or under[last] - under[x] < STEEPEST * abs(x - last)
            touches &= toes[x] > PLAIN_TOE * size or abs(x - last) > WHEELBASE * size or rise < LEG * size
        if touches:
            feet.append(x)

    ends = _base(under, min(feet), -1, size) + _base(under, max(feet), 1, size)
    kept = _simplified(sorted({*feet, *ends}), under, STRAIGHT * size)
    return torch.tensor([(x + 0.5, under[x]) for x in sorted({lowest, *kept})], dtype=torch.float32)


def _toes(under: Profile, least: float) -> dict[int, float]:
    """The columns where the underside dips by `least` or more, each with its prominence."""
    padded = np.pad(under, 1)
    labels, count = ndimage.label((padded == ndimage.maximum_filter1d(padded, 3)) & (padded > 0))
    toes = {}
    for (span,) in ndimage.find_objects(labels, count):
        x = (span.start + span.stop - 1) // 2
        # Of two equal dips with no gap between them, the left one stands for both.
        left, right = (
            np.flatnonzero(padded[: span.start] >= padded[x]),
            np.flatnonzero(padded[x:] > padded[x]),
        )
        sides = padded[left[-1] if len(left) else 0 : x], padded[x : x + right[0] if len(right) else None]
        if (drop := padded[x] - max(side.min() for side in sides)) >= least:
            toes[x - 1] = drop
    return toes


def _base(under: Profile, foot: int, way: int, size: int) -> list[int]:
    """The columns past the last foot that lie on the ground: a box's edge, or only a ball's lowest point."""
    rise = under[foot] - under[foot::way]
    hull = [0]
    while hull[-1] < len(rise) - 1:
        # Steps of a pixel or two would only measure the grid.
        ahead = np.arange(min(hull[-1] + 2, len(rise) - 1), len(rise))
        hull.append(int(ahead[((rise[ahead] - rise[hull[-1]]) / (ahead - hull[-1])).argmin()]))
    slopes = np.append(np.diff(rise[hull]) / np.diff(hull), np.inf)
    flat, side = (hull[int(np.argmax(slopes > limit))] for limit in (STEEPEST, UPRIGHT))
    gap = rise[: flat + 1] - np.interp(np.arange(flat + 1), hull, rise[hull])
    square = flat >= max(SQUARE * side, BASE * size) and gap.max() < HUGS * size
    return [foot + way * x for x in hull if (x <= flat if square else abs(rise[x]) <= LEVEL * size)]


def _simplified(columns: list[int], under: Profile, tolerance: float) -> list[int]:
    """Few enough points to drag, along the same line (Douglas and Peucker, 1973)."""
    if len(columns) < 3:
        return columns
    ends = [columns[0], columns[-1]]
    error = np.abs(under[columns] - np.interp(columns, ends, under[ends]))
    if error.max() <= tolerance:
        return ends
    worst = int(error.argmax())
    return _simplified(columns[: worst + 1], under, tolerance)[:-1] + _simplified(
        columns[worst:], under, tolerance
    )
