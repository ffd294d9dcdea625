"""Telling a sprite from a small painting, so that enlarging it keeps its squares."""

import numpy as np
import torch
from torch import Tensor

from .geometry import Extent

MAX_CELLS = 128  # along a side: past this, hard edges are a drawing's, and smoothing suits them
MAX_COLOURS = 64
MAX_SIDE = 2048  # of a sprite that was saved enlarged


def is_pixel_art(rgba: Tensor) -> bool:
    """Whether a cut-out has hard edges and few colours, on a coarse grid."""
    if max(Extent.of(rgba)) > MAX_SIDE or ((rgba[3] > 0.02) & (rgba[3] < 0.98)).any():
        return False
    solid = (rgba[3] > 0.5).numpy()
    red, green, blue = (rgba[:3] * 255).round().to(torch.int32).numpy()
    colours = np.where(solid, red << 16 | green << 8 | blue, -1)
    for axis in (0, 1):
        edges = np.flatnonzero(np.diff(colours, axis=axis).any(1 - axis)) + 1
        if colours.shape[axis] > MAX_CELLS * np.gcd.reduce([*edges, colours.shape[axis]]):
            return False
    return len(np.unique(colours[solid])) <= MAX_COLOURS
