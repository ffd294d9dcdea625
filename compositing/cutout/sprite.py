"""A sprite's alpha from the one colour that it was saved on."""

import torch
from torch import Tensor

from ..geometry import Extent
from ..pixel_art import is_pixel_art
from .regions import touching

MAX_SIDE = 64  # up to here there are too few pixels to fit a backdrop to
KEYED_BORDER = 0.7  # the share of the border in the key colour; the sprite may touch the rest


def keyed_sprite(picture: Tensor) -> Tensor | None:
    """None unless an RGB picture is a small sprite on one exact colour."""
    if max(Extent.of(picture)) > MAX_SIDE:
        return None
    key = picture[:, :1, :1]
    backdrop = (picture == key).all(0, keepdim=True)
    border = torch.ones_like(backdrop)
    border[:, 1:-1, 1:-1] = False
    if backdrop.all() or backdrop[border].float().mean() < KEYED_BORDER:
        return None
    if key.max() == key.min():  # an eye may be as white as the backdrop, but never as magenta
        backdrop = touching(backdrop, backdrop & border)
    alpha = (~backdrop).float()
    return alpha if is_pixel_art(torch.cat([picture, alpha])) else None
