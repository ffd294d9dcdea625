"""Running a UNet on a reference latent, and letting a sampler's self-attention see what it did there."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from comfy import model_management
from comfy.ldm.modules import attention
from comfy.patcher_extension import WrappersMP
from torch import Tensor

from ...common.errors import UnsupportedModelError
from ...compositing.geometry import Extent
from .attention import Site, cross_attention
from .conditioning import network_conditions

KEY = "magic_insert_reference"
KEPT_LATENTS = 4  # SDXL's keys and values for both prompts take what the host allows for this many latents

# From a layer's queries, keys and values, to the function that stands in for the layer in the sampler.
Share = Callable[[Tensor, Tensor, Tensor], Callable[[Tensor, Tensor, Tensor, int], Tensor]]


def attend(q: Tensor, k: Tensor, v: Tensor, heads: int, bias: Tensor) -> Tensor:
    """`bias` has one value for each key. Only PyTorch's kernel takes that without expanding it."""
    return attention.attention_pytorch(q, k, v, heads, mask=bias[None])


class Network:
    """A MODEL's UNet with its LoRAs, but with no ControlNet or attention patch: those suit other pictures."""

    def __init__(self, model: Any, positive: Any, negative: Any, latent: Tensor) -> None:
        self.extent = Extent.of(latent)
        self._inner = model.model
        self._sides = [network_conditions(model, prompt, latent) for prompt in (positive, negative)]

    def load(self, model: Any) -> torch.device:
        wanted = self._inner.memory_required((1, 4, *self.extent[::-1]))
        model_management.load_models_gpu([model], memory_required=wanted)
        return model.load_device

    def denoised(self, noisy: Tensor, sigma: Tensor, side: int, **options: Any) -> Tensor:
        """The clean latent that it predicts with the positive prompt (`side` 0) or the negative (1)."""
        conditions = {name: value.to(noisy.device) for name, value in self._sides[side].items()}
        return self._inner.apply_model(noisy, sigma, transformer_options=options, **conditions)


@dataclass(eq=False)
class _Reference:
    network: Network
    latent_at: Callable[[float], Tensor]
    share: Share
    sites: Iterable[Site]

    def reserve(self, proceed: Any, model: Any, shape: Any, *rest: Any, **named: Any) -> Any:
        more = math.ceil(KEPT_LATENTS * self.network.extent.area / math.prod(shape[2:]))
        return proceed(model, (shape[0] + more, *shape[1:]), *rest, **named)

    def apply(self, proceed: Any, x: Tensor, sigma: Tensor, *inputs: Any, **named: Any) -> Tensor:
        """The reference has a pass of its own, so that it need not match the batch in size or count."""
        *conditions, options = inputs
        replaced = options.get("patches_replace", {})
        taken = replaced.get("attn1", {})  # as by Perturbed-Attention Guidance, which keeps its layer
        sites = [site for site in self.sites if site not in taken and site[:2] not in taken]
        sides = [min(side, 1) for side in options.get("cond_or_uncond", (0,))]
        latent = self.latent_at(float(sigma[0])).to(x)
        layers: dict[Site, dict[int, Any]] = defaultdict(dict)

        def record(side: int, site: Site, q: Tensor, k: Tensor, v: Tensor, layer: dict[str, Any]) -> Tensor:
            layers[site][side] = self.share(q, k, v)
            return attention.optimized_attention(
                q, k, v, layer["n_heads"], attn_precision=layer["attn_precision"]
            )

        def shared(site: Site, q: Tensor, k: Tensor, v: Tensor, layer: dict[str, Any]) -> Tensor:
            parts = zip(sides, *(each.chunk(len(sides)) for each in (q, k, v)), strict=True)
            return torch.cat([layers[site][side](*part, layer["n_heads"]) for side, *part in parts])

        for side in set(sides):
            recorders = {site: partial(record, side, site) for site in sites}
            self.network.denoised(latent, sigma[:1], side, patches_replace={"attn1": recorders})
        patches = replaced | {"attn1": taken | {site: partial(shared, site) for site in sites}}
        return proceed(x, sigma, *conditions, options | {"patches_replace": patches}, **named)


def check_no_reference(model: Any, node: str) -> None:
    if model.get_wrappers(WrappersMP.APPLY_MODEL, KEY):
        raise UnsupportedModelError(f"`model` has been through {node} already, and it can take one style.")


def with_reference_pass(
    model: Any, network: Network, latent_at: Callable[[float], Tensor], share: Share
) -> Any:
    """A clone of `model` that first runs `network` on the reference at each noise level, and shares it."""
    reference = _Reference(network, latent_at, share, list(cross_attention(model)))
    model = model.clone()
    model.add_wrapper_with_key(WrappersMP.PREPARE_SAMPLING, KEY, reference.reserve)
    model.add_wrapper_with_key(WrappersMP.APPLY_MODEL, KEY, reference.apply)
    return model
