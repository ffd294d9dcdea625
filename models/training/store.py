"""The store of trained files. It is under `models/loras`, so that the stock LoRA loader lists them too."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar, cast

from torch import Tensor

from ...common.errors import ModelFileError
from ...common.files import safe_stem
from .. import tensor_files
from ..host import folders

T = TypeVar("T", bound="Trained")


class Trained(Protocol):
    """A result of training that is one file."""

    @property
    def file(self) -> str:
        """Its file's name, once it is stored."""

    @property
    def losses(self) -> list[float]: ...

    def learned(self, start: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        """The values that training gave to parameters which began as `start`."""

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
        """Finished files first, then snapshots, and of each the newest first."""
        prefix = f"{self.folder}/"
        found = {
            name.removeprefix(prefix): folders.find("loras", name)
            for name in folders.names("loras")
            if name.startswith(prefix)
        }
        times = {name: path.stat().st_mtime_ns for name, path in found.items() if path}
        return sorted(times, key=lambda name: ("/" in name, -times[name], name))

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
            if trained := self._load(path):
                return self.save(trained) if misnamed else _filed(trained, wanted)
        return None

    def before(self, steps: int) -> T | None:
        """The longest finished run of fewer `steps`, under any name."""
        shorter = [
            (int(count), path)
            for root in folders.folders("loras")
            for path in (root / self.store.folder).glob(f"*-{self.key}-*.safetensors")
            if (count := path.stem.rpartition("-")[2]).isdecimal() and int(count) < steps
        ]
        return next(filter(None, (self._load(path) for _, path in sorted(shorter, reverse=True))), None)

    def save(self, trained: T, *, snapshot: bool = False) -> T:
        relative = self._relative(len(trained.losses), snapshot=snapshot)
        # The embedding goes first, since the LoRA's file is what says that the work is done.
        if trained.embedding:
            tensor_files.write(folders.folders("embeddings")[0] / relative, trained.embedding, {})
        trained.save(folders.folders("loras")[0] / relative)
        return _filed(trained, relative)

    def _load(self, path: Path) -> T | None:
        try:
            return self.store.load(path).named(self.name)
        except ModelFileError as error:
            logging.warning("Magic Insert: %s", error)
            return None

    def _relative(self, steps: int, *, snapshot: bool = False) -> Path:
        file = f"{safe_stem(self.name, self.store.default_name)}-{self.key}-{steps}.safetensors"
        return Path(self.store.folder, "snapshots" if snapshot else "", file)


def _filed(trained: T, relative: Path) -> T:
    return replace(cast(Any, trained), file=relative.name)
