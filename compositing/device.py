"""Where layers are drawn at their full size. All that is measured, and all that is kept, is on the CPU."""

import torch
from torch import Tensor

from .geometry import BAND_PIXELS

GPU_BAND_PIXELS = 1 << 20  # enough to hide a launch, and little enough to fit beside a loaded model

_device = torch.device("cpu")


def draw_on(device: torch.device) -> None:
    global _device
    _device = device


def for_drawing(pixels: Tensor) -> Tensor:
    return pixels.to(_device)


def band_pixels() -> int:
    return BAND_PIXELS if _device.type == "cpu" else GPU_BAND_PIXELS
