"""Moving tensors to the device that trains."""

from typing import Any

import torch
from torch import Tensor


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Only CUDA is trusted to copy in the background."""
    return tensor.to(device, non_blocking=device.type == "cuda")


def like(weight: Tensor | None, x: Tensor) -> Any:
    """`weight` on the device and in the precision of `x`."""
    if weight is None or (weight.dtype, weight.device) == (x.dtype, x.device):
        return weight
    return to_device(weight, x.device).to(x.dtype)


def uploaded(value: Any, device: torch.device, dtype: torch.dtype = torch.float32) -> Any:
    """A step's input on `device`, as tensors that autograd may keep. Fractions become `dtype`."""
    if isinstance(value, list | tuple):
        return [uploaded(item, device, dtype) for item in value]
    if not isinstance(value, Tensor):
        return value
    if device.type == "cuda" and value.is_cpu:
        value = value.contiguous().pin_memory()  # a copy from other memory may wait for the last step
    value = to_device(value, device)
    return value.to(dtype if value.is_floating_point() else value.dtype, copy=value.is_inference())
