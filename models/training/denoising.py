"""A change to a model's weights, trained once and kept as a stock LoRA file."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ...common.errors import ModelFileError
from .. import tensor_files
from ..host.denoiser import Denoiser, Part, Schedule
from ..host.devices import moved
from ..host.twin import leave_inference_mode
from .loop import Group, Trainer
from .lora import add_lora, stored_lora
from .run import Progress, train
from .store import Shelf

VERSION = 1
Conditions = dict[str, Any]  # a network's inputs beside the latent and the timestep, by the host's names
Draw = Callable[[int], tuple[Tensor, Conditions]]  # a step's clean latent and conditions


@dataclass(frozen=True)
class Tuning:
    weights: dict[str, Tensor]
    settings: dict[str, Any]
    losses: list[float]

    def save(self, path: Path) -> None:
        record = json.dumps({"settings": self.settings, "losses": self.losses})
        metadata = {"magic_insert.tuning.version": str(VERSION), "magic_insert.tuning": record}
        tensor_files.write(path, self.weights, metadata)

    @staticmethod
    def find(shelf: Shelf, name: str, key: str, steps: int) -> Tuning | None:
        """What the training `key` gave after `steps`. It is saved under `name` too."""
        found = shelf.find(name, key, steps, Tuning.load)
        if found and found.renamed:
            found.content.save(shelf.root / shelf.relative(name, key, steps))
        return found.content if found else None

    @staticmethod
    def load(path: Path) -> Tuning:
        tensors, metadata = tensor_files.read(path)
        if metadata.get("magic_insert.tuning.version") != str(VERSION):
            raise ModelFileError(f"{path.name} was not saved by this version of Magic Insert.")
        weights = {key: tensor.clone() for key, tensor in tensors.items()}  # Windows locks a mapped file
        return Tuning(weights, **json.loads(metadata["magic_insert.tuning"]))


@dataclass(frozen=True)
class Plan:
    """What to train. With a `rank` of 0 it is every weight, and otherwise a LoRA on `targets`."""

    steps: int
    learning_rate: float
    rank: int
    targets: str
    seed: int


class TuningLoss(nn.Module):
    """The plain denoising loss, in the model's own parameterisation (Magic Insert, equation 4)."""

    def __init__(self, model: Any, plan: Plan) -> None:
        super().__init__()
        self.plan, self.denoiser, self.schedule = plan, Denoiser(model), Schedule(model)

    def prepare(self, device: torch.device, seed: int) -> list[Group]:
        leave_inference_mode(self)
        self.target_device, unet = device, self.denoiser.unet
        if self.plan.rank:
            self.trained = add_lora(unet, self.plan.targets, self.plan.rank, seed, device)
        else:
            self.start = {name: weight.detach().cpu() for name, weight in unet.named_parameters()}
            for weight in unet.parameters():  # copies, since the twin reads the host's own memory
                weight.data = weight.data.to(device, torch.float32, copy=True)
            self.trained = dict(unet.requires_grad_().named_parameters())
        return [Group(self.trained, self.plan.learning_rate, 0.01)]

    def forward(self, latent: Tensor, conditions: Conditions, index: int, noise: Tensor) -> Tensor:
        noisy, timestep, target = (
            moved(tensor, self.target_device) for tensor in self.schedule.noised(latent, noise, index)
        )
        return (self.denoiser(noisy, timestep, **conditions) - target).square().mean()

    def stored(self) -> dict[str, Tensor]:
        if self.plan.rank:
            return stored_lora(self.trained)
        # Differences, which the stock loader adds. fp16 holds them, where it would round the weights.
        suffixes = {"weight": "diff", "bias": "diff_b"}
        return {
            f"diffusion_model.{layer}.{suffixes[part]}": (weight.detach().cpu() - self.start[name]).half()
            for name, weight in self.trained.items()
            for layer, _, part in [name.rpartition(".")]
        }


def tune(
    network: TuningLoss,
    model: Any,
    parts: list[Part],
    draw: Draw,
    shelf: Shelf,
    name: str,
    key: str,
    settings: dict[str, Any],
    progress: Progress,
) -> Tuning:
    """Train `network` on what `draw` gives, and put the result on `shelf`. A cancelled run resumes later."""
    plan = network.plan

    def loss(step: int, generator: torch.Generator) -> Tensor:
        latent, conditions = draw(step)
        index = network.schedule.draw(generator)
        return network(latent, conditions, index, torch.randn(latent.shape, generator=generator))

    def after_step(trainer: Trainer, done: int) -> None:
        progress(done, plan.steps, trainer.losses)

    # fp32 weights, their gradients and Adam's two moments
    reserved = 0 if plan.rank else 16 * sum(weight.numel() for weight in network.parameters())
    run = train(
        network, model, parts, loss, plan.steps, plan.seed, shelf.checkpoint(key), after_step, reserved
    )
    with run as trainer:
        tuning = Tuning(network.stored(), settings | {"steps": plan.steps}, trainer.losses)
        tuning.save(shelf.root / shelf.relative(name, key, plan.steps))
    return tuning
