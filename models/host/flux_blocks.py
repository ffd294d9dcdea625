"""FLUX's blocks for training: the host's arithmetic in fewer operator calls, with no input changed in place.

They take the host's arguments. Inside, a batch is one picture and its tokens are a plain matrix.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from . import frozen
from .devices import like
from .heads import attend

NORM_EPSILON = 1e-6
OUTPUT_TOKENS = "magic_insert_output_tokens"  # the option that says which tokens the loss reads
ALL = slice(None)

Rotation = tuple[Tensor, Tensor]  # cosines and signed sines, (tokens, 1, 1, pairs, 2)
Spans = Sequence[tuple[int, int, int]] | None  # first token, end, and which row of a modulation they take


class DoubleBlock(nn.Module):
    def __init__(self, host: Any) -> None:
        super().__init__()
        self.streams: Any = nn.ModuleList(_Stream(host, name) for name in ("txt", "img"))

    def forward(
        self,
        img: Tensor,
        txt: Tensor,
        vec: Any,
        pe: Rotation,
        attn_mask: Tensor | None = None,
        modulation_dims_img: Spans = None,
        **_: Any,
    ) -> tuple[Tensor, Tensor]:
        text, picture = self.streams
        # FLUX.2's blocks share one modulation, which comes in place of the timestep's vector.
        of_img, of_txt = vec if text.modulation is None else (picture.modulation(vec), text.modulation(vec))
        txt, img = txt.squeeze(0), img.squeeze(0)
        of_txt = [_Modulation(each, None) for each in of_txt]
        of_img = [_Modulation(each, modulation_dims_img) for each in of_img]
        both = zip(text.before(txt, of_txt[0]), picture.before(img, of_img[0]), strict=True)
        queries_keys, values = (torch.cat(pair) for pair in both)
        to_txt, to_img = _attend(queries_keys, values, pe, attn_mask).split([len(txt), len(img)])
        return picture.after(img, to_img, *of_img)[None], _finite(text.after(txt, to_txt, *of_txt))[None]


class SingleBlock(nn.Module):
    def __init__(self, host: Any) -> None:
        super().__init__()
        self.modulation, self.linear1, self.linear2 = host.modulation, host.linear1, host.linear2
        self.norm, self.activation = _QueryKeyNorm(host.norm), host.mlp_act
        self.width, self.gate_last = host.hidden_size, getattr(host, "yak_mlp", False)

    def forward(
        self,
        x: Tensor,
        vec: Any,
        pe: Rotation,
        transformer_options: dict[str, Any],
        attn_mask: Tensor | None = None,
        modulation_dims: Spans = None,
        **_: Any,
    ) -> Tensor:
        modulation = _Modulation(vec if self.modulation is None else self.modulation(vec)[0], modulation_dims)
        return self.through(x.squeeze(0), modulation, pe, attn_mask, transformer_options[OUTPUT_TOKENS])[None]

    def through(self, x: Tensor, modulation: "_Modulation", pe: Rotation, mask: Any, _: slice) -> Tensor:
        joined = self.linear1(modulation.normed(x))
        queries_keys, values, mlp = joined.split(
            [2 * self.width, self.width, joined.shape[1] - 3 * self.width], 1
        )
        return self.finish(x, _attend(self.norm(queries_keys), values, pe, mask), mlp, modulation.gate)

    def finish(self, x: Tensor, attended: Tensor, mlp: Tensor, gate: Tensor) -> Tensor:
        if self.gate_last:
            value, mlp = mlp.chunk(2, 1)
        mlp = self.activation(mlp) * value if self.gate_last else self.activation(mlp)
        return _finite(torch.addcmul(x, gate, self.linear2(torch.cat([attended, mlp], 1))))


class LastBlock(SingleBlock):
    """Nothing reads its output for the text or the references, so those give only keys and values."""

    def through(self, x: Tensor, modulation: "_Modulation", pe: Rotation, mask: Any, read: slice) -> Tensor:
        normed, width = modulation.normed(x), self.width
        keys, values = self.linear1(normed, slice(width, 3 * width)).chunk(2, 1)
        queries, mlp = (self.linear1(normed[read], part) for part in (slice(width), slice(3 * width, None)))
        queries = _Rotate.apply(self.norm(queries, slice(0, 1)), pe[0][read], pe[1][read]).transpose(0, 1)
        keys = _Rotate.apply(self.norm(keys, slice(1, 2)), *pe).transpose(0, 1)
        mask = None if mask is None else mask[..., read, :]
        attended = attend(queries, keys, values.view(keys.shape), attn_mask=mask)
        gate = modulation.gate.expand_as(x)[read]
        return torch.cat([x[: read.start], self.finish(x[read], attended, mlp, gate)])


def replace_blocks(flux: Any) -> None:
    flux.pe_embedder.register_forward_hook(_as_rotation)
    flux.double_blocks = nn.ModuleList(DoubleBlock(block) for block in flux.double_blocks)
    singles = list(flux.single_blocks)
    flux.single_blocks = nn.ModuleList([*map(SingleBlock, singles[:-1]), *map(LastBlock, singles[-1:])])


class _Stream(nn.Module):
    """The text's or the picture's half of a double block."""

    def __init__(self, host: Any, name: str) -> None:
        super().__init__()
        attention = getattr(host, f"{name}_attn")
        self.qkv, self.norm, self.proj = attention.qkv, _QueryKeyNorm(attention.norm), attention.proj
        self.mlp, self.modulation = getattr(host, f"{name}_mlp"), getattr(host, f"{name}_mod", None)

    def before(self, x: Tensor, modulation: "_Modulation") -> tuple[Tensor, Tensor]:
        queries_keys, values = self.qkv(modulation.normed(x)).split(2 * x.shape[1], 1)
        return self.norm(queries_keys), values

    def after(self, x: Tensor, attended: Tensor, first: "_Modulation", second: "_Modulation") -> Tensor:
        x = torch.addcmul(x, first.gate, self.proj(attended))
        return torch.addcmul(x, second.gate, self.mlp(second.normed(x)))


class _Modulation:
    """Vectors, or a row for each token where references are modulated as if they had no noise."""

    def __init__(self, host: Any, spans: Spans) -> None:
        def rows(values: Tensor) -> Tensor:
            if spans is None:
                return values.view(-1)
            return torch.cat([values[0, row].expand(end - first, -1) for first, end, row in sorted(spans)])

        self.scale, self.shift, self.gate = rows(1 + host.scale), rows(host.shift), rows(host.gate)

    def normed(self, x: Tensor) -> Tensor:
        if self.scale.ndim == 1:
            return F.layer_norm(x, x.shape[1:], self.scale, self.shift, NORM_EPSILON)
        return torch.addcmul(self.shift, F.layer_norm(x, x.shape[1:], eps=NORM_EPSILON), self.scale)


class _QueryKeyNorm(frozen.Frozen):
    bias = None  # the model manager asks every layer for one

    def __init__(self, host: Any) -> None:
        super().__init__()
        scales = [scale for norm in (host.query_norm, host.key_norm) for scale in norm.parameters()]
        self.weight = nn.Parameter(torch.stack(scales)[:, None], requires_grad=False)
        self.eps = getattr(host.query_norm, "eps", NORM_EPSILON)

    def forward(self, x: Tensor, which: slice = ALL) -> Tensor:
        """From a matrix to (tokens, query or key, heads, width)."""
        weight = like(self.weight[which], x)
        parts, _, width = weight.shape
        return F.rms_norm(x.view(len(x), parts, -1, width), [width], eps=self.eps) * weight


class _Rotate(torch.autograd.Function):
    """Rotary positions. The gradient is the opposite rotation, in half of autograd's operator calls."""

    @staticmethod
    def forward(context: Any, x: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
        context.rotation = cosines, sines
        return _rotated(x, cosines, sines, 1)

    @staticmethod
    def backward(context: Any, *grads: Tensor) -> tuple[Tensor, None, None]:
        cosines, sines = context.rotation
        return _rotated(grads[0], cosines, sines, -1), None, None


def _rotated(x: Tensor, cosines: Tensor, sines: Tensor, direction: int) -> Tensor:
    pairs = x.unflatten(-1, (-1, 2))
    return torch.addcmul(pairs * cosines, pairs.flip(-1), sines, value=direction).flatten(-2).to(x.dtype)


def _as_rotation(_: nn.Module, __: Any, matrices: Tensor) -> Rotation:
    matrices = matrices[0, 0, :, None, None]
    return matrices.diagonal(0, -2, -1).contiguous(), matrices.flip(-1).diagonal(0, -2, -1).contiguous()


def _attend(queries_keys: Tensor, values: Tensor, pe: Rotation, mask: Tensor | None) -> Tensor:
    queries, keys = _Rotate.apply(queries_keys, *pe)[None].unbind(2)
    return attend(queries, keys, values.view(keys.shape), attn_mask=mask)


def _finite(x: Tensor) -> Tensor:
    """FLUX overflows in fp16, and the host clips it at the same places."""
    return x.nan_to_num() if x.dtype == torch.float16 else x
