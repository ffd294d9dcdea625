"""Taking the old backdrop's colour out of a subject's edge."""

import torch
from torch import Tensor

from ..filters import blur, ramp, resize, spread
from ..geometry import Extent
from .matte import values_at

COARSE = 512  # colours near an edge are estimated at this size
SOLID, EMPTY = 0.995, 0.005  # alphas
TOO_FAINT = (0.03, 0.25)  # a pixel this transparent holds too little of the subject to recover
SPILL = 2.5  # pixels at `COARSE`: about how far in a backdrop's light wraps round an edge
COLOURED = (0.06, 0.15)  # the chroma at which a backdrop starts to spill, and fully does


def defringe(picture: Tensor, alpha: Tensor) -> Tensor:
    """The picture with the backdrop's colour taken out of its soft edges, and its tint off the rim.

    A flattened picture needs all of the backdrop's share removed, and a PNG with straight alpha none.
    Removing just enough to come closest to the nearby solid colour is right for both.
    """
    extent, result = Extent.of(picture), picture.clone()
    small, cover = (resize(each, extent.within(COARSE)) for each in (picture, alpha))
    solid, empty = cover > 0.99 * min(1.0, float(cover.max())), cover < EMPTY
    behind = spread(small, empty.float()) if empty.any() else None
    at = ((alpha[0] > 0) & (alpha[0] < SOLID)).nonzero(as_tuple=True)
    if len(at[0]):
        fore = values_at(spread(small, solid.float()), at, extent)
        seen, share = picture[:, at[0], at[1]], alpha[0][at]
        if behind is not None:
            away = seen - values_at(behind, at, extent)
            step = ((fore - seen) * away).sum(0) / away.square().sum(0).clamp(min=1e-4)
            seen = seen + away * torch.minimum(step.clamp_(min=0), (1 - share) / share)
        result[:, at[0], at[1]] = torch.lerp(fore, seen.clamp_(0, 1), ramp(share, *TOO_FAINT))
    if behind is not None:
        _despill(result, small, solid, behind)
    return result


def _despill(picture: Tensor, small: Tensor, solid: Tensor, behind: Tensor) -> None:
    """In place: the rim has no more of the backdrop's hue than the subject has further in."""
    rim, tint = ramp(blur(solid.float(), SPILL), 0.995, 0.85), _chroma(behind)
    strength = tint.square().sum(0, keepdim=True).sqrt()
    weight, inner = rim * ramp(strength, *COLOURED), solid & (rim < 0.1)
    if not (weight * solid).any() or not inner.any():
        return
    hue, extent = tint / strength.clamp(min=1e-3), Extent.of(picture)
    own = (hue * spread(small, inner.float())).sum(0, keepdim=True).clamp(min=0)
    near = weight * (blur(solid.float(), SPILL) > 0.01) * (strength > own)
    at = (resize(near, extent)[0] > 0).nonzero(as_tuple=True)
    hue, own, weight = values_at(torch.cat([hue, own, near]), at, extent).split([3, 1, 1])
    seen = picture[:, at[0], at[1]]
    along = (hue * seen).sum(0, keepdim=True)
    # A colour of another hue, such as a red collar on orange, is the subject's own.
    aligned = ramp(along / _chroma(seen).square().sum(0, keepdim=True).sqrt().clamp(min=1e-3), 0.5, 0.85)
    picture[:, at[0], at[1]] = (seen - hue * (along - own).clamp(min=0) * weight * aligned).clamp_(0, 1)


def _chroma(colours: Tensor) -> Tensor:
    return colours - colours.mean(0, keepdim=True)
