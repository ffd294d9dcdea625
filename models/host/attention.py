"""Adding a second set of keys and values to a UNet's cross-attention layers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from comfy.ldm.modules import attention
from torch import Tensor

from ...compositing.errors import MismatchError


class Site(NamedTuple):
    """One cross-attention layer, by the key that ComfyUI patches it under."""

    stage: str
    block: int
    depth: int


def cross_attention(model: Any) -> dict[Site, tuple[int, int]]:
    """Each layer's (width, context width), in IP-Adapter's order: down, up, and the middle last."""
    unet = model.model.diffusion_model
    stages = {"input": unet.input_blocks, "output": unet.output_blocks, "middle": [unet.middle_block or []]}
    return {
        Site(stage, number, depth): (layer.attn2.to_k.out_features, layer.attn2.to_k.in_features)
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
class _ExtraAttention:
    previous: Callable[..., Tensor]
    keys_values: (
        Tensor  # (key or value, positive or negative, style, token, width); strength is in the values
    )
    sigmas: tuple[float, float] | None  # lowest and highest at which it acts

    def __post_init__(self) -> None:
        self._batches: dict[tuple[Any, ...], Tensor] = {}

    def __call__(self, q: Tensor, k: Tensor, v: Tensor, options: dict[str, Any]) -> Tensor:
        key, value = self._batch(q, tuple(options.get("cond_or_uncond", (0,))))
        extra = _attend(q, key, value, options)
        if self.sigmas is not None:
            sigma = options["sigmas"][0]
            extra = extra * ((sigma >= self.sigmas[0]) & (sigma <= self.sigmas[1]))  # no wait on the device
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

    # The host calls these on whatever holds the slot, so the patch underneath must hear them too.

    def to(self, target: torch.device | torch.dtype) -> "_ExtraAttention":
        self._batches.clear()
        if hasattr(self.previous, "to"):
            self.previous = self.previous.to(target)
        return self

    def models(self) -> list[Any]:
        return getattr(self.previous, "models", list)()

    def cleanup(self) -> None:
        self._batches.clear()
        getattr(self.previous, "cleanup", list)()


def with_extra_attention(model: Any, keys_values: Mapping[Site, Tensor], start: float, end: float) -> Any:
    """A clone of `model` whose layers also attend to `keys_values`, between two fractions of sampling."""
    model = model.clone()
    schedule = model.get_model_object("model_sampling")
    sigmas = (
        None if (start, end) == (0, 1) else (schedule.percent_to_sigma(end), schedule.percent_to_sigma(start))
    )
    taken = dict(model.model_options["transformer_options"].get("patches_replace", {}).get("attn2", {}))
    for site, tensor in keys_values.items():
        previous = taken.get(site) or taken.get(site[:2]) or _attend
        model.set_model_attn2_replace(_ExtraAttention(previous, tensor, sigmas), *site)
    return model
