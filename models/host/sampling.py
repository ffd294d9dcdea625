"""The host's VAE and sampler, on (channels, height, width) pictures."""

from dataclasses import dataclass
from typing import Any

import comfy.model_base
import comfy.sample
import comfy.utils
import latent_preview
from torch import Tensor

from ...common.errors import UnsupportedModelError
from ...compositing.geometry import Extent
from .family import name_of

OWN_SCHEDULER = "auto"


@dataclass(frozen=True)
class Sampling:
    """KSampler's settings. Its `repr` is part of the keys of stored pairs."""

    seed: int
    steps: int
    cfg: float
    sampler_name: str
    scheduler: str
    denoise: float = 1.0


def check_vae(model: Any, vae: Any) -> None:
    wanted = model.get_model_object("latent_format").latent_channels
    if vae.latent_channels != wanted:
        raise UnsupportedModelError(
            f"`vae` makes latents of {vae.latent_channels} channels, but this {name_of(model)} model "
            f"takes {wanted}. Wire the model's own VAE."
        )


def encode(vae: Any, picture: Tensor) -> Tensor:
    return _finite(vae.encode(picture.permute(1, 2, 0)[None]).float().cpu())


def decode(vae: Any, latent: Tensor) -> Tensor:
    pixels = vae.decode(latent)  # a video VAE, as Qwen-Image's is, adds an axis of frames
    return _finite(pixels.reshape(pixels.shape[-3:]).permute(2, 0, 1).float().cpu())


def sample(
    model: Any, positive: Any, negative: Any, latent: Tensor, mask: Tensor | None, settings: Sampling
) -> Tensor:
    """Denoise `latent` where `mask` is 1. With no negative prompt there is no guidance."""
    steps, own = settings.steps, settings.scheduler == OWN_SCHEDULER
    sigmas = None
    if own and isinstance(model.model, comfy.model_base.Flux2):
        from comfy_extras.nodes_flux import get_schedule

        sigmas = get_schedule(int(steps / settings.denoise), Extent.of(latent).area)[-steps - 1 :]
    return comfy.sample.sample(
        model,
        comfy.sample.prepare_noise(latent, settings.seed),
        steps,
        settings.cfg if negative else 1.0,
        settings.sampler_name,
        "simple" if own else settings.scheduler,
        positive,
        negative or positive,
        latent,
        denoise=settings.denoise,
        noise_mask=mask,
        sigmas=sigmas,
        callback=latent_preview.prepare_callback(model, steps),
        disable_pbar=not comfy.utils.PROGRESS_BAR_ENABLED,
        seed=settings.seed,
    )


def with_graded_masks(model: Any) -> Any:
    """A clone that samples by Differential Diffusion (Levin and Fried, 2023)."""
    from comfy_extras.nodes_differential_diffusion import DifferentialDiffusion

    return DifferentialDiffusion.execute(model).args[0]


def _finite(values: Tensor) -> Tensor:
    if not values.isfinite().all():
        raise UnsupportedModelError(
            "The model or VAE gave NaN. SDXL's own VAE does so in fp16: try --fp32-vae."
        )
    return values
