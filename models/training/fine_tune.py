"""A trained change to a model's weights, and its file: a stock LoRA with its history in the metadata."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from ...common.errors import ModelFileError
from .. import tensor_files

VERSION = 1


@dataclass(frozen=True)
class FineTune:
    weights: dict[str, Tensor]
    settings: dict[str, Any]
    losses: list[float]

    @property
    def steps(self) -> int:
        return len(self.losses)

    @property
    def embedding(self) -> dict[str, Tensor]:
        return {}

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
