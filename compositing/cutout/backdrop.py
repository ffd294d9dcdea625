"""What a plain backdrop looks like, including the part that the subject hides."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from ...common.errors import BusyBackdropError
from ..filters import blur, dilate, erode, resize, spread
from ..geometry import Bounds, Extent
from .regions import Regions

SIDE = 512  # of the copy in which a backdrop is modelled; distances in pixels are for this size
MIN_EDGE = 0.012  # the faintest step that counts as an outline
MAX_GRAIN = 0.03  # a rim whose typical step is larger is textured, not plain
MIN_RIM = 0.5  # of the picture's rim: a bust can cover the rest
SAME_WALL = 0.04  # two areas that come this close in colour are one backdrop, parted by the subject
VIVID = 0.25  # between its strongest and weakest channel: a green screen, not paper or a wall
KEY_TOLERANCE = 0.12  # on a green screen, where a JPEG smears colour far more than brightness
SLOPE, SMOOTH = 0.125, 0.7  # of a shoulder at the frame: its least fall, and the share of it with no edge
FLAT = 0.006  # the variation in a bar or a border of one colour
MAX_BORDER = 0.03  # of the picture: a wider margin is backdrop, not a line drawn round it


@dataclass(frozen=True)
class Backdrop:
    colour: Tensor  # (3, H, W), without shadows
    difference: Tensor  # (1, H, W): the picture's from `colour`, in its most different channel
    tolerance: float  # how far the backdrop's own pixels stray
    edges: Tensor  # (2, H, W): crispness towards the right and the lower neighbour; 1 is just visible
    smooth: Tensor  # (1, H, W) boolean: clear of edges
    reach: Tensor  # (1, H, W) boolean: joined to the frame without crossing an edge

    @property
    def crisp(self) -> Tensor:
        return self.edges.amax(0, keepdim=True)

    @property
    def vivid(self) -> bool:
        return is_vivid(self.colour.mean((1, 2)))

    @property
    def key(self) -> float:
        """The difference within which a colour is a green screen's, or 0."""
        return KEY_TOLERANCE * self.vivid

    def is_ground(self, figure: Tensor) -> bool:
        """Whether a boolean mask that runs from side to side takes in a table or a rock.

        Shoulders may run so too, but they slope and are smooth.
        """
        tops, tenth = figure[0].int().argmax(0), max(1, figure.shape[2] // 10)
        sides = (torch.arange(tenth), -1 - torch.arange(tenth))
        return all(figure[0, :, side].any(0).all() for side in sides) and any(
            tops[side[0]] - tops[side[-1]] < SLOPE * tenth
            or self.smooth[..., side][figure[..., side]].float().mean() < SMOOTH
            for side in sides
        )


def is_vivid(colour: Tensor) -> bool:
    return bool(colour.max() - colour.min() > VIVID)


def find_backdrop(picture: Tensor) -> Backdrop:
    """Model the plain, graded or vignetted backdrop of a picture of about `SIDE` pixels."""
    rim = torch.ones_like(picture[:1], dtype=torch.bool)
    Extent.of(picture).bounds.padded(-max(2, min(picture.shape[1:]) // 40)).crop(rim).fill_(False)
    steps = crisp_steps(picture)
    grain = float(steps.amax(0, keepdim=True)[rim].median())
    edges = steps / max(MIN_EDGE, 3 * grain)
    # Thickening the edges first stops the flood at small breaks in an outline.
    smooth = ~dilate(edges.amax(0, keepdim=True) > 1, 2)
    if grain > MAX_GRAIN or not smooth[rim].any():
        raise BusyBackdropError
    # Smooth clothes can touch the frame too, so the flood starts from the area with most of the upper rim.
    areas = Regions(smooth)
    upper = areas.total(rim * torch.linspace(2, 0, picture.shape[1])[:, None])
    wall = areas.select(upper == upper.max())
    alike = (picture - spread(picture, wall.float())).abs().amax(0, keepdim=True) < SAME_WALL
    reach = wall | areas.select(areas.holding(rim) & (areas.mean(alike) > 0.1))
    if reach[rim].float().mean() < MIN_RIM or wall[rim].float().mean() < MIN_RIM / 3:
        raise BusyBackdropError
    colour, tolerance = _fit_surface(picture, reach, rim)
    difference = (picture - colour).abs().amax(0, keepdim=True)
    return Backdrop(colour, difference, tolerance + grain, edges, smooth, reach)


def inside_bars(picture: Tensor) -> Bounds:
    """The picture less a line drawn round it, or bars of one colour that pad it to another shape."""
    whole = Extent.of(picture).bounds
    differs = (picture - picture[:, :1, :1]).abs().amax(0) > FLAT
    inner = Bounds.around(differs)
    if inner.extent.area < 0.3 * differs.numel() or min(inner.extent) < 16:
        return whole
    inset = inner.padded(-2)  # past the soft edge of the bar
    rows = inset.crop(differs).float()
    # A bar ends in a straight line; the margin round a subject does not.
    sides = (rows[:, 0], rows[0], rows[:, -1], rows[-1])
    bars = [i != w and bool(side.mean() > 0.6) for i, w, side in zip(inner, whole, sides, strict=True)]
    result = Bounds(*(i if bar else w for i, w, bar in zip(inset, whole, bars, strict=True)))
    # A subject may have a straight side too, but it does not run from one edge of the picture to the other.
    spans = (inner.width, result.width) == (whole.width,) * 2 or (inner.height, result.height) == (
        whole.height,
    ) * 2
    border = all(bars) and whole.width - inner.width + whole.height - inner.height < 4 * MAX_BORDER * min(
        whole.extent
    )
    return result if spans or border else whole


def contrast_of(picture: Tensor) -> Tensor:
    return torch.hypot(*torch.gradient(blur(picture, 0.7), dim=(1, 2))).amax(0, keepdim=True)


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
    # Higher terms are stiffer, so that the surface stays calm behind the subject.
    powers = [(i, j) for i in range(5) for j in range(5 - i)]
    basis = torch.stack([(x**i * y**j).flatten() for i, j in powers], 1)
    stiffness = torch.diag(torch.tensor([1e-6 if i + j < 2 else 0.02 * (i + j) for i, j in powers]))
    weight = (usable & (resize(rim.float(), small) > 0.3).flatten()).float()
    for turn in range(10):  # reweighted least squares; after three turns all of the backdrop has a say
        weighted = basis.T * weight
        surface = basis @ torch.linalg.solve(weighted @ basis + stiffness, weighted @ colours)
        error = (colours - surface).abs().amax(1)
        scale = 2 * float(error[weight > 0].median()) + 0.003 if weight.any() else 0.003
        weight = (usable if turn > 2 else weight > 0) / (1 + (error / scale) ** 2) ** 2
    shape = (-1, small.height, small.width)
    agrees = erode((usable & (error < 2.5 * scale)).reshape(shape), 1)
    residual = spread((colours - surface).T.reshape(shape), agrees.float())
    return resize(surface.T.reshape(shape) + residual, extent), 0.008 + scale
