"""The training loop. What is trained, and on what, comes in as parameters and a loss."""

import hashlib
import json
import logging
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ...common.errors import ModelFileError, TrainingError
from .. import tensor_files

CHECKPOINT_VERSION = "1"
CHECKPOINT_SECONDS = 60
SLOW_WRITE_SECONDS = 3  # a write this slow doubles the interval, which keeps writing under 5% of a run
READ_EVERY = 10  # steps between reads of the loss on a GPU, each of which waits for it

Loss = Callable[[int, torch.Generator], Tensor]
# By name. A stack of weights that trains as one tensor has a tuple, with a name for each.
Weights = Mapping[Any, Tensor]


def by_name(weights: Weights) -> dict[str, Tensor]:
    """Each weight on its own, as files hold them. They are views, with no gradients."""
    found: dict[str, Tensor] = {}
    for names, weight in weights.items():
        if isinstance(names, str):
            found[names] = weight.detach()
        else:
            found.update(zip(names, weight.detach(), strict=True))
    return found


@dataclass(frozen=True)
class ParameterGroup:
    parameters: Weights
    learning_rate: float
    weight_decay: float


def step_generator(seed: int, step: int) -> torch.Generator:
    # Hashed, because a CPU generator keeps only the low 32 bits of its seed.
    digest = hashlib.sha256(f"{seed}/{step}".encode()).digest()
    return torch.Generator().manual_seed(int.from_bytes(digest[:4], "big"))


class Trainer:
    """AdamW at a constant rate. Each step has its own seed, so a resumed run ends at the same weights."""

    def __init__(self, groups: Sequence[ParameterGroup], dtype: torch.dtype, checkpoint: Path) -> None:
        self._trained = {names: weight for group in groups for names, weight in group.parameters.items()}
        self.parameters = by_name(self._trained)
        self._device = next(iter(self.parameters.values())).device
        self._optimizer = torch.optim.AdamW(
            [
                {"params": list(g.parameters.values()), "lr": g.learning_rate, "weight_decay": g.weight_decay}
                for g in groups
            ],
            fused=self._device.type in ("cpu", "cuda"),
        )
        self._scaler = torch.amp.GradScaler(self._device.type, enabled=dtype == torch.float16)
        self.checkpoint = checkpoint
        self._unread: list[Tensor] = []
        self.losses: list[float] = []

    def run(self, loss: Loss, steps: int, seed: int) -> Generator[int, None, None]:
        """Train up to `steps`, yielding the count done after each. Closing it early saves a checkpoint."""
        self._resume(steps)
        due = time.monotonic() + CHECKPOINT_SECONDS
        try:
            for step in range(len(self.losses), steps):
                self._step(loss(step, step_generator(seed, step)))
                if self._device.type == "cpu" or (step + 1) % READ_EVERY == 0 or step + 1 == steps:
                    self.check()
                if (now := time.monotonic()) > due:
                    self.save(self.checkpoint)
                    due = now + CHECKPOINT_SECONDS * (1 + (time.monotonic() - now) / SLOW_WRITE_SECONDS)
                yield step + 1
        except GeneratorExit:
            self.save(self.checkpoint)
            raise

    def release(self) -> None:
        """Free the optimiser's memory, which a traceback would keep."""
        self._optimizer.zero_grad()
        self._optimizer.state.clear()

    def check(self, *, weights: bool = False) -> None:
        """Bring `losses` up to date, and fail if training has diverged."""
        values = torch.stack(self._unread).cpu() if self._unread else torch.empty(0)
        self._unread.clear()
        self.losses += values.tolist()
        sums = [weight.detach().sum() for weight in self._trained.values()] if weights else []
        if not values.isfinite().all() or (sums and not torch.stack(sums).isfinite().all()):
            raise TrainingError(
                f"Training gave NaN by step {len(self.losses)}. The checkpoint or one of its "
                "LoRAs may be damaged or may overflow in fp16; try starting ComfyUI with --bf16-unet."
            )

    def _step(self, loss: Tensor) -> None:
        self._scaler.scale(loss).backward()
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._optimizer.zero_grad()
        self._unread.append(loss.detach())

    def save(self, path: Path) -> None:
        self.check(weights=True)
        # The weights of a stack share one count of steps, and a file cannot hold a tensor twice.
        tensors = {key: value if value.ndim else value.clone() for key, value in self._state().items()}
        tensors["losses"] = torch.tensor(self.losses)
        metadata = {"version": CHECKPOINT_VERSION, "scaler": json.dumps(self._scaler.state_dict())}
        tensor_files.write(path, tensors, metadata)

    def _resume(self, steps: int) -> None:
        # A short trial must not cost a longer run its progress.
        while self.load(self.checkpoint, steps) > steps:
            self.checkpoint = self.checkpoint.with_stem(f"{self.checkpoint.stem}-{steps}")

    def load(self, path: Path, steps: int) -> int:
        """Take a checkpoint, if it is between here and `steps`. Returns its step count, or 0 for none."""
        if not path.exists():
            return 0
        try:
            tensors, metadata = tensor_files.read(path)
        except ModelFileError as error:
            logging.warning("Magic Insert: a checkpoint is passed over. %s", error)
            return 0
        done = len(tensors["losses"]) if metadata.get("version") == CHECKPOINT_VERSION else 0
        if done and len(self.losses) <= done <= steps:
            self._take(tensors, metadata)
        return done

    def _take(self, tensors: dict[str, Tensor], metadata: Mapping[str, str]) -> None:
        self.losses = tensors.pop("losses").tolist()
        if scaler := json.loads(metadata["scaler"]):  # empty if that run was not in fp16
            self._scaler.load_state_dict(scaler)
        for key, value in self._state().items():
            if key in tensors:  # 0.2.0 kept no moments for a weight with no gradient
                value.copy_(tensors[key])

    def _state(self) -> dict[str, Tensor]:
        """The weights and the optimiser's own tensors, under a checkpoint's keys."""
        found: dict[str, Tensor] = {}
        for names, weight in self._trained.items():
            if not (state := self._optimizer.state[weight]):
                state["step"] = torch.zeros((), device=self._device)
                state.update(exp_avg=torch.zeros_like(weight), exp_avg_sq=torch.zeros_like(weight))
            fields = {"weight": weight, **state}
            if isinstance(names, tuple):
                fields["step"] = state["step"].expand(len(names))
            for field, value in fields.items():
                found |= {f"{name}/{field}": part for name, part in by_name({names: value}).items()}
        return found
