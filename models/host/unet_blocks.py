"""A UNet's transformers for training: the host's arithmetic in fewer operator calls.

A batch is one picture, so its tokens are a plain matrix, which no linear layer has to reshape.
"""

from collections.abc import Callable, Sequence
from typing import Any

from comfy.ldm.modules.attention import SpatialTransformer
from torch import Tensor, nn

from .heads import attend, split_heads

Join = Callable[[Sequence[Any]], nn.Module]  # makes one layer of several that read the same input


class SelfAttention(nn.Module):
    def __init__(self, host: Any, join: Join) -> None:
        super().__init__()
        self.qkv, self.out, self.heads = join([host.to_q, host.to_k, host.to_v]), host.to_out[0], host.heads

    def forward(self, x: Tensor) -> Tensor:
        return self.out(attend(*split_heads(self.qkv(x), 3, self.heads)))


class CrossAttention(nn.Module):
    def __init__(self, host: Any) -> None:
        super().__init__()
        self.query, self.out, self.heads = host.to_q, host.to_out[0], host.heads

    def forward(self, x: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return self.out(attend(self.query(x).view(1, len(x), self.heads, -1), key, value))


class Block(nn.Module):
    def __init__(self, host: Any, join: Join) -> None:
        super().__init__()
        self.norm1, self.attn1 = host.norm1, SelfAttention(host.attn1, join)
        self.norm2, self.attn2 = host.norm2, CrossAttention(host.attn2)
        self.norm3, self.ff = host.norm3, host.ff

    def forward(self, x: Tensor, key: Tensor, value: Tensor) -> Tensor:
        x = x + self.attn1(self.norm1(x))
        x = x + self.attn2(self.norm2(x), key, value)
        return x + self.ff(self.norm3(x))


class Transformer(SpatialTransformer):
    """One product gives every block's keys and values. The host's UNet knows it by its base class."""

    def __init__(self, host: Any, join: Join) -> None:
        nn.Module.__init__(self)
        self.norm, self.proj_in, self.proj_out = host.norm, host.proj_in, host.proj_out
        self.use_linear = host.use_linear
        readers = [block.attn2 for block in host.transformer_blocks]
        self.keys_values = join([layer for each in readers for layer in (each.to_k, each.to_v)])
        self.heads = readers[0].heads
        self.blocks = nn.ModuleList(Block(block, join) for block in host.transformer_blocks)

    def forward(self, x: Tensor, context: Tensor, _: Any = None) -> Tensor:
        prompt = split_heads(self.keys_values(context), 2 * len(self.blocks), self.heads)
        normed = self.norm(x)
        tokens = self.proj_in(_as_tokens(normed)) if self.use_linear else _as_tokens(self.proj_in(normed))
        for block, key, value in zip(self.blocks, prompt[::2], prompt[1::2], strict=True):
            tokens = block(tokens, key, value)
        if self.use_linear:
            return x + _as_picture(self.proj_out(tokens), x.shape)
        return x + self.proj_out(_as_picture(tokens, x.shape))


def replace_transformers(unet: Any, join: Join) -> None:
    for stage in (*unet.input_blocks, unet.middle_block or [], *unet.output_blocks):
        for index, layer in enumerate(stage):
            if isinstance(layer, SpatialTransformer):
                stage[index] = Transformer(layer, join)


def _as_tokens(picture: Tensor) -> Tensor:
    return picture.permute(0, 2, 3, 1).contiguous().flatten(0, 2)


def _as_picture(tokens: Tensor, shape: Sequence[int]) -> Tensor:
    return tokens.view(1, *shape[2:], -1).permute(0, 3, 1, 2)
