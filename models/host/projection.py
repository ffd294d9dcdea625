"""A frozen linear layer and its LoRA as one autograd function, in eight matrix products and nothing else."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from .devices import like


class Projection(torch.autograd.Function):
    """With a LoRA, `x` is a matrix and `down` is (rank, inputs).

    For several layers side by side, their `down` weights stand under each other and `up` is a stack of them.
    The base weight is converted again for the backward pass. Torch would keep the converted copy: for an
    fp8 model in bf16, twice the model's size.
    """

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None, *lora: Tensor) -> Tensor:
        context.weight = weight
        y = F.linear(x, like(weight, x), like(bias, x))
        if lora:
            down, up = lora
            low = F.linear(x, down)
            if up.ndim == 2:
                y.addmm_(low, up.T)
            else:
                low = _by_layer(low, len(up))
                _by_layer(y, len(up)).baddbmm_(low, up.mT)
            context.save_for_backward(x, low, down, up)
        return y

    @staticmethod
    def backward(context: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        grad, saved = grads[0], context.saved_tensors
        to_x = grad @ like(context.weight, grad) if context.needs_input_grad[0] else None
        if not saved:
            return to_x, None, None
        x, low, down, up = saved
        if up.ndim == 2:
            to_low, to_up = grad @ up, grad.T @ low
        else:
            by_layer, to_low = _by_layer(grad, len(up)), x.new_empty(len(x), len(down))
            _by_layer(to_low, len(up)).baddbmm_(by_layer, up, beta=0)
            to_up = by_layer.mT.bmm(low)
        if to_x is not None:
            to_x.addmm_(to_low, down)
        return to_x, None, None, to_low.T @ x, to_up


def _by_layer(matrix: Tensor, layers: int) -> Tensor:
    """A (layers, rows, columns) view of a matrix that has each layer's columns side by side."""
    width, (down, across) = matrix.shape[1] // layers, matrix.stride()
    return matrix.as_strided((layers, len(matrix), width), (width * across, down, across))
