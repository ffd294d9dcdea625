"""Reading a depth map by its own ground, so that its units do not matter.

Disparity, linear depth and their inverses all rise or fall steadily along the ground. So a value stands
for the row of the picture where the ground has that value: the row that a thing there stands on.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .filters import ramp, sample, stretched, thumbnail
from .geometry import Bounds, Extent

SMALL = 256
REACH = 0.3  # of the scene's width, to each side of the subject: wide enough to see ground past a bush
# What stands on the ground is nearer than the ground in its row, so the ground is a row's far end. The
# spread from there to the next quantile is how uneven the ground is.
GROUND, UNEVEN = 0.12, 0.3
BUMPS = 4  # times that spread covers nearly all of a ground that slopes evenly across the picture
MARGIN = 0.015  # of the scene's height: a thing that stands so little before the feet is beside them
NO_GROUND_MARGIN = 0.035  # of the map's range, where it shows no ground to measure by
EDGE = 1.4  # a thing hides fully at this many margins
UPRIGHT = (0.7, 0.3)  # of the ground's slope at the feet: what slopes less is a wall or a riser
LEVELS = 255  # a map that was saved as a picture cannot tell apart less than one of these


@dataclass(frozen=True)
class Depth:
    scene: Extent
    picture: Tensor  # (1, H, W), of any size with the scene's shape
    sign: int  # times this, nearer is larger
    ground: Tensor  # (rows,): the ground's nearness from top to bottom, never falling
    margin: Tensor  # (rows,): how much nearer than that a thing must be, to be more than the ground
    feet: int  # the subject's row in those two
    level: float  # the least change that the map can hold

    @staticmethod
    def of(picture: Tensor, figure: Bounds, scene: Extent) -> Depth | None:
        """None for a map that is the same everywhere."""
        small = thumbnail(picture, SMALL)[0]
        rows, columns = small.shape
        span = float(small.quantile(0.99) - small.quantile(0.01))
        if span == 0 or rows < 2:
            return None
        # Depth models disagree on whether near is bright, but the ground is always nearest at the bottom.
        sign = 1 if small[-max(1, rows // 8) :].median() >= small[rows // 4 : 3 * rows // 4].median() else -1
        middle = min(max((figure.left + figure.right) / 2 / scene.width, 0), 1)
        reach = max(REACH, figure.width / scene.width)
        window = sign * small[:, int(max(0, middle - reach) * columns) : int((middle + reach) * columns) + 1]
        ground, uneven = window.quantile(torch.tensor([GROUND, UNEVEN]), dim=1)
        feet = min(max(int(figure.bottom / scene.height * rows), 0), rows - 1)
        bumps = _around(uneven - ground, rows // 8).median(1).values
        # Outwards from the feet, since a ceiling is near too, and a floor beyond a table's edge is far.
        behind = ground[: feet + 1].flip(0).cummin(0).values.flip(0)
        ground = torch.cat([behind[:-1], ground[feet:].cummax(0).values])
        reach = max(1, rows // 16)
        nearby = _around(ground, reach)
        slope = torch.maximum(ground - nearby[:, 0], nearby[:, -1] - ground) / reach
        margin = slope * MARGIN * rows + (BUMPS * bumps).clamp(max=NO_GROUND_MARGIN * span)
        steps = picture[:, :: max(1, picture.shape[1] // 32), :: max(1, picture.shape[2] // 32)] * LEVELS
        level = 1 / LEVELS if (steps - steps.round()).abs().max() < 1e-3 else 0.0
        margin = margin.clamp(min=level)
        margin = torch.where(slope > span * 1e-6, margin, NO_GROUND_MARGIN * span)
        return Depth(scene, picture, sign, ground, margin, feet, level)

    def hides(self, bounds: Bounds) -> Tensor:
        """1 on what is nearer than the feet, and is not the ground before them, which takes the shadow."""
        y = bounds.centres()[1]
        first = (self.feet + 0.5) * self.scene.height / len(self.ground)
        ground, margin = (self._by_row(each, y.clamp(min=first)) for each in (self.ground, self.margin))
        return ramp(
            self.sign * stretched(self.picture, self.scene, bounds), ground + margin, ground + EDGE * margin
        )

    def standing_rows(self, x: Tensor, y: Tensor) -> Tensor:
        """The row of the ground beneath each point of the scene: its own on the ground, lower on a wall."""
        near, ground, margin = (
            self._nearness(x, y)[0],
            self._by_row(self.ground, y),
            self._by_row(self.margin, y),
        )
        climbed = self._climbed()
        rows = (torch.arange(len(climbed)) + 0.5) * (self.scene.height / len(climbed)) + climbed
        own = y + self._by_row(climbed, y)
        found = torch.from_numpy(np.interp(near, self.ground, rows)).float()
        return own + (found - own).clamp(min=0) * ramp(near - ground, margin / 2, margin)

    def _climbed(self) -> Tensor:
        """For each row behind the feet, how many of the scene's rows on the way go up walls and steps."""
        reach = len(self.ground) // 16 + 1
        usual = float(_around(self.ground, reach)[self.feet].diff()[reach:].mean())
        if usual <= 0:
            return torch.zeros_like(self.ground)
        # The slope is measured over enough rows to pass one level of a saved map.
        reach = min(math.ceil(self.level / usual) + 1, reach)
        slope = _around(self.ground, reach).diff().mean(1)
        upright = ramp(slope / usual, *UPRIGHT) * (torch.arange(len(slope)) < self.feet)
        return (upright.flip(0).cumsum(0).flip(0) - upright / 2) * (self.scene.height / len(slope))

    def _nearness(self, x: Tensor, y: Tensor) -> Tensor:
        width, height = Extent.of(self.picture)
        x, y = x * (width / self.scene.width), y * (height / self.scene.height)
        return self.sign * sample(self.picture, x, y, outside="border")

    def _by_row(self, values: Tensor, y: Tensor) -> Tensor:
        at = y * (len(values) / self.scene.height)
        return sample(values[None, :, None], torch.zeros(1, 1), at, outside="border")[0]


def _around(values: Tensor, reach: int) -> Tensor:
    """For each value, a row of it and its neighbours."""
    at = torch.arange(len(values))[:, None] + torch.arange(-reach, reach + 1)
    return values[at.clamp(0, len(values) - 1)]
