"""Layers that pass gradients to their inputs. Their weights are frozen unless `requires_grad` is set.

A weight may be fp8 or off the device. It is then converted for each use and again for the backward
pass, so that no converted copy outlives its layer.

Each autograd function here saves memory. The figures are for a narrow UNet of SDXL's depths with a LoRA,
in bf16 at 1024 px, and `test_frozen.py` measures them.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .devices import like
from .projection import Projection


class Frozen(nn.Module):
    comfy_cast_weights = False  # having this attribute lets the model manager leave a layer off the device
    names: tuple[str, ...] = ()  # of the host's layers that this one stands for
    lora: tuple[Tensor, ...] = ()  # a linear layer's or convolution's down and up weights in this step

    def reset_parameters(self) -> None:
        pass


class Linear(Frozen, nn.Linear):
    def forward(self, x: Tensor, outputs: slice | None = None) -> Tensor:
        weight: Tensor = self.weight
        bias: Tensor | None = self.bias
        lora = self.lora
        if outputs is not None:
            weight, bias = weight[outputs], None if bias is None else bias[outputs]
            lora = lora and (lora[0], lora[1][outputs])
        if lora and x.ndim > 2:
            return Projection.apply(x.flatten(0, -2), weight, bias, *lora).unflatten(0, x.shape[:-1])
        if lora or not (weight.requires_grad or (weight.dtype, weight.device) == (x.dtype, x.device)):
            return Projection.apply(x, weight, bias, *lora)
        return F.linear(x, like(weight, x), like(bias, x))


def joined(layers: Sequence[Linear]) -> Linear:
    """One layer that gives the outputs of `layers` side by side. It holds a copy of their weights."""
    result = Linear(layers[0].in_features, sum(layer.out_features for layer in layers), device="meta")
    result.names = tuple(name for layer in layers for name in layer.names)
    for name in ("weight", "bias"):
        parts = [getattr(layer, name) for layer in layers]
        result.register_parameter(name, None if parts[0] is None else nn.Parameter(_cat(parts), False))
    return result


def _cat(parts: Sequence[Tensor]) -> Tensor:
    # In an fp8 model, only the layers with a LoRA merged in are wider.
    dtype = max((part.dtype for part in parts), key=lambda dtype: dtype.itemsize)
    return torch.cat([part.to(dtype) for part in parts])


class SideBySide(nn.ModuleList):
    """As `joined`, for layers with no bias whose own weights train."""

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, torch.cat(list(self.parameters())).to(x.dtype))


class Conv2d(Frozen, nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        if self.weight.requires_grad:
            return self._conv_forward(x, like(self.weight, x), like(self.bias, x))
        y = _Convolution.apply(x, self.weight, self.bias, self.stride, self.padding)
        return y + F.conv2d(self._conv_forward(x, self.lora[0], None), self.lora[1]) if self.lora else y


class GroupNorm(Frozen, nn.GroupNorm):
    def forward(self, x: Tensor) -> Tensor:
        return F.group_norm(x, self.num_groups, like(self.weight, x), like(self.bias, x), self.eps)


class LayerNorm(Frozen, nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, self.normalized_shape, like(self.weight, x), like(self.bias, x), self.eps)


class RMSNorm(Frozen, nn.RMSNorm):
    bias = None  # the model manager asks every layer for one

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, list(self.normalized_shape), like(self.weight, x), self.eps)


class GatedGelu(nn.Module):
    """The host's GEGLU, with a backward pass that needs less memory."""

    def __init__(self, proj: nn.Module) -> None:
        super().__init__()
        self.proj = proj

    def forward(self, x: Tensor) -> Tensor:
        return _Gate.apply(self.proj(x))


class _Convolution(torch.autograd.Function):
    """Torch's own keeps its input, which only the weight's gradient needs. That is 7% more activations."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None, *spacing: Any) -> Tensor:
        context.weight, context.shape, context.spacing = weight, x.shape, spacing
        return F.conv2d(x, like(weight, x), like(bias, x), *spacing)

    @staticmethod
    def backward(context: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        weight, (stride, padding) = like(context.weight, grads[0]), context.spacing
        # The last rows and columns, which a stride passes over.
        sides = zip(context.shape[2:], weight.shape[2:], stride, padding, strict=True)
        rest = [(side + 2 * margin - kernel) % step for side, kernel, step, margin in sides]
        return F.conv_transpose2d(grads[0], weight, None, stride, padding, rest), None, None, None, None


class _Gate(torch.autograd.Function):
    """Computes the GELU again. Keeping it, as torch does, is 18% more activations."""

    @staticmethod
    def forward(context: Any, both: Tensor) -> Tensor:
        context.save_for_backward(both)
        value, gate = both.chunk(2, -1)
        return F.gelu(gate).mul_(value)

    @staticmethod
    def backward(context: Any, *grads: Tensor) -> Tensor:
        value, gate = context.saved_tensors[0].chunk(2, -1)
        slopes = torch.stack([F.gelu(gate), torch.ops.aten.gelu_backward(value, gate)], -2)
        return slopes.mul_(grads[0].unsqueeze(-2)).flatten(-2)
