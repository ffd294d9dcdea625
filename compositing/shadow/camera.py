"""A level camera one unit above a flat floor. X is to the right, Y up and Z away; the floor is Y = -1."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from ..composite import Composite
from ..filters import ramp, thumbnail
from ..lighting import Light

FOCAL = 35 / 36  # of the picture's longer side: a 35 mm lens
USUAL_HORIZON = 0.42  # of the picture's height
LEAST_DROP = 0.12  # of that too: the floor is never taken to be seen wholly edge-on
EYE_LEVEL = 0.35  # how far the guess leans to a camera as high as the subject, and so a horizon at its top
FAR_FOOT = 2.2  # the horizon is this many times as far above the near foot as the far foot is, or more
STEEPEST = 0.5  # of an upright's length, the least that is taken to show
BANDS = (2, 10)  # rows of a small copy that are compared, above and below a line
LINE = (0.02, 0.06)  # the step in colour across most of the picture, from none to a plain line
STRONG = 0.6  # of the strongest step
SKY = (0.012, 0.004)  # the change from column to column, on buildings and on an empty sky
WALL = 2.0  # the horizon is at most this many times as far above the feet as the foot of a wall is


@dataclass(frozen=True)
class Camera:
    centre: float  # the column straight ahead
    horizon: float  # its row
    focal: float
    upright: float  # how much shorter upright things look, if the real camera is tipped down

    @staticmethod
    def guess(composite: Composite, ground: float, spread: float, horizon: float | None) -> Camera:
        """For a subject on the row `ground`, whose feet span `spread` rows. `horizon` is a fraction."""
        extent, height = composite.extent, composite.subject_bounds.height
        drop = ground - extent.height * (USUAL_HORIZON if horizon is None else horizon)
        if horizon is None:
            drop = max(drop, LEAST_DROP * extent.height) ** (1 - EYE_LEVEL) * height**EYE_LEVEL
            # With a depth map the line may be a wall close behind, which the shadow should reach and climb.
            if not composite.foreground.depth:
                drop = _by_end_of_ground(composite.scene, ground, drop)
        drop = max(drop, FAR_FOOT * spread, height / 20)
        # A cut-out's uprights do not converge, so a level camera suits it. This one foreshortens the floor
        # and heights as much as the real, tipped one does at the feet.
        focal = FOCAL * max(extent)
        pitch = math.atan(max(extent.height / 2 - (ground - drop), 0) / focal)
        slant = drop / focal * math.cos(pitch)
        upright = max((1 - slant * math.sin(pitch)) / math.cos(pitch), STEEPEST)
        return Camera(extent.width / 2, ground - drop, drop / slant, upright)

    def zoomed(self, zoom: float) -> Camera:
        return Camera(self.centre * zoom, self.horizon * zoom, self.focal * zoom, self.upright)

    def distance(self, row: Tensor) -> Tensor:
        """Z of the floor in a row. At the horizon and above it is very far."""
        return self.focal / (row - self.horizon).clamp(min=1e-3 * self.focal)

    def row(self, distance: Tensor) -> Tensor:
        return self.horizon + self.focal / distance

    def ray(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """X and Y at Z = 1."""
        return (x - self.centre) / self.focal, (self.horizon - y) / self.focal

    def project(self, across: Tensor, up: Tensor, away: Tensor) -> tuple[Tensor, Tensor]:
        """Column and row. What is behind the camera goes far outside the picture."""
        scale = self.focal / away.clamp(min=1e-2)
        return self.centre + across * scale, self.horizon - up * scale


def _by_end_of_ground(scene: Tensor, ground: float, drop: float) -> float:
    """The guess at the rows from the horizon to the feet, corrected by a level line across the picture.

    Under an empty sky that line is the horizon. At the foot of a wall it is somewhat below it.
    """
    small = thumbnail(scene, 128)
    zoom = small.shape[1] / scene.shape[1]
    last = min(int((ground - LEAST_DROP / 2 * scene.shape[1]) * zoom), small.shape[1])
    if last < 2 or small.shape[2] < 2:
        return drop
    # The colour must change at the line and stay changed, which it does not across a kerb or a shadow.
    steps = torch.minimum(*(_steps(small, band) for band in BANDS))[:last]
    # Eaves and ceilings make level lines too, so the lowest strong one is taken, at its peak.
    strong = int((steps >= STRONG * steps.max()).nonzero().max())
    first = max(strong - BANDS[0], 0)
    row = max(first + int(steps[first : strong + 1].argmax()), 2)
    seen = ground - row / zoom
    above, below = small[:, max(row - 2 * BANDS[1], 0) : row - 1], small[:, row : row + BANDS[1]]
    change = above.mean((1, 2)) - below.mean((1, 2))
    airy = ramp(torch.maximum(change[2] - change[0], change.mean()), *LINE)  # a sky is bluer or brighter
    empty = float(ramp(above.diff().abs().mean(), *SKY) * airy)
    bounded = min(max(drop, seen * empty), seen * (WALL - (WALL - 1) * empty))
    return drop * (bounded / drop) ** float(ramp(steps.max(), *LINE))


def _steps(picture: Tensor, band: int) -> Tensor:
    """For each row, the change in colour from the `band` rows above to those below, in most columns."""
    bands = F.avg_pool2d(F.pad(picture, (0, 0, band, band - 1), "replicate"), (band, 2), (1, 2))
    return (bands[:, band:] - bands[:, :-band]).median(2).values.norm(dim=0)


def towards(light: Light) -> Tensor:
    """The unit vector to the light."""
    turn, rise = math.radians(light.direction), math.radians(light.elevation)
    return torch.tensor([math.sin(turn) * math.cos(rise), math.sin(rise), math.cos(turn) * math.cos(rise)])
