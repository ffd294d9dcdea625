"""IP-Adapter's networks from CLIP features to image tokens. Their layers have the released files' names."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

HEAD_WIDTH = 64
FEED_FORWARD_RATIO = 4


class LinearProjection(nn.Module):
    """The basic adapter's: from one embedding, (batch, vision width), to (batch, tokens, context width)."""

    def __init__(self, vision_width: int, context_width: int, tokens: int) -> None:
        super().__init__()
        self.proj, self.norm = nn.Linear(vision_width, tokens * context_width), nn.LayerNorm(context_width)
        self.tokens = tokens

    def forward(self, embedding: Tensor) -> Tensor:
        return self.norm(self.proj(embedding).unflatten(-1, (self.tokens, -1)))


class Resampler(nn.Module):
    """The Plus adapter's: learned queries read CLIP's patches, as in Flamingo (Alayrac et al., 2022)."""

    def __init__(
        self, vision_width: int, context_width: int, tokens: int, width: int, heads: int, depth: int
    ) -> None:
        super().__init__()
        self.latents = nn.Parameter(torch.empty(1, tokens, width))
        self.proj_in = nn.Linear(vision_width, width)
        self.layers = nn.ModuleList(
            nn.Sequential(_Attention(width, heads), _feed_forward(width)) for _ in range(depth)
        )
        self.proj_out, self.norm_out = nn.Linear(width, context_width), nn.LayerNorm(context_width)

    def forward(self, patches: Tensor) -> Tensor:
        patches, latents = self.proj_in(patches), self.latents.expand(len(patches), -1, -1)
        for layer in self.layers:
            attention, feed_forward = layer.children()
            latents = latents + attention(patches, latents)
            latents = latents + feed_forward(latents)
        return self.norm_out(self.proj_out(latents))


class _Attention(nn.Module):
    """The queries attend to the patches and to each other."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.to_q = nn.Linear(width, heads * HEAD_WIDTH, bias=False)
        self.to_kv = nn.Linear(width, 2 * heads * HEAD_WIDTH, bias=False)
        self.to_out = nn.Linear(heads * HEAD_WIDTH, width, bias=False)

    def forward(self, patches: Tensor, latents: Tensor) -> Tensor:
        latents = self.norm2(latents)
        keys, values = self.to_kv(torch.cat([self.norm1(patches), latents], 1)).chunk(2, -1)
        q, k, v = (
            x.unflatten(-1, (-1, HEAD_WIDTH)).transpose(1, 2) for x in (self.to_q(latents), keys, values)
        )
        return self.to_out(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))


def _feed_forward(width: int) -> nn.Module:
    inner = FEED_FORWARD_RATIO * width
    return nn.Sequential(
        nn.LayerNorm(width),
        nn.Linear(width, inner, bias=False),
        nn.GELU(),
        nn.Linear(inner, width, bias=False),
    )
