"""A trained change to a model's weights, and its file: a stock LoRA with its history in the metadata."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from ...common.errors import ModelFileError
from .. import tensor_files

VERSION = 1


def change_key(weight: str) -> str:
    """The name under which the stock loader looks for a change to one of a network's own weights."""
    layer, _, part = weight.rpartition(".")
    return f"diffusion_model.{layer}.{'diff_b' if part == 'bias' else 'diff'}"


@dataclass(frozen=True)
class FineTune:
    weights: dict[str, Tensor]
    settings: dict[str, Any]
    losses: list[float]
    file: str = ""

    @property
    def embedding(self) -> dict[str, Tensor]:
        return {}

    def learned(self, start: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {
            name: self.weights[name] if name in self.weights else value.cpu() + self.weights[change_key(name)]
            for name, value in start.items()
        }

    def named(self, name: str) -> FineTune:
        return self  # only its file has a name

    def save(self, path: Path) -> None:
        record = json.dumps({"settings": self.settings, "losses": self.losses})
        metadata = {"magic_insert.tuning.version": str(VERSION), "magic_insert.tuning": record}
        tensor_files.write(path, self.weights, metadata)

    @staticmethod
    def load(path: Path, *, mapped: bool = False) -> FineTune:
        """`mapped` is quick, but Windows locks the file for as long as the weights are kept."""
        tensors, metadata = tensor_files.read(path)
        if metadata.get("magic_insert.tuning.version") != str(VERSION):
            raise ModelFileError(f"{path.name} was not saved by this version of Magic Insert.")
        weights = tensors if mapped else {key: tensor.clone() for key, tensor in tensors.items()}
        return FineTune(weights, **json.loads(metadata["magic_insert.tuning"]))
