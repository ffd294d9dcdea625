"""Patches that give a UNet's cross-attention layers precomputed keys and values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from comfy.ldm.modules import attention
from torch import Tensor

from ...common.errors import MismatchError

PYTORCH_ATTENTION = {
    "optimized_attention_override": lambda _, *args, **kwargs: attention.attention_pytorch(*args, **kwargs)
}


class Site(NamedTuple):
    """One cross-attention layer, by the key that ComfyUI patches it under."""

    stage: str
    block: int
    depth: int


def cross_attention(model: Any) -> dict[Site, tuple[int, int]]:
    """Each layer's (width, context width), in IP-Adapter's order: down, up, and the middle last."""
    return {site: (layer.to_k.out_features, layer.to_k.in_features) for site, layer in _layers(model).items()}


def _layers(model: Any) -> dict[Site, Any]:
    unet = model.model.diffusion_model
    stages = {"input": unet.input_blocks, "output": unet.output_blocks, "middle": [unet.middle_block or []]}
    return {
        Site(stage, number, depth): layer.attn2
        for stage, blocks in stages.items()
        for number, block in enumerate(blocks)
        for module in block
        for depth, layer in enumerate(getattr(module, "transformer_blocks", ()))
    }


def _attend(q: Tensor, k: Tensor, v: Tensor, options: dict[str, Any]) -> Tensor:
    precision = options.get("attn_precision")
    return attention.optimized_attention(
        q, k, v, options["n_heads"], attn_precision=precision, transformer_options=options
    )


@dataclass(eq=False)
class _Patch:
    """A layer can have only one attention patch, so this one wraps the patch that was there before."""

    previous: Callable[..., Tensor]

    def __post_init__(self) -> None:
        self._batches: dict[tuple[Any, ...], Tensor] = {}

    # The host calls these on the outer patch only, so they are passed on to the wrapped one.

    def to(self, target: torch.device | torch.dtype) -> "_Patch":
        self._batches.clear()
        if hasattr(self.previous, "to"):
            self.previous = self.previous.to(target)
        return self

    def models(self) -> list[Any]:
        return getattr(self.previous, "models", list)()

    def cleanup(self) -> None:
        self._batches.clear()
        getattr(self.previous, "cleanup", list)()


@dataclass(eq=False)
class _Context(_Patch):
    layer: Any
    tokens: Tensor

    def __call__(self, q: Tensor, k: Tensor, v: Tensor, options: dict[str, Any]) -> Tensor:
        if (layout := (q.device, q.dtype)) not in self._batches:
            # Projected now and not earlier, since only the loaded layer has its LoRAs applied.
            tokens = self.tokens.to(q)
            self._batches[layout] = torch.stack([self.layer.to_k(tokens), self.layer.to_v(tokens)])
        sides, outputs = options["cond_or_uncond"], []
        for side, query, *prompt in zip(sides, *(each.chunk(len(sides)) for each in (q, k, v)), strict=True):
            key, value = self._batches[layout].expand(-1, len(query), -1, -1) if side == 0 else prompt
            outputs.append(self.previous(query, key, value, options | {"cond_or_uncond": [side]}))
        return torch.cat(outputs)


@dataclass(eq=False)
class _ExtraAttention(_Patch):
    # Its axes are key or value, positive or negative, style, token and width. The values carry the strength.
    keys_values: Tensor
    sigmas: tuple[float, float] | None  # lowest and highest at which it acts

    def __call__(self, q: Tensor, k: Tensor, v: Tensor, options: dict[str, Any]) -> Tensor:
        key, value = self._batch(q, tuple(options.get("cond_or_uncond", (0,))))
        extra = _attend(q, key, value, options)
        if self.sigmas is not None:
            sigma = options["sigmas"][0]
            # Multiplied, since an `if` on a tensor would wait for the device.
            extra = extra * ((sigma >= self.sigmas[0]) & (sigma <= self.sigmas[1]))
        return self.previous(q, k, v, options) + extra

    def _batch(self, q: Tensor, order: tuple[int, ...]) -> Tensor:
        layout = (order, len(q), q.device, q.dtype)
        if layout not in self._batches:
            styles, latents = self.keys_values.shape[2], len(q) // len(order)
            if styles not in (1, latents):
                raise MismatchError(
                    f"Style Inject has {styles} style images, but the sampler has a batch of {latents}. "
                    "Give one style, or one for each latent."
                )
            chosen = self.keys_values[:, [min(side, 1) for side in order]].expand(-1, -1, latents, -1, -1)
            self._batches[layout] = chosen.flatten(1, 2).to(q).contiguous()
        return self._batches[layout]


def with_extra_attention(model: Any, keys_values: Mapping[Site, Tensor], start: float, end: float) -> Any:
    """A clone of `model` whose layers also attend to `keys_values`, between two fractions of sampling."""
    model = model.clone()
    schedule = model.get_model_object("model_sampling")
    sigmas = (
        None if (start, end) == (0, 1) else (schedule.percent_to_sigma(end), schedule.percent_to_sigma(start))
    )
    for site, tensor in keys_values.items():
        model.set_model_attn2_replace(_ExtraAttention(_current_patch(model, site), tensor, sigmas), *site)
    return model


def with_context(model: Any, tokens: Tensor) -> Any:
    """A clone of `model` that reads (1, count, width) `tokens` in place of the positive prompt."""
    model = model.clone()
    if model.load_device.type == "cpu":  # where the host's default is much slower than PyTorch's
        model.model_options["transformer_options"] |= PYTORCH_ATTENTION
    for site, layer in _layers(model).items():
        model.set_model_attn2_replace(_Context(_current_patch(model, site), layer, tokens), *site)
    return model


def _current_patch(model: Any, site: Site) -> Callable[..., Tensor]:
    taken = model.model_options["transformer_options"].get("patches_replace", {}).get("attn2", {})
    return taken.get(site) or taken.get(site[:2]) or _attend
