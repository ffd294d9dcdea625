"""The host's VAE and sampler, on (channels, height, width) pictures."""

from dataclasses import dataclass
from typing import Any

import nodes
from torch import Tensor


@dataclass(frozen=True)
class Sampling:
    seed: int
    steps: int
    cfg: float
    sampler_name: str
    scheduler: str
    denoise: float


def encode(vae: Any, picture: Tensor) -> Tensor:
    return vae.encode(picture.permute(1, 2, 0)[None])


def decode(vae: Any, latent: Tensor) -> Tensor:
    return vae.decode(latent)[0].permute(2, 0, 1).float().cpu()


def sample(
    model: Any, positive: Any, negative: Any, latent: Tensor, mask: Tensor, settings: Sampling
) -> Tensor:
    """Denoise `latent` where `mask` is 1. With no negative prompt there is no guidance."""
    cfg = settings.cfg if negative else 1.0
    arguments = (settings.seed, settings.steps, cfg, settings.sampler_name, settings.scheduler)
    start = {"samples": latent, "noise_mask": mask}
    return nodes.common_ksampler(model, *arguments, positive, negative or positive, start, settings.denoise)[
        0
    ]["samples"]
