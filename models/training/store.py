"""The store of trained files. It is under `models/loras`, so that the stock LoRA loader lists them too."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from torch import Tensor

from ...common.errors import ModelFileError
from ...common.files import safe_stem
from .. import tensor_files
from ..host import folders

T = TypeVar("T", bound="Trained")


class Trained(Protocol):
    """A result of training that is one file."""

    @property
    def steps(self) -> int: ...

    @property
    def embedding(self) -> Mapping[str, Tensor]:
        """Any learned tokens. They are stored as a stock embedding too."""

    def named(self: T, name: str) -> T: ...

    def save(self, path: Path) -> None: ...


@dataclass(frozen=True)
class Store(Generic[T]):
    """One folder of one kind of trained file."""

    folder: str
    default_name: str  # for a name that has no usable letters
    load: Callable[[Path], T]

    def names(self) -> list[str]:
        """Finished files first, then snapshots."""
        prefix = f"{self.folder}/"
        found = [name.removeprefix(prefix) for name in folders.names("loras") if name.startswith(prefix)]
        return sorted(found, key=lambda name: ("/" in name, name))

    def locate(self, name: str) -> Path:
        return folders.locate("loras", f"{self.folder}/{name}")

    def run(self, name: str, key: str) -> RunFiles[T]:
        return RunFiles(self, name, key)


@dataclass(frozen=True)
class RunFiles(Generic[T]):
    """The files of one training run: its results at any number of steps, and its checkpoint."""

    store: Store[T]
    name: str
    key: str

    @property
    def checkpoint(self) -> Path:
        return folders.folders("loras")[0] / self.store.folder / f"{self.key}.resume"

    def find(self, steps: int) -> T | None:
        """The result after `steps`. One that is stored under another name is copied to this one."""
        wanted, pattern = self._relative(steps), f"*-{self.key}-{steps}.safetensors"
        candidates = [
            (path != root / wanted, path)
            for root in folders.folders("loras")
            for path in (root / self.store.folder).rglob(pattern)
        ]
        for misnamed, path in sorted(candidates):
            try:
                trained = self.store.load(path).named(self.name)
            except ModelFileError as error:
                logging.warning("Magic Insert: %s", error)
                continue
            if misnamed:
                self.save(trained)
            return trained
        return None

    def save(self, trained: T, *, snapshot: bool = False) -> None:
        relative = self._relative(trained.steps, snapshot=snapshot)
        # The embedding goes first, since the LoRA's file is what says that the work is done.
        if trained.embedding:
            tensor_files.write(folders.folders("embeddings")[0] / relative, trained.embedding, {})
        trained.save(folders.folders("loras")[0] / relative)

    def _relative(self, steps: int, *, snapshot: bool = False) -> Path:
        file = f"{safe_stem(self.name, self.store.default_name)}-{self.key}-{steps}.safetensors"
        return Path(self.store.folder, "snapshots" if snapshot else "", file)
