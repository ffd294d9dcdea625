"""Enclosed areas of a plain backdrop's colour: holes, as under an arm, or paint, as on a label."""

import torch
from torch import Tensor

from ...common.errors import UnclearOutlineError
from ..filters import dilate, erode
from .backdrop import Backdrop
from .regions import Regions, touching

WALL = 0.12  # the difference that a hole's edge rises to within 3 pixels; a highlight fades more slowly
WALLED = 0.55  # of its edge
INK = 0.6  # the difference of a drawn line
HEAD = 0.6  # of the height: eyes and teeth are above this

# Shares of the subject's area.
SMALLEST_GAP, LARGEST_TOOTH, LARGEST_EYE, LARGE = 0.0008, 0.012, 0.04, 0.02
LINE_DRAWING, PATTERN = 0.15, 0.08  # in the backdrop's colour: behind only a line, or in many patches


def find_gaps(backdrop: Backdrop, height: Tensor) -> tuple[Tensor, Tensor]:
    """The holes, and the paint. `height` runs from 0 at the subject's feet to 1 at its top."""
    difference, outside = backdrop.difference, dilate(backdrop.reach, 2)
    if backdrop.vivid:  # nobody wears the colour of a green screen, though its light may tint them
        keyed = difference < max(backdrop.key, backdrop.tolerance)
        regions = Regions(erode(keyed, 1) & ~outside)
        walled = regions.mean(dilate(difference, 4) > WALL + backdrop.key, dilate(~keyed, 2)) > WALLED
        return regions.select(walled), torch.zeros_like(outside)
    alike = difference < 2 * backdrop.tolerance
    enclosed = alike & ~outside
    enclosed &= dilate(erode(enclosed, 1), 1)
    regions, border = Regions(enclosed), enclosed & ~erode(enclosed, 1)
    share, (widths, heights) = regions.areas() / (~outside).sum(), regions.sizes()
    flat = regions.mean(difference) < backdrop.tolerance * torch.where(share > LARGE, 1.2, 0.7)
    walled = flat & (regions.mean(dilate(difference, 3) > WALL, border) > WALLED) & (share > 0)
    behind_a_line = regions.mean(dilate(outside, 8) & (dilate(difference, 3) > INK), border) > 0.4
    if share[walled & behind_a_line].sum() > LINE_DRAWING:
        return torch.zeros_like(enclosed), enclosed
    inlet = regions.holding(touching(alike, backdrop.reach))  # as between hairs
    patches = walled & ~inlet
    if patches.sum() > 20 and share[patches].sum() > PATTERN:
        raise UnclearOutlineError("it has many patches of the backdrop's colour, which may be gaps or paint")
    # Print and pupils are islands, and nothing floats in a gap.
    islands = ~enclosed & ~touching(~enclosed, outside) & (difference > WALL)
    printed = regions.holding(dilate(islands, 3))
    rounded = (widths < 2 * heights) & (heights < 2 * widths)
    facial = (regions.mean(height) > HEAD) & ~inlet
    smallest = torch.where(facial, torch.where(rounded, LARGEST_EYE, LARGEST_TOOTH), SMALLEST_GAP)
    gaps = walled & ~printed & (inlet | (share > smallest))
    if (gaps & ~inlet & (share > LARGE) & (regions.areas() > 0.95 * widths * heights)).any():
        raise UnclearOutlineError(
            "it has a rectangle of the backdrop's colour, which may be a label or a hole"
        )
    return regions.select(gaps), regions.select(printed & (share > SMALLEST_GAP))
