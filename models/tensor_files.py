"""Reading and writing files of tensors."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from ..compositing.files import atomic
from .errors import ModelFileError


def read(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Tensors, which are read only when used, and metadata. Nested keys are joined by dots."""
    try:
        if path.suffix.lower() in (".safetensors", ".sft", ".resume"):
            with safetensors.safe_open(path, "pt") as file:
                return {key: file.get_tensor(key) for key in file.keys()}, file.metadata() or {}  # noqa: SIM118
        return _flat(torch.load(path, "cpu", weights_only=True, mmap=True)), {}
    except (safetensors.SafetensorError, pickle.UnpicklingError, RuntimeError, OSError) as error:
        reason = str(error).partition("\n")[0][:120]
        raise ModelFileError(
            f"{path.name} is not a whole file of weights. "
            f"If its download was cut off, fetch it again. ({reason})"
        ) from error


def write(path: Path, tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> None:
    with atomic(path) as partial:
        # Through bytes, since `save_file` makes files that only their owner can read.
        stored = {key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}
        partial.write_bytes(safetensors.torch.save(stored, dict(metadata)))


def _flat(value: Any, key: str = "") -> dict[str, Tensor]:
    if isinstance(value, Mapping):
        return {k: v for name, item in value.items() for k, v in _flat(item, f"{key}.{name}").items()}
    return {key[1:]: value} if isinstance(value, Tensor) else {}
