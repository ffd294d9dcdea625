"""What stands in front of the subject."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from ..common.errors import MismatchError
from .cutout.masks import check_shape
from .depth import Depth
from .filters import stretched, thumbnail
from .geometry import Bounds, Extent

BLANK = 0.01  # a mask that never reaches this is LoadImage's, of a scene on which nothing is painted
COLOURED, COLOURED_SHARE = (
    0.05,
    0.2,
)  # a grey map's channels differ by less, even after JPEG, nearly everywhere


def painted_mask(mask: Tensor | None, scene: Extent, name: str) -> Tensor | None:
    """A mask over the scene, or None if nothing is painted on it."""
    if mask is None or mask.max() < BLANK:
        return None
    check_shape(mask, scene, name)
    return mask


@dataclass(frozen=True)
class Foreground:
    """A painted mask, a depth map, both or neither. They may be any size with the scene's shape."""

    scene: Extent
    painted: Tensor | None = None
    depth: Depth | None = None

    @staticmethod
    def of(scene: Extent, figure: Bounds, painted: Tensor | None, depth: Tensor | None) -> Foreground:
        painted = painted_mask(painted, scene, "occlusion")
        if depth is None:
            return Foreground(scene, painted)
        check_shape(depth, scene, "depth")
        if len(depth) > 1 and (thumbnail(depth[:3], 64).std(0) > COLOURED).float().mean() > COLOURED_SHARE:
            raise MismatchError("`depth` is in colour. Wire a grey depth map, such as DA3Render's `depth`.")
        return Foreground(scene, painted, Depth.of(depth[:1], figure, scene))

    @property
    def empty(self) -> bool:
        return self.painted is None and self.depth is None

    def over(self, bounds: Bounds) -> Tensor:
        """1 where something hides the subject and its effects, in a box of the scene."""
        hidden = self.depth.hides(bounds) if self.depth else torch.zeros(1, bounds.height, bounds.width)
        if self.painted is not None:
            hidden = torch.maximum(hidden, stretched(self.painted, self.scene, bounds).clamp(0, 1))
        return hidden
