"""What a plain backdrop looks like, including the part that the subject hides."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from ...common.errors import BusyBackdropError
from ..filters import blur, dilate, erode, resize, spread
from ..geometry import Bounds, Extent
from .regions import touching

MIN_EDGE = 0.012  # the faintest step that counts as an outline


@dataclass(frozen=True)
class Backdrop:
    colour: Tensor  # (3, H, W), without shadows
    tolerance: float  # how far its pixels stray from `colour`
    edges: Tensor  # (2, H, W): crispness towards the right and the lower neighbour; 1 is just visible
    smooth: Tensor  # (1, H, W) boolean: clear of edges
    reach: Tensor  # (1, H, W) boolean: joined to the frame without crossing an edge

    @property
    def crisp(self) -> Tensor:
        return self.edges.amax(0, keepdim=True)


def find_backdrop(picture: Tensor) -> Backdrop:
    """Model the plain, graded or vignetted backdrop of a picture of a few hundred pixels."""
    rim = torch.ones_like(picture[:1], dtype=torch.bool)
    Extent.of(picture).bounds.padded(-max(2, min(picture.shape[1:]) // 40)).crop(rim).fill_(False)
    steps = crisp_steps(picture)
    strongest = steps.amax(0, keepdim=True)
    grain = float(strongest[rim].median())
    edges = steps / max(MIN_EDGE, 3 * grain)
    # Thickening the edges first stops the flood at small breaks in an outline.
    smooth = ~dilate(edges.amax(0, keepdim=True) > 1, 2)
    reach = touching(smooth, rim)
    if grain > 0.03 or reach[rim].float().mean() < 0.6:
        raise BusyBackdropError
    colour, tolerance = _fit_surface(picture, reach, rim)
    return Backdrop(colour, tolerance + grain, edges, smooth, reach)


def inside_bars(picture: Tensor) -> Bounds:
    """The picture less any bars of one flat colour that pad it to another shape."""
    flat = (picture - picture[:, :1, :1]).abs().amax(0) < 0.006
    inner = Bounds.around(~flat)
    if inner.extent.area < 0.3 * flat.numel() or min(inner.extent) < 16:
        return Extent.of(picture).bounds
    # A bar ends in a straight line; the margin round a subject does not.
    inset = inner.padded(-2)
    across, down = (~inset.crop(flat)).float(), (~inset.crop(flat)).float().T
    whole = Extent.of(picture).bounds
    sides = (down[0], across[0], down[-1], across[-1])
    bars = [i != w and side.mean() > 0.6 for i, w, side in zip(inner, whole, sides, strict=True)]
    result = Bounds(*(i if bar else w for i, w, bar in zip(inset, whole, bars, strict=True)))
    return result if result.width == whole.width or result.height == whole.height else whole


def crisp_steps(picture: Tensor) -> Tensor:
    """Steps between neighbours, less the slope around them: outlines have them and soft shadows do not."""
    tone = blur(picture, 0.5).add(0.03).sqrt_().mul_(2)  # as the eye does, count steps in the dark for more
    detail = tone - blur(tone, 2.0)
    steps = []
    for axis, padding in ((-1, (0, 1)), (-2, (0, 0, 0, 1))):
        step, sharp = tone.diff(dim=axis), detail.diff(dim=axis)
        # Where the two disagree in sign is the halo of a nearby edge, not an edge.
        agreed = torch.minimum(sharp * step.sign(), step.abs()).clamp_(min=0)
        steps.append(F.pad(agreed.amax(0), padding))
    return torch.stack(steps)


def _fit_surface(picture: Tensor, reach: Tensor, rim: Tensor) -> tuple[Tensor, float]:
    """A polynomial fitted from the rim inwards, ignoring outliers, then corrected by its own residual."""
    extent = Extent.of(picture)
    small = extent.within(64)
    colours = resize(picture, small).flatten(1).T
    usable = (resize(reach.float(), small) > 0.98).flatten()
    x, y = torch.meshgrid(
        torch.linspace(-1, 1, small.width), torch.linspace(-1, 1, small.height), indexing="xy"
    )
    powers = [(i, j) for i in range(5) for j in range(5 - i)]
    basis = torch.stack([(x**i * y**j).flatten() for i, j in powers], 1)
    stiffness = torch.diag(torch.tensor([1e-6 if i + j < 2 else 0.02 * (i + j) for i, j in powers]))
    weight = (usable & (resize(rim.float(), small) > 0.3).flatten()).float()
    for turn in range(10):
        weighted = basis.T * weight
        surface = basis @ torch.linalg.solve(weighted @ basis + stiffness, weighted @ colours)
        error = (colours - surface).abs().amax(1)
        scale = 2 * float(error[weight > 0].median()) + 0.003 if weight.any() else 0.003
        weight = (usable if turn > 2 else weight > 0) / (1 + (error / scale) ** 2) ** 2
    shape = (-1, small.height, small.width)
    agrees = erode((usable & (error < 2.5 * scale)).reshape(shape), 1)
    residual = spread((colours - surface).T.reshape(shape), agrees.float())
    return resize(surface.T.reshape(shape) + residual, extent), 0.008 + scale
