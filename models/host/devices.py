"""Moving tensors to the device that trains."""

import torch
from torch import Tensor


def to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """On `device`, as a tensor that autograd may keep. Only CUDA is trusted to copy in the background."""
    return tensor.to(device, non_blocking=device.type == "cuda", copy=tensor.is_inference())
