"""What stands in front of the subject."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from ..common.errors import MismatchError
from .cutout.masks import check_shape
from .filters import ramp, sample, thumbnail
from .geometry import Bounds, Extent

MARGIN = 0.035  # of the depth range: bumps in the ground this size hide nothing


@dataclass(frozen=True)
class Foreground:
    """A painted mask, a depth map, both or neither. They may be any size with the scene's shape."""

    scene: Extent
    painted: Tensor | None = None
    depth: Tensor | None = None
    hides_from: Tensor | None = None  # per row: the depth at which a thing starts to hide, and fully does

    @staticmethod
    def of(scene: Extent, figure: Bounds, painted: Tensor | None, depth: Tensor | None) -> Foreground:
        if painted is not None and painted.max() < 0.01:
            painted = None  # LoadImage's mask of a scene on which nothing is painted
        for what, given in (("occlusion", painted), ("depth", depth)):
            if given is not None:
                check_shape(given, scene, what)
        if depth is None:
            return Foreground(scene, painted)
        if len(depth) > 1 and (thumbnail(depth[:3], 64).std(0) > 0.05).float().mean() > 0.2:
            raise MismatchError("`depth` is in colour. Wire a grey depth map, such as DA3Render's `depth`.")
        return Foreground(scene, painted, depth[:1], _limits(depth[:1], figure, scene))

    def over(self, bounds: Bounds) -> Tensor:
        """1 where something hides the subject and its effects, in a box of the scene."""
        hidden = torch.zeros(1, bounds.height, bounds.width)
        if self.depth is not None and self.hides_from is not None:
            hidden = ramp(self._read(self.depth, bounds), *self._read(self.hides_from, bounds))
        if self.painted is not None:
            hidden = torch.maximum(hidden, self._read(self.painted, bounds).clamp(0, 1))
        return hidden

    def _read(self, picture: Tensor, bounds: Bounds) -> Tensor:
        if Extent.of(picture) == self.scene:
            return bounds.crop(picture)
        x, y = bounds.centres()
        width, height = Extent.of(picture)
        return sample(picture, x * width / self.scene.width, y * height / self.scene.height, outside="border")


def _limits(depth: Tensor, figure: Bounds, scene: Extent) -> Tensor | None:
    small = thumbnail(depth, 256)[0]
    rows, columns = small.shape
    # Depth models disagree on whether near is bright, but the ground is always nearest at the bottom.
    sign = 1 if small[-max(1, rows // 8) :].median() >= small[rows // 4 : 3 * rows // 4].median() else -1
    near = small * sign
    span = float(near.quantile(0.99) - near.quantile(0.01))
    if span == 0:
        return None
    # Whatever stands on the ground is nearer than the ground in the same row. Taking the row's far
    # end finds the ground even where a bush covers the feet.
    middle = min(max((figure.left + figure.right) / 2 / scene.width, 0), 1)
    reach = max(0.3, 1.2 * figure.width / scene.width)
    window = near[:, int(max(0, middle - reach) * columns) : int((middle + reach) * columns) + 1]
    ground = window.quantile(0.12, dim=1)
    feet = min(max(int(figure.bottom / scene.height * rows), 0), rows - 1)
    # The ground in front of the feet is nearer too, and must still take the shadow.
    ground[:feet] = ground[feet]
    ground = ground.clamp(min=float(ground[feet]))
    return (sign * torch.stack([ground + MARGIN * span, ground + 1.4 * MARGIN * span]))[:, :, None]
