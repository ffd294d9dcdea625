"""A guess at a subject's shape in three dimensions, from its silhouette alone."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..cutout.regions import run_lengths

SLOPE = 0.5  # the steepest that a line between two feet can run up the picture and still lie on the ground


@dataclass(frozen=True)
class Footing:
    ground: Tensor  # (W,): the row of the ground under each column
    thickness: Tensor  # (1, H, W): half the depth of the body at each pixel


def find_footing(solid: Tensor) -> Footing:
    """For a boolean silhouette that is not empty."""
    # Taking each run of pixels as the diameter of a circle makes limbs thin and bodies deep.
    across, down = (
        torch.sqrt((before * after).float()) for before, after in (run_lengths(solid, a) for a in (-1, -2))
    )
    return Footing(_ground_line(solid[0]), torch.minimum(across, down))


def _ground_line(solid: Tensor) -> Tensor:
    """A line through the points that touch the ground. A far foot is higher up than a near one."""
    height, width = solid.shape
    underside = (solid * torch.arange(1, height + 1)[:, None]).amax(0).numpy().astype(float)
    columns = np.arange(width)
    rise = underside.max() - underside
    cones = (underside - SLOPE * np.abs(columns[:, None] - columns)).max(1)
    resting = (underside >= cones - 0.5) & (rise < 0.2 * min(width, height))
    toes = (underside == ndimage.maximum_filter1d(underside, 2 * max(2, width // 25) + 1)) & (
        rise < 0.09 * height
    )
    touches = (resting | toes) & (underside > 0)
    line = np.interp(columns, columns[touches], underside[touches])
    return torch.from_numpy(np.maximum(line, underside)).float()
