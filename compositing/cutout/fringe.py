"""Taking the old backdrop's colour out of a soft edge."""

import torch
from torch import Tensor

from ..filters import ramp, resize, spread
from ..geometry import Extent
from .matte import values_at

COARSE = 512  # colours near an edge are estimated at this size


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
    fore = values_at(spread(small, solid.float()), at, extent)
    seen, share = picture[:, at[0], at[1]], alpha[0][at]
    if (cover < 0.005).any():
        away = seen - values_at(spread(small, (cover < 0.005).float()), at, extent)
        step = ((fore - seen) * away).sum(0) / away.square().sum(0).clamp(min=1e-4)
        seen = seen + away * torch.minimum(step.clamp_(min=0), (1 - share) / share)
    result = picture.clone()
    # A nearly transparent pixel holds too little of the subject to recover.
    result[:, at[0], at[1]] = torch.lerp(fore, seen.clamp_(0, 1), ramp(share, 0.03, 0.25))
    return result
