"""Where trained files are kept: under `models/loras`, so that the stock LoRA loader lists them too."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from ...common.errors import ModelFileError
from ...common.files import safe_stem
from ..host import folders

T = TypeVar("T")


@dataclass(frozen=True)
class Found(Generic[T]):
    content: T
    renamed: bool  # it is not stored under the name that was asked for


@dataclass(frozen=True)
class Shelf:
    folder: str
    unnamed: str  # what a file is called if its name has no usable letters

    @property
    def root(self) -> Path:
        return folders.folders("loras")[0]

    def names(self) -> list[str]:
        """Finished files first, then snapshots."""
        prefix = f"{self.folder}/"
        found = [name.removeprefix(prefix) for name in folders.names("loras") if name.startswith(prefix)]
        return sorted(found, key=lambda name: ("/" in name, name))

    def locate(self, name: str) -> Path:
        return folders.locate("loras", f"{self.folder}/{name}")

    def checkpoint(self, key: str) -> Path:
        return self.root / self.folder / f"{key}.resume"

    def relative(self, name: str, key: str, steps: int, *, snapshot: bool = False) -> Path:
        file = f"{safe_stem(name, self.unnamed)}-{key}-{steps}.safetensors"
        return Path(self.folder, "snapshots" if snapshot else "", file)

    def find(self, name: str, key: str, steps: int, load: Callable[[Path], T]) -> Found[T] | None:
        """What the training `key` gave after `steps`, under `name` if it is there, or else under any."""
        wanted, pattern = self.relative(name, key, steps), f"*-{key}-{steps}.safetensors"
        roots = folders.folders("loras")
        paths = [(p != root / wanted, p) for root in roots for p in (root / self.folder).rglob(pattern)]
        for renamed, path in sorted(paths):
            try:
                return Found(load(path), renamed)
            except ModelFileError as error:
                logging.warning("Magic Insert: %s", error)
        return None
