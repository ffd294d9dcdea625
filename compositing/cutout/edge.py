"""The artist's own changes to a matte's edge."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ..filters import blur
from ..geometry import Bounds, Extent


def adjust_edge(alpha: Tensor, choke: int, feather: float) -> Tensor:
    """Shrunk by `choke` pixels, or grown if that is negative; then faded over about `feather` pixels."""
    if not (choke or feather):
        return alpha
    near = Bounds.around(alpha > 0).padded(abs(choke) + 2 * feather + 1) & Extent.of(alpha).bounds
    if near.empty:
        return alpha
    sign = -1 if choke > 0 else 1
    values = sign * near.crop(alpha)
    for turn in range(abs(choke)):  # a cross and a square in turn make an octagon, which is nearly round
        across = F.max_pool2d(values, (1, 3), 1, (0, 1))
        values = torch.maximum(across, F.max_pool2d(across if turn % 2 else values, (3, 1), 1, (1, 0)))
    result = torch.zeros_like(alpha)
    near.crop(result).copy_(blur(sign * values, feather / 2).clamp(0, 1))
    return result
