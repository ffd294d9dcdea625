"""Fine-tuning a denoiser alone, as Adapt Insert Model and MureStitch Finetune do."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from ..host.denoiser import Denoiser, Schedule, Segment
from ..host.devices import uploaded
from ..host.twin import leave_inference_mode
from .fine_tune import FineTune, change_key
from .loop import ParameterGroup, Trainer, Weights, by_name
from .lora import add_lora, stored_lora
from .run import Progress, train
from .store import RunFiles

WEIGHT_DECAY = 0.01  # AdamW's default
BYTES_PER_TRAINED_WEIGHT = 16  # in fp32: the weight, its gradient and Adam's two moments
Conditions = dict[str, Any]  # a network's inputs beside the latent and the timestep, by the host's names
ExampleAt = Callable[[int], tuple[Tensor, Conditions]]  # a step's clean latent and conditions


@dataclass(frozen=True)
class Hyperparameters:
    """What to train. With a `rank` of 0 it is every weight, and otherwise a LoRA on `targets`."""

    steps: int
    learning_rate: float
    rank: int
    targets: str
    seed: int


class DenoisingLoss(nn.Module):
    """The plain denoising loss, in the model's own parameterisation (Magic Insert, equation 4)."""

    def __init__(self, model: Any, config: Hyperparameters) -> None:
        super().__init__()
        self.config, self.schedule = config, Schedule(model)
        self.denoiser = Denoiser(model, weights_train=not config.rank)
        if not config.rank:
            self.start = {name: weight.detach() for name, weight in self.denoiser.host_weights().items()}

    def prepare(self, device: torch.device, seed: int) -> list[ParameterGroup]:
        leave_inference_mode(self)
        self.target_device = device
        if self.config.rank:
            self.trained: Weights = add_lora(
                self.denoiser, self.config.targets, self.config.rank, seed, device
            )
        else:
            self.trained = self.denoiser.host_weights()
            for weight in self.trained.values():  # copies, since the twin reads the host's own memory
                weight.data = weight.data.to(device, torch.float32, copy=True)
                weight.requires_grad_()
        return [ParameterGroup(self.trained, self.config.learning_rate, WEIGHT_DECAY)]

    def forward(self, latent: Tensor, conditions: Conditions, index: int, noise: Tensor) -> Tensor:
        return self.loss(*self.inputs(latent, conditions, index, noise))

    def inputs(self, latent: Tensor, conditions: Conditions, index: int, noise: Tensor) -> list[Any]:
        """All that a step takes from the host."""
        device, noised = self.target_device, self.schedule.noised(latent, noise, index)
        return [*uploaded(noised, device), self.denoiser.conditions_on(device, conditions)]

    def loss(self, noisy: Tensor, timestep: Tensor, target: Tensor, conditions: Conditions) -> Tensor:
        return (self.denoiser(noisy, timestep, **conditions) - target).square().mean()

    def saved_weights(self) -> dict[str, Tensor]:
        if self.config.rank:
            return stored_lora(self.trained)
        # The stock loader adds these differences. fp16 keeps a small difference, but would round it away
        # in the weight itself.
        return {
            change_key(name): (weight.detach().cpu() - self.start[name].cpu()).half()
            for name, weight in by_name(self.trained).items()
        }


def train_denoiser(
    network: DenoisingLoss,
    model: Any,
    segments: list[Segment],
    example_at: ExampleAt,
    files: RunFiles[FineTune],
    settings: dict[str, Any],
    progress: Progress,
) -> FineTune:
    """Train `network` on each step's example, and save the result. A cancelled run resumes later."""
    config = network.config

    def loss(step: int, generator: torch.Generator) -> Tensor:
        latent, conditions = example_at(step)
        index = network.schedule.draw(generator)
        return network(latent, conditions, index, torch.randn(latent.shape, generator=generator))

    def after_step(trainer: Trainer, done: int) -> None:
        progress(done, config.steps, trainer.losses)

    reserved = 0 if config.rank else BYTES_PER_TRAINED_WEIGHT * sum(w.numel() for w in network.parameters())
    run = train(network, model, segments, loss, config.steps, config.seed, files, after_step, reserved)
    with run as trainer:
        fine_tune = FineTune(network.saved_weights(), settings | {"steps": config.steps}, trainer.losses)
        return files.save(fine_tune)
