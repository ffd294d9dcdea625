"""A trained subject, and its file: a stock LoRA whose metadata holds the tokens."""

from __future__ import annotations

import base64
import io
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import safetensors.torch
from PIL import Image
from torch import Tensor

from ...common.errors import ModelFileError
from ...common.files import safe_stem
from .. import tensor_files
from ..host.family import family_of
from ..host.text import Tokens, check_clip, with_tokens
from ..host.weights import with_lora
from ..training.store import Store

VERSION = 1


@dataclass(frozen=True)
class Record:
    """What a subject is, and how it was made."""

    name: str
    noun: str
    family: str
    base_model: str  # a fingerprint of the weights
    recipe: str
    settings: dict[str, Any]
    losses: list[float]


@dataclass(frozen=True)
class Subject:
    record: Record
    lora: dict[str, Tensor]
    tokens: Tokens
    thumbnail: str  # a data URL
    file: str = ""

    @property
    def losses(self) -> list[float]:
        return self.record.losses

    @property
    def embedding(self) -> dict[str, Tensor]:
        """The tokens as a stock textual-inversion embedding."""
        return {f"clip_{key}": vectors for key, vectors in self.tokens.items()}

    @property
    def usage(self) -> str:
        return f"Write <{safe_stem(self.record.name, 'subject')}> or <subject> in a prompt."

    def learned(self, start: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {**self.lora, **self.tokens}

    def named(self, name: str) -> Subject:
        return replace(self, record=replace(self.record, name=name))

    def apply(self, model: Any, clip: Any, strength: float = 1.0) -> tuple[Any, Any]:
        family = family_of(model, "A subject", allow_inpainting=True)
        source = f"The subject '{self.record.name}'"
        if family.value != self.record.family:
            raise ModelFileError(
                f"{source} was trained on {self.record.family}, but this model is {family.value}."
            )
        check_clip(clip, family)
        names = filter(None, (self.record.name, self.file))  # the file may have been renamed
        return with_lora(model, self.lora, strength, source), with_tokens(clip, names, self.tokens)

    def save(self, path: Path) -> None:
        metadata = {
            "magic_insert.version": str(VERSION),
            "magic_insert.record": json.dumps(asdict(self.record)),
            # Not as tensors, since LoRA loaders reject keys that they do not know.
            "magic_insert.tokens": base64.b64encode(safetensors.torch.save(self.embedding)).decode(),
            "modelspec.title": self.record.name,
            "modelspec.thumbnail": self.thumbnail,
        }
        tensor_files.write(path, self.lora, metadata)

    @staticmethod
    def load(path: Path) -> Subject:
        tensors, metadata = tensor_files.read(path)
        if "magic_insert.version" not in metadata:
            raise ModelFileError(f"{path.name} is not a subject. Load an ordinary LoRA with Load LoRA.")
        if int(metadata["magic_insert.version"]) > VERSION:
            raise ModelFileError(
                f"{path.name} was saved by a newer Magic Insert. Update the pack to open it."
            )
        embedding = safetensors.torch.load(base64.b64decode(metadata["magic_insert.tokens"]))
        return Subject(
            Record(**json.loads(metadata["magic_insert.record"])),
            {key: tensor.clone() for key, tensor in tensors.items()},  # Windows locks a mapped file
            {key.removeprefix("clip_"): vectors for key, vectors in embedding.items()},
            metadata["modelspec.thumbnail"],
            path.name,
        )


SUBJECTS = Store("subjects", "subject", Subject.load)


def data_url(image: Image.Image) -> str:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
