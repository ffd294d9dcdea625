"""Attention in training, over one sequence."""

from typing import Any

from comfy import ops
from torch import Tensor


def split_heads(joined: Tensor, parts: int, heads: int) -> tuple[Tensor, ...]:
    """The (1, tokens, heads, width) queries, keys or values that stand side by side in a matrix."""
    return joined.view(1, len(joined), parts, heads, -1).unbind(2)


def attend(query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
    """A matrix with a row for each query. It is PyTorch's kernel, since Sage has no backward pass."""
    by_head = [each.transpose(1, 2) for each in (query, key, value)]
    return ops.scaled_dot_product_attention(*by_head, **options).transpose(1, 2).reshape(query.shape[1], -1)
