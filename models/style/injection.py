"""Style injection (Magic Insert, equation 3): an IP-Adapter in a few blocks of the UNet."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from ...common.errors import ModelFileError
from ...compositing.filters import resize
from ...compositing.geometry import Extent
from ..host.attention import Site, cross_attention, with_extra_attention
from ..host.family import Family, family_of
from ..host.memory import borrowed
from ..host.vision import encode_pictures, vision_widths
from .ip_adapter import Adapter

TILE = 224
MAX_TILES = 6
SQUEEZE = 0.1  # of a tile; a picture that is longer by only this much is squeezed, and gets no extra tile

# SDXL's style and layout blocks are InstantStyle's: up_blocks.0.attentions.1 and down_blocks.2.attentions.1.
_SD15_UP = {("output", 3), ("output", 4), ("output", 5)}
BLOCKS: dict[str, dict[Family, set[tuple[str, int]]] | None] = {
    "style": {Family.SDXL: {("output", 1)}, Family.SD15: _SD15_UP},
    "style and layout": {
        Family.SDXL: {("output", 1), ("input", 8)},
        Family.SD15: _SD15_UP | {("input", 7), ("input", 8)},
    },
    "first up block": {Family.SDXL: {("output", 0), ("output", 1), ("output", 2)}, Family.SD15: _SD15_UP},
    "all": None,
}
ENCODERS = {(1024, 768): "CLIP ViT-L", (1280, 1024): "CLIP ViT-H", (1664, 1280): "CLIP ViT-bigG"}


def inject_style(
    model: Any,
    clip_vision: Any,
    adapter: Adapter,
    styles: list[Tensor],
    strength: float,
    blocks: str,
    start: float,
    end: float,
) -> Any:
    """A clone of `model` that paints in the style of `styles`: one picture, or one for each latent."""
    family = family_of(model, "Style Inject", allow_inpainting=True)
    sites = cross_attention(model)
    _check_model(adapter, sites, family)
    _check_encoder(adapter, clip_vision)
    if strength == 0:
        return model
    chosen = BLOCKS[blocks]
    weights = {
        site: torch.cat(pair)
        for site, pair in zip(sites, adapter.layers, strict=True)
        if chosen is None or site[:2] in chosen[family]
    }
    tiles = torch.stack([square_tiles(style[:3]) for style in styles])
    features, blank = encode_pictures(clip_vision, tiles.flatten(0, 1), hidden=adapter.plus)

    layers = nn.ParameterList(nn.Parameter(weight, requires_grad=False) for weight in weights.values())
    projector = adapter.projector()
    with borrowed(nn.ModuleList([projector, layers]), model) as device:
        tokens = projector(torch.cat([features, blank]).to(device, torch.float32))
        # A style's tiles are one longer row of tokens, so that each query picks from the whole scene.
        tokens = torch.stack([tokens[:-1], tokens[-1:].expand_as(tokens[:-1])]).reshape(
            2, len(styles), -1, tokens.shape[-1]
        )
        projected = [(tokens @ weight.float().T).cpu().chunk(2, -1) for weight in layers]
    keys_values = {
        site: torch.stack([k, v * strength]) for site, (k, v) in zip(weights, projected, strict=True)
    }
    return with_extra_attention(model, keys_values, start, end)


def square_tiles(picture: Tensor) -> Tensor:
    """Squares that cover a picture, (count, 3, 224, 224). CLIP alone would see the middle one."""
    extent = Extent.of(picture)
    ratio = min(max(extent) / min(extent), MAX_TILES)  # a longer panorama is squeezed
    count = math.ceil(ratio - SQUEEZE)
    length = min(round(TILE * ratio), TILE * count)
    wide = extent.width >= extent.height
    picture = resize(picture, Extent(length, TILE) if wide else Extent(TILE, length), "bicubic").clamp(0, 1)
    starts = torch.linspace(0, length - TILE, count).round().long().tolist()
    return torch.stack([picture.narrow(2 if wide else 1, start, TILE) for start in starts])


def _check_model(adapter: Adapter, sites: dict[Site, tuple[int, int]], family: Family) -> None:
    if [tuple(key.shape) for key, _ in adapter.layers] != list(sites.values()):
        made_for = {768: "SD1.5", 2048: "SDXL"}.get(adapter.context_width, "another family")
        raise ModelFileError(
            f"{adapter.name} is an adapter for {made_for} with {len(adapter.layers)} layers. "
            f"This model needs one for {family.value} with {len(sites)}."
        )


def _check_encoder(adapter: Adapter, clip_vision: Any) -> None:
    widths, index = vision_widths(clip_vision), 0 if adapter.plus else 1
    if widths is None or widths[index] != adapter.vision_width:
        expected = next(
            (name for known, name in ENCODERS.items() if known[index] == adapter.vision_width), "another"
        )
        found = ENCODERS.get(widths or (0, 0), "a different encoder")
        raise ModelFileError(
            f"{adapter.name} needs the {expected} vision encoder, but `clip_vision` is {found}."
        )
