"""Resampling and filtering of (channels, height, width) pictures."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from .geometry import Bounds, Extent

MIN_SIGMA = 0.2  # a narrower blur changes no 8-bit value
KERNEL_SIGMAS = 2.5  # a kernel of this radius holds 99% of a Gaussian


def resize(picture: Tensor, extent: Extent, mode: str = "bilinear") -> Tensor:
    """Anti-aliased when shrinking. `bicubic` is sharper and may leave [0, 1]."""
    if Extent.of(picture) == extent:
        return picture
    shrinks = extent.width < picture.shape[-1] or extent.height < picture.shape[-2]
    return F.interpolate(picture[None], extent[::-1], mode=mode, antialias=shrinks)[0]


def thumbnail(picture: Tensor, side: int) -> Tensor:
    """A small copy for statistics, whose cost does not grow with the picture: it skips pixels."""
    stride = max(1, max(Extent.of(picture)) // (2 * side))
    return resize(picture[:, ::stride, ::stride].contiguous(), Extent.of(picture).within(side))


def sample(picture: Tensor, x: Tensor, y: Tensor, mode: str = "bilinear", outside: str = "zeros") -> Tensor:
    """The picture at the points (x, y), which broadcast to two dimensions. Pixel centres are at halves."""
    width, height = Extent.of(picture)
    grid = torch.stack(torch.broadcast_tensors(x * (2 / width) - 1, y * (2 / height) - 1), -1)
    return F.grid_sample(picture[None], grid[None], mode, outside, align_corners=False)[0]


def stretched(picture: Tensor, extent: Extent, bounds: Bounds) -> Tensor:
    """One box of the picture as it would be at `extent`, without resizing the rest."""
    if Extent.of(picture) == extent:
        return bounds.crop(picture)
    if bounds.empty:
        return picture.new_zeros(len(picture), bounds.height, bounds.width)
    (x, y), (width, height) = bounds.centres(), Extent.of(picture)
    return resample(picture, x * (width / extent.width), y * (height / extent.height))


def resample(picture: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """`sample` for a row of x and a rising column of y, with the border repeated. It is far quicker."""
    first = min(max(math.floor(y[0] - 0.5), 0), picture.shape[1] - 1)
    picture = picture[:, first : max(math.floor(y[-1] + 1.5), first + 1)]
    lines = picture.flatten(0, 1)  # picking columns is twenty times slower in three dimensions
    return _between(_between(lines, x[0]).unflatten(0, picture.shape[:2]), y - first)


def _between(values: Tensor, at: Tensor) -> Tensor:
    """Linear interpolation along the second axis."""
    last = values.shape[1] - 1
    at = (at - 0.5).clamp_(0, last).to(values.device)
    low = at.flatten().long()
    return values.index_select(1, low).lerp_(values.index_select(1, (low + 1).clamp_(max=last)), at.frac())


def blur(picture: Tensor, sigma: float, sigma_y: float | None = None) -> Tensor:
    """Gaussian blur that repeats the border. A wide blur runs on a smaller copy, so it costs no more."""
    extent = Extent.of(picture)
    sigmas = (sigma, sigma if sigma_y is None else sigma_y)
    small = Extent(*(math.ceil(side / max(1, s // 2)) for side, s in zip(extent, sigmas, strict=True)))
    picture = resize(picture, small)
    for axis, s, before, after in zip((-1, -2), sigmas, extent, small, strict=True):
        # Shrinking and enlarging each add a variance of a sixth of a small pixel.
        variance = (s * after / before) ** 2 - (1 / 3 if after < before else 0)
        picture = _blur_along(picture, axis, math.sqrt(max(variance, 0)))
    return resize(picture, extent)


def _blur_along(picture: Tensor, axis: int, sigma: float) -> Tensor:
    if sigma < MIN_SIGMA:
        return picture
    radius = math.ceil(KERNEL_SIGMAS * sigma)
    taps = torch.exp(-0.5 * (torch.arange(-radius, radius + 1) / sigma) ** 2)
    padded = F.pad(picture, (radius, radius, 0, 0) if axis == -1 else (0, 0, radius, radius), "replicate")
    # Shifted sums beat a depthwise convolution on the CPU at these few taps and channels.
    first, *weights = (taps / taps.sum()).tolist()
    result = padded.narrow(axis, 0, picture.shape[axis]) * first
    for offset, weight in enumerate(weights, 1):
        result.add_(padded.narrow(axis, offset, picture.shape[axis]), alpha=weight)
    return result


def spread(picture: Tensor, weight: Tensor) -> Tensor:
    """The picture where `weight` is 1, and the nearest such colours everywhere else (push-pull)."""
    levels = [torch.cat([picture * weight, weight])]
    while max(levels[-1].shape[1:]) > 1:
        levels.append(F.avg_pool2d(levels[-1], 2, ceil_mode=True))
    colour = levels[-1][:-1] / levels[-1][-1:].clamp(min=1e-9)
    for level in reversed(levels[:-1]):
        colour = torch.addcmul(level[:-1], resize(colour, Extent.of(level)), 1 - level[-1:])
    return colour


def dilate(mask: Tensor, radius: int) -> Tensor:
    """The maximum over a square. Works on boolean masks too."""
    for axis in (-1, -2):
        source, mask = mask, mask.clone()
        for offset in range(1, min(radius + 1, mask.shape[axis])):
            length = mask.shape[axis] - offset
            for to, start in ((0, offset), (offset, 0)):
                view = mask.narrow(axis, to, length)
                torch.maximum(view, source.narrow(axis, start, length), out=view)
    return mask


def erode(mask: Tensor, radius: int) -> Tensor:
    """The minimum over a square, of a boolean mask."""
    return ~dilate(~mask, radius)


def ramp(value: Tensor, start: float | Tensor, end: float | Tensor) -> Tensor:
    """0 at `start`, rising smoothly to 1 at `end`, which may be the smaller."""
    t = ((value - start) / (end - start)).clamp_(0, 1)
    return t * t * (3 - 2 * t)


def quantiles(values: Tensor, weight: Tensor, *shares: float) -> list[float]:
    """Weighted quantiles of all the values."""
    order = torch.from_numpy(values.flatten().numpy().argsort())  # NumPy sorts several times faster
    total = weight.flatten()[order].cumsum(0)
    at = torch.searchsorted(total, torch.tensor(shares) * total[-1])
    return values.flatten()[order[at.clamp(max=len(order) - 1)]].tolist()


def quantize(picture: Tensor) -> Tensor:
    """Clamped and rounded to the values that an 8-bit file holds."""
    return (picture * 255).round_().clamp_(0, 255).div_(255)


def premultiply(rgba: Tensor) -> Tensor:
    return torch.cat([rgba[:3] * rgba[3:], rgba[3:]])


def unpremultiply(rgba: Tensor) -> Tensor:
    """Straight alpha again, clamped. What rounds to transparent is black."""
    alpha = rgba[3:]
    gain = F.threshold(alpha, 0.5 / 255, math.inf).reciprocal_()
    return torch.cat([rgba[:3] * gain, alpha]).clamp_(0, 1)


def on_white(picture: Tensor, alpha: Tensor) -> Tensor:
    return 1 + (picture[:3] - 1) * alpha


def luma(picture: Tensor) -> Tensor:
    return 0.2126 * picture[:1] + 0.7152 * picture[1:2] + 0.0722 * picture[2:3]
