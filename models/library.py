"""Where subjects are kept: `models/loras/subjects`, so that the stock LoRA loader lists them too."""

import logging
import re
from dataclasses import replace
from pathlib import Path

from . import tensor_files
from .errors import ModelFileError
from .host import folders
from .subject import Subject

FOLDER = "subjects"
SNAPSHOTS = "snapshots"


def names() -> list[str]:
    """Finished subjects first, then snapshots."""
    found = [
        name.removeprefix(f"{FOLDER}/") for name in folders.names("loras") if name.startswith(f"{FOLDER}/")
    ]
    return sorted(found, key=lambda name: ("/" in name, name))


def locate(name: str) -> Path:
    return folders.locate("loras", f"{FOLDER}/{name}")


def checkpoint(key: str) -> Path:
    return folders.folders("loras")[0] / FOLDER / f"{key}.resume"


def find(name: str, key: str, steps: int) -> Subject | None:
    """The subject that the training `key` gave after `steps`, whatever it was called then."""
    for folder in folders.folders("loras"):
        for path in sorted((folder / FOLDER).rglob(f"*-{key}-{steps}.safetensors")):
            try:
                subject = Subject.load(path)
            except ModelFileError as error:
                logging.warning("Magic Insert: %s", error)
                continue
            subject = replace(subject, record=replace(subject.record, name=name))
            if path != folder / _relative(name, key, steps, snapshot=False):
                store(subject, key)
            return subject
    return None


def store(subject: Subject, key: str, *, snapshot: bool = False) -> None:
    """Save a subject, and its tokens as an embedding of the same name."""
    relative = _relative(subject.record.name, key, len(subject.record.losses), snapshot=snapshot)
    subject.save(folders.folders("loras")[0] / relative)
    tensor_files.write(folders.folders("embeddings")[0] / relative, subject.embedding, {})


def _relative(name: str, key: str, steps: int, *, snapshot: bool) -> Path:
    # The key makes a name unique and keeps it off Windows' reserved ones. `embedding:` ends at a space.
    stem = re.sub(r"[^\w-]+", "_", name).strip("_")[:40] or "subject"
    return Path(FOLDER, SNAPSHOTS if snapshot else "", f"{stem}-{key}-{steps}.safetensors")
