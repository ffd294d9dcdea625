"""Encoded prompts on disk, so that a text encoder need not be loaded for one that it has read before."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from comfyui_version import __version__
from torch import Tensor

from ...common.errors import ModelFileError
from ...common.files import keep_newest, key_of
from .. import tensor_files
from . import folders

VERSION = 1
BUDGET = 500 * 10**6  # bytes of disk: about 30 of klein's prompts
KINDS = ("text_encoders", "checkpoints")


def file_for(loader: Mapping[str, Any], text: str) -> Path | None:
    """`loader` is the node that gives the CLIP, in the API's format.

    None unless its widgets and the files that they name decide the result.
    """
    values = loader["inputs"].values()
    named = (folders.find(kind, value) for value in values if isinstance(value, str) for kind in KINDS)
    files = [(status.st_size, status.st_mtime_ns) for path in named if path for status in [path.stat()]]
    if not files or any(isinstance(value, list) for value in values) or "embedding:" in text:
        return None
    parts = [VERSION, __version__, loader["class_type"], loader["inputs"], files, text]
    return folders.cache("prompts") / f"{key_of(json.dumps(parts, sort_keys=True))}.safetensors"


def load(path: Path | None) -> Any:
    """A CONDITIONING, or None."""
    if path is None or not path.exists():
        return None
    try:
        tensors, metadata = tensor_files.read(path)
    except ModelFileError:
        return None
    extras = {name: value.clone() for name, value in tensors.items()}  # Windows locks a mapped file
    return [[extras.pop("context"), extras | dict.fromkeys(json.loads(metadata["unset"]))]]


def save(path: Path | None, conditioning: Any) -> None:
    (context, extras), *others = conditioning
    if path is None or others or not all(isinstance(value, Tensor | None) for value in extras.values()):
        return
    tensors = {name: value.clone() for name, value in extras.items() if value is not None}
    try:
        unset = [name for name in extras if name not in tensors]
        tensor_files.write(path, tensors | {"context": context}, {"unset": json.dumps(unset)})
        keep_newest(path.parent, BUDGET)
    except OSError as error:
        logging.warning("Magic Insert: the prompt is not stored. %s", error)
