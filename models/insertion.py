"""Generating a pasted subject's shadows and reflections (Magic Insert, section 3.4)."""

from typing import Any

import torch

from ..compositing.composite import Composite
from ..compositing.window import Window
from .errors import UnsupportedModelError
from .host import sampling
from .host.family import family_of


def insert(
    composite: Composite,
    model: Any,
    vae: Any,
    positive: Any,
    negative: Any,
    settings: sampling.Sampling,
    resolution: int,
) -> Composite:
    """Repaint the ground round the subject, and keep only the change in its light."""
    family = family_of(model, "Bootstrapped Insert")
    window = Window.around(composite, resolution or family.resolution)
    free = ((window.ground > 0) & (window.subject < 0.98)).float()
    latent = sampling.sample(model, positive, negative, sampling.encode(vae, window.picture), free, settings)
    output = sampling.decode(vae, latent)
    if not torch.isfinite(output).all():
        raise UnsupportedModelError(
            "The model or VAE gave NaN pixels. SDXL's own VAE does so in fp16: try --fp32-vae."
        )
    return window.relit(output)
