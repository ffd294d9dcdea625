"""Layers that pass gradients to their inputs. Their weights are frozen unless `requires_grad` is set.

A weight may be fp8 or off the device. It is then converted for each use and again for the backward
pass, so that no converted copy outlives its layer.

Each autograd function here saves memory. The figures are for a narrow UNet of SDXL's depths with a LoRA,
in bf16 at 1024 px, and `test_frozen.py` measures them.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.grad import conv2d_input

from .devices import to_device


def _like(weight: Tensor | None, x: Tensor) -> Any:
    return None if weight is None else to_device(weight, x.device).to(x.dtype)


class Frozen(nn.Module):
    comfy_cast_weights = False  # having this attribute lets the model manager leave a layer off the device

    def reset_parameters(self) -> None:
        pass


class Linear(Frozen, nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        if self.weight.requires_grad or (self.weight.dtype, self.weight.device) == (x.dtype, x.device):
            return F.linear(x, _like(self.weight, x), _like(self.bias, x))
        return _ConvertedLinear.apply(x, self)


class Conv2d(Frozen, nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        if self.weight.requires_grad:
            return self._conv_forward(x, _like(self.weight, x), _like(self.bias, x))
        return _Convolution.apply(x, self)


class GroupNorm(Frozen, nn.GroupNorm):
    def forward(self, x: Tensor) -> Tensor:
        return F.group_norm(x, self.num_groups, _like(self.weight, x), _like(self.bias, x), self.eps)


class LayerNorm(Frozen, nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        if self.weight is None:
            x = x.clone()  # only FLUX's norms have no weights, and its blocks then change `x` in place
        return F.layer_norm(x, self.normalized_shape, _like(self.weight, x), _like(self.bias, x), self.eps)


class RMSNorm(Frozen, nn.RMSNorm):
    bias = None  # the model manager asks every layer for one

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, list(self.normalized_shape), _like(self.weight, x), self.eps)


class GatedGelu(nn.Module):
    """The host's GEGLU, with a backward pass that needs less memory."""

    def __init__(self, proj: nn.Module) -> None:
        super().__init__()
        self.proj = proj

    def forward(self, x: Tensor) -> Tensor:
        return _Gate.apply(self.proj(x))


class _ConvertedLinear(torch.autograd.Function):
    """Torch's own keeps the converted weight: for an fp8 model in bf16, twice the model's size."""

    @staticmethod
    def forward(context: Any, x: Tensor, layer: Linear) -> Tensor:
        context.layer = layer
        return F.linear(x, _like(layer.weight, x), _like(layer.bias, x))

    @staticmethod
    def backward(context: Any, *grads: Tensor) -> tuple[Tensor, None]:
        return grads[0] @ _like(context.layer.weight, grads[0]), None


class _Convolution(torch.autograd.Function):
    """Torch's own keeps its input, which only the weight's gradient needs. That is 7% more activations."""

    @staticmethod
    def forward(context: Any, x: Tensor, layer: Conv2d) -> Tensor:
        context.layer, context.shape = layer, x.shape
        return F.conv2d(x, _like(layer.weight, x), _like(layer.bias, x), layer.stride, layer.padding)

    @staticmethod
    def backward(context: Any, *grads: Tensor) -> tuple[Tensor, None]:
        layer, weight = context.layer, _like(context.layer.weight, grads[0])
        return conv2d_input(context.shape, weight, grads[0], layer.stride, layer.padding), None


class _Gate(torch.autograd.Function):
    """Computes the GELU again. Keeping it, as torch does, is 18% more activations."""

    @staticmethod
    def forward(context: Any, both: Tensor) -> Tensor:
        context.save_for_backward(both)
        value, gate = both.chunk(2, -1)
        return F.gelu(gate.contiguous()).mul_(value)

    @staticmethod
    def backward(context: Any, *grads: Tensor) -> Tensor:
        value, gate = context.saved_tensors[0].chunk(2, -1)
        gate = gate.contiguous()
        return torch.cat(
            [F.gelu(gate).mul_(grads[0]), torch.ops.aten.gelu_backward(grads[0] * value, gate)], -1
        )
