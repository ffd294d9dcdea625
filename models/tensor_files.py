"""Reading and writing files of tensors."""

import pickle
import re
import struct
import zipfile
from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from ..common.errors import ModelFileError
from ..common.files import atomic

# The older format is a bare pickle, and what a damaged one raises depends on the byte at which it breaks.
UNREADABLE = (
    safetensors.SafetensorError,
    pickle.UnpicklingError,
    struct.error,
    RuntimeError,
    OSError,
    EOFError,
    LookupError,
    ValueError,
)


def read(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """Tensors, which are read only when used, and metadata. Nested keys are joined by dots."""
    try:
        if path.suffix.lower() in (".safetensors", ".sft", ".resume"):
            with safetensors.safe_open(path, "pt") as file:
                return {key: file.get_tensor(key) for key in file.keys()}, file.metadata() or {}  # noqa: SIM118
        # Only the zip format, which torch has written since 1.6, can be mapped.
        return _flat(torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))), {}
    except UNREADABLE as error:
        if found := re.search(r"Unsupported global: GLOBAL (\S+)", str(error)):
            raise ModelFileError(
                f"{path.name} holds a Python object ({found[1]}) beside its weights, and opening it could "
                "run code. Use a safetensors copy."
            ) from error
        reason = str(error).partition("\n")[0][:120]
        raise ModelFileError(
            f"{path.name} is not a whole file of weights. "
            f"If its download was cut off, fetch it again. ({reason})"
        ) from error


def write(path: Path, tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> None:
    with atomic(path) as partial:
        partial.touch()
        mode = partial.stat().st_mode  # `save_file` makes files that only their owner can read
        stored = {key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}
        try:
            safetensors.torch.save_file(stored, partial, dict(metadata))
        except safetensors.SafetensorError as error:
            raise OSError(f"{path} could not be written: {error}") from error
        partial.chmod(mode)


def renamed(weights: Mapping[str, Tensor], rules: Sequence[tuple[str, str]]) -> dict[str, Tensor]:
    """With each (pattern, replacement) applied in turn to every name."""
    return {
        reduce(lambda key, rule: re.sub(rule[0], rule[1], key), rules, name): each
        for name, each in weights.items()
    }


def _flat(value: Any, key: str = "") -> dict[str, Tensor]:
    if isinstance(value, Mapping):
        return {k: v for name, item in value.items() for k, v in _flat(item, f"{key}.{name}").items()}
    return {key[1:]: value} if isinstance(value, Tensor) else {}
