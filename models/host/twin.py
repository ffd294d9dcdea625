"""A copy of one of the host's networks that gradients can pass through.

The host's own cannot be trained: its weights are inference tensors, its layers reuse buffers, and other
nodes hold it. The twin has modules of its own but reads the same weights.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from comfy import model_management
from comfy.ldm.modules.attention import GEGLU
from torch import Tensor, nn

from . import frozen
from .memory import free_memory, unload
from .weights import effective_weight

WIDENING_ROOM = 3  # an fp32 copy may take a third of free memory; training needs the rest


def twin(patcher: Any, path: str, dtype: torch.dtype) -> nn.Module:
    """The module at `path` in a patcher's model, with the patcher's LoRAs merged in."""
    unload(patcher)
    network = _copied(patcher.model.get_submodule(path), path, patcher, dtype)
    # Half-precision weights under fp32 arithmetic are widened for each use, or once if there is room.
    size = sum(weight.numel() for weight in network.parameters()) * dtype.itemsize
    has_room = (
        dtype == torch.float32
        and patcher.load_device.type == "cpu"
        and WIDENING_ROOM * size < free_memory(patcher.load_device)
    )
    return network.float() if has_room else network


@contextmanager
def differentiable() -> Iterator[None]:
    """Gradients on, and with them the host's plain kernels, since its fused ones have no backward pass."""
    before = getattr(model_management, "in_training", False)
    model_management.in_training = True
    try:
        with torch.inference_mode(False), torch.enable_grad():
            yield
    finally:
        model_management.in_training = before


def leave_inference_mode(network: nn.Module) -> None:
    """Make each weight an ordinary tensor on the same memory. Call it outside inference mode."""
    for module in network.modules():
        for name, weight in list(module.named_parameters(recurse=False)):
            setattr(module, name, nn.Parameter(_alias(weight), requires_grad=False))


def _alias(tensor: Tensor) -> Tensor:
    fresh = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
    return fresh.set_(tensor.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride())


def _copied(module: nn.Module, path: str, patcher: Any, dtype: torch.dtype) -> nn.Module:
    if isinstance(module, GEGLU):
        return frozen.GatedGelu(_copied(module.proj, f"{path}.proj", patcher, dtype))
    result: Any = _frozen_layer(module)
    if result is not None:
        result.names = (path.partition(".")[2],)
    else:
        result = copy.copy(module)
        # The containers of parameters, children and hooks must be the twin's own.
        vars(result).update(vars(nn.Module().eval()))
        for name, child in module._modules.items():
            result.add_module(
                name, None if child is None else _copied(child, f"{path}.{name}", patcher, dtype)
            )
    for name in list(result._parameters or module._parameters):
        weight = None if getattr(module, name) is None else effective_weight(patcher, f"{path}.{name}", dtype)
        result.register_parameter(name, None if weight is None else nn.Parameter(weight, requires_grad=False))
    return result


def _frozen_layer(layer: Any) -> frozen.Frozen | None:
    if hasattr(layer, "in_features"):  # the host's quantized layer is not an nn.Linear
        return frozen.Linear(layer.in_features, layer.out_features, device="meta")
    if isinstance(layer, nn.Conv2d):
        shape = (layer.in_channels, layer.out_channels, layer.kernel_size, layer.stride, layer.padding)
        return frozen.Conv2d(*shape, device="meta")  # type: ignore[arg-type]
    if isinstance(layer, nn.GroupNorm):
        return frozen.GroupNorm(layer.num_groups, layer.num_channels, layer.eps, device="meta")
    if isinstance(layer, nn.LayerNorm):
        return frozen.LayerNorm(list(layer.normalized_shape), layer.eps, device="meta")
    if isinstance(layer, nn.RMSNorm):
        return frozen.RMSNorm(list(layer.normalized_shape), layer.eps, device="meta")
    return None
