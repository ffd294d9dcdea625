"""Telling a subject from its plain backdrop and from the shadow that it casts there.

Colour alone cannot: a grey paw is the colour of a shadow. But a subject ends in a crisp outline
and a shadow fades, so the two are parted by a minimum cut that is cheap along crisp edges.
Distances in pixels are for a picture of about 512.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from ...common.errors import BusyBackdropError, NoSubjectError
from ..filters import blur, dilate, erode, ramp
from ..geometry import Bounds
from .backdrop import MIN_EDGE, Backdrop, crisp_steps
from .mincut import SURE, minimum_cut
from .regions import Regions, run_lengths, touching

FLOOR = 0.3  # the share of the subject's height, from the bottom, in which shadows are looked for


def silhouette(picture: Tensor, backdrop: Backdrop) -> Tensor:
    """A boolean mask of the subject, (1, H, W)."""
    difference = (picture - backdrop.colour).abs().amax(0, keepdim=True)
    distinct = difference > backdrop.tolerance
    box = Bounds.around((difference > 0.1) & (backdrop.crisp > 4))
    if box.empty:
        box = Bounds.around(difference > 3 * backdrop.tolerance)
    if box.empty:
        raise NoSubjectError("the picture is all backdrop")
    height = ((box.bottom - 0.5 - torch.arange(picture.shape[1])) / box.height)[:, None].expand_as(distinct)
    on_floor = height < FLOOR
    ratio = (picture + 0.04) / (backdrop.colour + 0.04)
    grey = ratio.amax(0, keepdim=True) - ratio.amin(0, keepdim=True) < 0.16

    gaps, painted = _gaps(difference, backdrop, height)
    reach = backdrop.reach | gaps | touching(backdrop.smooth, gaps)
    darker = on_floor & (ratio.mean(0, keepdim=True) < 1.02)
    shade = darker & ~reach & _under(picture, backdrop, reach)

    # Evidence for the subject, per pixel. It is weak on the floor, so that there the outline decides.
    strong = ramp(difference, 0.08, 0.3)
    # What stands on the floor has upright edges and the colours of the rest; what lies on it has neither.
    upright = ramp(blur((backdrop.edges[:1] - 0.5 * backdrop.edges[1:]).clamp(0, 8), 2.5), 0.5, 2.5)
    own_colour = ~grey & _common_colours(picture, distinct & ~reach & ~on_floor)
    evidence = torch.where(darker, 0.008 + 0.12 * upright + 0.04 * own_colour, 0.03 + SURE * strong)
    if not painted:
        evidence -= 0.07 * ramp(difference, 2.5 * backdrop.tolerance, backdrop.tolerance)
    evidence = torch.where(shade, torch.where(own_colour, 0.01, -0.04), evidence)
    evidence = torch.where(reach & distinct, torch.where(on_floor, -0.1, 0.3 * strong - 0.03), evidence)
    near = dilate(reach, 8)
    evidence[~darker & ~torch.where(strong > 0, near, dilate(near, 12))] = SURE
    evidence[reach & (~distinct | erode(reach, 8))] = -SURE
    mask = minimum_cut(evidence, backdrop.edges)
    mask = ~touching(~mask, reach if painted else near)  # a hole far from any backdrop is a highlight

    mask &= ~_halo(mask, difference, backdrop.tolerance)
    mask &= ~_slabs(mask, grey, backdrop)
    mask = _without_crumbs(mask, height)
    if not mask.any():
        raise NoSubjectError("the picture is all backdrop")
    unexplained = (difference > 0.1)[backdrop.reach & ~on_floor].float().mean()
    if unexplained > 0.12 or torch.cat([mask[0, 0], mask[0, :, 0], mask[0, :, -1]]).float().mean() > 0.2:
        raise BusyBackdropError
    return mask


def _gaps(difference: Tensor, backdrop: Backdrop, height: Tensor) -> tuple[Tensor, bool]:
    """Enclosed areas of the backdrop's colour that are holes, as under an arm, and not paint.

    Also whether the subject is itself painted in that colour, as a line drawing on white is.
    """
    outside = dilate(backdrop.reach, 2)
    enclosed = (difference < 2 * backdrop.tolerance) & ~outside
    enclosed &= dilate(erode(enclosed, 1), 1)
    regions = Regions(enclosed)
    areas, body = regions.areas(), float((~outside).sum())
    border = enclosed & ~erode(enclosed, 1)
    # A hole is flat right up to an edge, where a highlight or pale fur fades out.
    tone = regions.mean(difference) / backdrop.tolerance
    flat = tone < torch.where(areas > 0.02 * body, 1.2, 0.7)
    walled = regions.mean(dilate(difference, 3) > 0.12, border) > 0.55
    alike = flat & walled & (areas > 0)
    only_a_line_away = regions.mean(dilate(outside, 8) & (dilate(difference, 3) > 0.6), border) > 0.4
    if areas[alike & only_a_line_away].sum() > 0.15 * body or (
        alike.sum() > 20 and areas[alike].sum() > 0.08 * body
    ):
        return torch.zeros_like(enclosed), True
    # Eyes and teeth are high up, and small or round.
    widths, heights = regions.sizes()
    largest_feature = torch.where((widths < 2 * heights) & (heights < 2 * widths), 0.04, 0.012)
    inlet = regions.holding(touching(difference < 2 * backdrop.tolerance, backdrop.reach))
    large = areas > body * torch.where((regions.mean(height) > 0.6) & ~inlet, largest_feature, 0.0008)
    return regions.select(alike & large), False


def _under(picture: Tensor, backdrop: Backdrop, reach: Tensor) -> Tensor:
    """Shadows and reflections too grainy to flood: seen from below, they darken steadily with no edge."""
    # Smoothing from side to side evens out the streaks of a reflection and keeps a level outline.
    smoothed = blur(picture, 2.0, 0.5)
    walls = (crisp_steps(smoothed)[1] > 1.3 * MIN_EDGE) | (backdrop.edges[1] > 5)
    brightness = smoothed.mean(0)
    passable = (~walls & (brightness > 0.04)).numpy()
    level, free = brightness.numpy(), reach[0].numpy()
    under, darkest = free.copy(), level[-1]
    for row in range(len(under) - 2, -1, -1):
        darkest = np.where(free[row + 1], level[row + 1], np.minimum(darkest, level[row + 1]))
        under[row] |= under[row + 1] & passable[row] & (level[row] < darkest + 0.03)
    return torch.from_numpy(under)[None]


def _common_colours(picture: Tensor, among: Tensor) -> Tensor:
    """Pixels whose colour is frequent among the given ones."""
    red, green, blue = (picture * 11.99).long()
    cell = ((red * 12 + green) * 12 + blue)[None]
    counts = torch.bincount(cell[among], minlength=12**3)
    return (counts > 0.002 * counts.sum())[cell]


def _halo(mask: Tensor, difference: Tensor, tolerance: float) -> Tensor:
    """Backdrop left between hairs, too broken up for the cut: near the outline, and paler than any paint."""
    core = difference[erode(mask, 10)]
    palest = float(core.quantile(0.03)) if len(core) > 50 else 0.0
    if palest < 2 * tolerance:
        return torch.zeros_like(mask)
    pale = difference < (0.3 * dilate(difference, 6)).clamp(max=min(0.8 * palest, 0.16))
    outside = F.pad(~mask[:, 1:-1, 1:-1], (1, 1, 1, 1), value=True)  # hair may run off the frame
    return touching(~mask | (pale & dilate(outside, 14)), outside)


def _slabs(mask: Tensor, grey: Tensor, backdrop: Backdrop) -> Tensor:
    """Hard or drawn shadows: long, flat and level, at the very bottom, with nothing standing on them."""
    body = Bounds.around(mask)
    above, below = run_lengths(mask, -2)
    low = torch.arange(mask.shape[1])[:, None] > body.bottom - 0.17 * body.height
    slabs = torch.zeros_like(mask)
    for thickness in (0.025, 0.09):
        regions = Regions(mask & low & (above + below < thickness * body.height))
        widths, heights = regions.sizes()
        elongation = widths**2 / regions.areas().clamp(min=1)
        long = elongation > torch.where(regions.mean(grey) > 0.6, 4, 5)
        slabs |= regions.select(long & (widths > 2.5 * heights))
    # A slab runs on under the feet, as far as the first upright edge in each of its rows.
    level = mask & low & (backdrop.edges[:1] < 4)
    return touching(slabs | level, slabs, along_rows=True)


def _without_crumbs(mask: Tensor, height: Tensor) -> Tensor:
    """Less specks, and the loose streaks that a slab leaves on the floor."""
    regions = Regions(mask)
    areas = regions.areas()
    widths, heights = regions.sizes()
    streaks = (widths > 3 * heights) & (regions.mean(height) < 0.15) & (areas < 0.02 * areas.max())
    return regions.select((areas > max(4, 0.0006 * float(areas.max()))) & ~streaks)
