"""Soft edges: how much of an edge pixel is subject, and what colour that part is."""

import torch
from torch import Tensor

from ..filters import blur, dilate, erode, ramp, resize, sample, spread
from ..geometry import Extent

COARSE = 512  # colours near an edge are estimated at this size


def soften(picture: Tensor, mask: Tensor) -> Tensor:
    """A full-size alpha from a small boolean mask, by where each edge pixel lies between the two sides."""
    extent = Extent.of(picture)
    small = resize(picture, Extent.of(mask))
    behind = spread(small, erode(~mask, 1).float())
    # The most distinct pixels near an edge are the least mixed with what is behind them.
    distance = (small - behind).square_().sum(0, keepdim=True)
    pure = mask & (erode(mask, 1) | (distance > 0.7 * dilate(distance * mask, 2)))
    front = spread(small, pure.float())
    band = dilate(mask, 1) & ~erode(mask, 2)

    alpha = ramp(resize(blur(mask.float(), 1.2), extent), 0.3, 0.7)
    at = (resize(band.float(), extent)[0] > 0.5).nonzero(as_tuple=True)
    back, fore = _at(behind, at, extent), _at(front, at, extent)
    span = fore - back
    contrast = span.square().sum(0)
    offset = picture[:, at[0], at[1]] - back
    share = (offset * span).sum(0) / contrast.clamp(min=1e-6)
    matted = ((share - 0.08) / 0.8).clamp_(0, 1)
    # Well inside the mask a pale pixel may be a highlight; it is only let go if it is all backdrop.
    inside = _at(erode(mask, 1).float(), at, extent)[0]
    matted = torch.maximum(matted, inside * ramp(offset.norm(dim=0), 0.05, 0.2))
    # Nor is a colour that no mix of the two sides gives.
    matted = torch.maximum(
        matted, alpha[0][at] * ramp((offset - share.clamp(0, 1) * span).norm(dim=0), 0.05, 0.12)
    )
    alpha[0][at] = torch.lerp(alpha[0][at], matted, ramp(contrast.sqrt(), 0.08, 0.25))
    return alpha


def defringe(picture: Tensor, alpha: Tensor) -> Tensor:
    """The picture with the backdrop's colour taken out of its soft edges.

    A flattened picture needs all of the backdrop's share removed, and a PNG with straight alpha none.
    Removing just enough to come closest to the nearby solid colour is right for both.
    """
    extent = Extent.of(picture)
    at = ((alpha[0] > 0) & (alpha[0] < 0.995)).nonzero(as_tuple=True)
    if not len(at[0]):
        return picture
    coarse = extent.within(COARSE)
    small, cover = resize(picture, coarse), resize(alpha, coarse)
    solid = cover > 0.99 * min(1.0, float(cover.max()))
    fore = _at(spread(small, solid.float()), at, extent)
    seen, share = picture[:, at[0], at[1]], alpha[0][at]
    if (cover < 0.005).any():
        away = seen - _at(spread(small, (cover < 0.005).float()), at, extent)
        step = ((fore - seen) * away).sum(0) / away.square().sum(0).clamp(min=1e-4)
        seen = seen + away * torch.minimum(step.clamp_(min=0), (1 - share) / share)
    result = picture.clone()
    # A nearly transparent pixel holds too little of the subject to recover.
    result[:, at[0], at[1]] = torch.lerp(fore, seen.clamp_(0, 1), ramp(share, 0.03, 0.25))
    return result


def _at(small: Tensor, at: tuple[Tensor, ...], extent: Extent) -> Tensor:
    """A small picture's values at the pixels `at` of a larger one, as (channels, count)."""
    rows, columns = at
    x, y = (columns + 0.5) * (small.shape[2] / extent.width), (rows + 0.5) * (small.shape[1] / extent.height)
    return sample(small, x[None], y[None], outside="border")[:, 0]
