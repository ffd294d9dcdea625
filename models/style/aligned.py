"""StyleAligned (Hertz et al., 2023): every self-attention layer also attends to an inverted picture."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...compositing.filters import resize
from ...compositing.geometry import Extent
from ..host import progress, sampling
from ..host.conditioning import check_text
from ..host.family import family_of, native_resolution
from ..host.reference import Network, attend, check_no_reference, with_reference_pass

NOISIEST = 0.88  # of the schedule. The authors leave out the five noisiest of their 50 latents.
EPSILON = 1e-5  # keeps AdaIN finite on a flat channel


def align_style(
    model: Any,
    vae: Any,
    style: Tensor,
    positive: Any,
    negative: Any,
    strength: float,
    steps: int,
    cfg: float,
    resolution: int,
) -> Any:
    """A clone of `model` that paints in the style of one picture, which `positive` describes."""
    family_of(model, "StyleAligned")
    check_no_reference(model, "StyleAligned")
    sampling.check_vae(model, vae)
    check_text(model, positive=positive, negative=negative)
    extent = Extent.of(style).at_resolution(resolution or native_resolution(model), 64)
    latent = sampling.encode(vae, resize(style[:3], extent, "bicubic").clamp(0, 1))
    latent = model.get_model_object("latent_format").process_in(latent)
    network = Network(model, positive, negative, latent)
    table = model.get_model_object("model_sampling").sigmas.cpu()
    levels = (torch.arange(int(steps * NOISIEST) + 1) * len(table) // steps).unique()
    inversion = invert(network, latent.to(network.load(model)), table[levels], cfg)
    return with_reference_pass(model, network, inversion.at, partial(SharedAttention, strength=strength))


@dataclass(frozen=True, eq=False)
class Inversion:
    """A picture's latents at rising noise levels, scaled to unit variance as DDIM has them."""

    sigmas: Tensor
    latents: list[Tensor]

    def at(self, sigma: float) -> Tensor:
        """The latent for any level, at the scale that the host's samplers use. It is held past the ends."""
        place = np.interp(math.log(max(sigma, EPSILON)), self.sigmas.log(), range(len(self.sigmas)))
        below, above = self.latents[math.floor(place)], self.latents[math.ceil(place)]
        return below.lerp(above, float(place % 1)) * math.hypot(1, sigma)


def invert(network: Network, latent: Tensor, sigmas: Tensor, cfg: float) -> Inversion:
    """DDIM inversion. Each step asks for the noise at the level that it is going to."""
    latents, levels = [latent.cpu()], sigmas.tolist()
    for step in range(1, len(levels)):
        progress.show(step, len(levels) - 1)
        last, sigma = levels[step - 1 : step + 1]
        noisy, level = latent * math.hypot(1, sigma), latent.new_tensor([sigma])
        clean = network.denoised(noisy, level, 0)
        if cfg != 1:
            clean = network.denoised(noisy, level, 1).lerp(clean, cfg)
        noise = (noisy - clean) / sigma
        latent = (latent * math.hypot(1, last) + (sigma - last) * noise) / math.hypot(1, sigma)
        latents.append(latent.cpu())
    return Inversion(sigmas, latents)


class SharedAttention:
    """One layer's attention to itself and the reference, with AdaIN on its queries and keys."""

    def __init__(self, q: Tensor, k: Tensor, v: Tensor, strength: float) -> None:
        self._query_moments, self._key_moments = _moments(q), _moments(k)
        self._keys, self._values, self._shift = k, v, math.log(strength)

    def __call__(self, q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
        keys = torch.cat([_adain(k, *self._key_moments), self._keys.expand(len(k), -1, -1)], 1)
        values = torch.cat([v, self._values.expand(len(v), -1, -1)], 1)
        bias = keys.new_zeros(keys.shape[1])
        bias[k.shape[1] :] = self._shift
        return attend(_adain(q, *self._query_moments), keys, values, heads, bias)


def _moments(tokens: Tensor) -> tuple[Tensor, Tensor]:
    """Each channel's mean and deviation, in fp32 since fp16 squares overflow."""
    variance, mean = torch.var_mean(tokens.float(), 1, correction=int(tokens.shape[1] > 1), keepdim=True)
    return mean, (variance + EPSILON).sqrt()


def _adain(tokens: Tensor, mean: Tensor, deviation: Tensor) -> Tensor:
    own_mean, own_deviation = _moments(tokens)
    return torch.addcmul(mean, tokens - own_mean, deviation / own_deviation).to(tokens.dtype)
