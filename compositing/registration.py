"""Lining a model's output up with the picture that it was given."""

import torch
from torch import Tensor

from .filters import blur, luma, quantiles, resize, sample
from .geometry import Extent

LEVELS = (96, 192, 384)  # the longer side at each level of the pyramid
ITERATIONS = 5  # of each robust fit
MAX_MOTION = 0.06  # of the picture; a model that moves it further has redrawn it
MAX_MISFIT = 0.9  # resampling blurs, so it is done only if it leaves at most this share of the error
DETAIL_SIGMA = 4  # pixels; what is broader is a change of light
GAIN_RANGE = (0.7, 1.4)  # a larger change is not a VAE's drift
MIN_WEIGHT = 0.02  # for the colour fit, in case the subject's ground fills the picture


def align(output: Tensor, reference: Tensor, ground: Tensor, subject: Tensor) -> Tensor:
    """A model's output at the size, position and colour balance of the picture that it was given.

    A fourth channel moves with it.
    """
    unchanged = (1 + MIN_WEIGHT - ground) * (1 - subject) + 1e-6
    moved = register(resize(output, Extent.of(reference)), reference)
    return torch.cat([cancel_drift(moved[:3], reference, unchanged), moved[3:]])


def register(picture: Tensor, reference: Tensor) -> Tensor:
    """`picture` with any small shift and zoom against `reference` taken out (Lucas and Kanade, 1981)."""
    motion = torch.zeros(4)  # shift in x and y, then zoom in x and y, in fractions of the picture
    for side in LEVELS:
        extent = Extent(*(max(8, length) for length in Extent.of(picture).within(side)))
        moving, fixed = (blur(resize(luma(p), extent), 1.0) for p in (picture, reference))
        motion = _refine(moving, fixed, motion)
    before, after = (_misfit(p, fixed) for p in (moving, _moved(moving, motion)))
    return _moved(picture, motion, "bicubic") if after < MAX_MISFIT * before else picture


def cancel_drift(picture: Tensor, reference: Tensor, unchanged: Tensor) -> Tensor:
    """`picture` with each channel's gain and offset fitted to `reference` where `unchanged` has weight."""
    small = Extent.of(picture).within(LEVELS[0])
    have, want, prior = (resize(p, small).flatten(1) for p in (picture, reference, unchanged))
    gain, offset = torch.ones(3, 1), torch.tensor([quantiles(row, prior, 0.5) for row in want - have])
    for _ in range(ITERATIONS):
        error = (have * gain + offset - want).abs().amax(0, keepdim=True)
        # Geman-McClure weights, so that what the model really changed has no say.
        weight = prior / (1 + (error / (quantiles(error, prior, 0.5)[0] + 1e-3)) ** 2) ** 2
        weight /= weight.sum()
        mean_have, mean_want = ((p * weight).sum(1, keepdim=True) for p in (have, want))
        spread = ((have - mean_have) ** 2 * weight).sum(1, keepdim=True)
        shared = ((have - mean_have) * (want - mean_want) * weight).sum(1, keepdim=True)
        gain = ((shared + 1e-4) / (spread + 1e-4)).clamp(*GAIN_RANGE)  # a flat scene gives no gain to fit
        offset = mean_want - gain * mean_have
    return picture * gain[:, :, None] + offset[:, :, None]


def _coordinates(extent: Extent) -> tuple[Tensor, Tensor]:
    x, y = extent.bounds.centres()
    return x / extent.width - 0.5, y / extent.height - 0.5


def _moved(picture: Tensor, motion: Tensor, mode: str = "bilinear") -> Tensor:
    width, height = extent = Extent.of(picture)
    u, v = _coordinates(extent)
    x, y = u * (1 + motion[2]) + motion[0], v * (1 + motion[3]) + motion[1]
    return sample(picture, (x + 0.5) * width, (y + 0.5) * height, mode, "border")


def _detail(difference: Tensor) -> Tensor:
    """A difference less its broad part, which is a change of light and not of position."""
    return difference - blur(difference, DETAIL_SIGMA)


def _misfit(moving: Tensor, fixed: Tensor) -> float:
    return float(_detail(moving - fixed).abs().mean())


def _refine(moving: Tensor, fixed: Tensor, motion: Tensor) -> Tensor:
    width, height = extent = Extent.of(fixed)
    u, v = _coordinates(extent)
    down, across = torch.gradient(_detail(fixed)[0])
    across, down = across * width, down * height
    jacobian = torch.stack([across, down, across * u, down * v]).flatten(1)
    for _ in range(ITERATIONS):
        error = _detail(fixed - _moved(moving, motion)).flatten()
        weighted = jacobian / (1 + (error / (3 * error.abs().mean() + 1e-4)) ** 2)
        stiffness = torch.eye(4) * 1e-3 * extent.area  # holds a featureless picture still
        step = torch.linalg.solve(weighted @ jacobian.T + stiffness, weighted @ error)
        motion = (motion + step).clamp(-MAX_MOTION, MAX_MOTION)
    return motion
