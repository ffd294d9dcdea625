"""The joint loss of a subject's LoRA and tokens (Magic Insert, equation 2)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...compositing.filters import dilate
from ..host import sampling
from ..host.denoiser import Denoiser, Schedule, size_conditioning, to_model_space
from ..host.devices import uploaded
from ..host.family import Family
from ..host.text import PromptEncoder
from ..host.twin import leave_inference_mode
from ..training.loop import ParameterGroup
from ..training.lora import add_lora
from .photos import Photo
from .recipes import SubjectRecipe


@dataclass(frozen=True)
class Example:
    latent: Tensor
    weight: Tensor  # of each latent pixel in the loss; its mean is 1
    size: Tensor | None  # SDXL's size conditioning


def make_example(photo: Photo, model: Any, vae: Any, resolution: int, recipe: SubjectRecipe) -> Example:
    frame, box = photo.framing(resolution, subject_only=recipe.subject_only)
    picture, alpha = photo.cropped(frame, box)
    latent = to_model_space(model, sampling.encode(vae, picture))
    weight = torch.ones(1, *latent.shape[2:])
    if recipe.subject_only:
        # One latent pixel more than the subject, so that its outline is learned too.
        weight = dilate(F.adaptive_max_pool2d(alpha, latent.shape[2:]), 1)
    return Example(latent, weight / weight.mean(), size_conditioning(model, frame, box))


class SubjectLoss(nn.Module):
    """Build it, have the model manager load it, then call `prepare` outside inference mode."""

    def __init__(self, model: Any, clip: Any, family: Family, noun: str, recipe: SubjectRecipe) -> None:
        super().__init__()
        self.recipe = recipe
        self.denoiser = Denoiser(model)
        self.schedule = Schedule(model)
        self.encoders: Any = nn.ModuleDict(
            {key: PromptEncoder(clip, key, noun, self.denoiser.dtype) for key in family.text_encoders}
        )

    def prepare(self, device: torch.device, seed: int) -> list[ParameterGroup]:
        """Add the LoRA and the tokens, and return them for the optimiser."""
        recipe = self.recipe
        leave_inference_mode(self)
        self.lora = add_lora(self.denoiser, recipe.targets, recipe.rank, seed, device)
        self.tokens = {key: encoder.prepare(device) for key, encoder in self.encoders.items()}
        if recipe.up_blocks_only:
            self.denoiser.stop_gradients_at_middle()
        return [
            ParameterGroup(self.lora, recipe.learning_rate, recipe.weight_decay),
            ParameterGroup(self.tokens, recipe.token_learning_rate, recipe.token_weight_decay),
        ]

    def forward(self, example: Example, index: int, noise: Tensor) -> Tensor:
        """The loss at noise level `index`, in the model's own parameterisation."""
        return self.loss(*self.inputs(example, index, noise))

    def inputs(self, example: Example, index: int, noise: Tensor) -> list[Any]:
        """All that a step takes from the host."""
        device, noised = self.tokens["l"].device, self.schedule.noised(example.latent, noise, index)
        return [
            *uploaded([*noised, example.weight], device),
            uploaded(example.size, device, self.denoiser.dtype),
        ]

    def loss(
        self, noisy: Tensor, timestep: Tensor, target: Tensor, weight: Tensor, size: Tensor | None
    ) -> Tensor:
        encoded = [encoder(self.tokens[key]) for key, encoder in self.encoders.items()]
        context, pooled = torch.cat([hidden for hidden, _ in encoded], -1), encoded[-1][1]
        vector = None if size is None else torch.cat([pooled, size], 1)
        return ((self.denoiser(noisy, timestep, context, y=vector) - target).square() * weight).mean()
