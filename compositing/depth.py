"""Reading a depth map by its own ground, so that its units do not matter.

Disparity, linear depth and their inverses all rise or fall steadily along the ground. So a value stands
for the row of the picture where the ground has that value: the row that a thing there stands on.
"""

from __future__ import annotations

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
LEVELS = 255  # a map that was saved as a picture cannot tell apart less than one of these


@dataclass(frozen=True)
class Depth:
    scene: Extent
    picture: Tensor  # (1, H, W), of any size with the scene's shape
    sign: int  # times this, nearer is larger
    ground: Tensor  # (rows,): the ground's nearness from top to bottom, never falling
    margin: Tensor  # (rows,): how much nearer than that a thing must be, to be more than the ground
    feet: int  # the subject's row in those two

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
        if (steps - steps.round()).abs().max() < 1e-3:
            margin = margin.clamp(min=1 / LEVELS)
        margin = torch.where(slope > span * 1e-6, margin, NO_GROUND_MARGIN * span)
        return Depth(scene, picture, sign, ground, margin, feet)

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
        near, ground = self._nearness(x, y)[0], self._by_row(self.ground, y)
        margin = self._by_row(self.margin, y)
        # Where several rows have one value they are a wall, which stands on the lowest of them.
        rising = self.ground.double() - 1e-9 * torch.arange(len(self.ground)).flip(0)
        rows = (np.arange(len(self.ground)) + 0.5) * self.scene.height / len(self.ground)
        found = torch.from_numpy(np.interp(near + self.margin[self.feet] / 8, rising, rows)).float()
        wall = self._by_row(self.ground, y + MARGIN * self.scene.height) - ground < self.margin[self.feet] / 8
        raised = torch.where(wall & (y < rows[self.feet]), 1, ramp(near - ground, margin / 2, margin))
        return y + (found - y).clamp(min=0) * raised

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
