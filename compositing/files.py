"""The one way that the pack writes a file."""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A path to write to. It becomes `path` only once it is whole, and is removed on any failure."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for left_over in path.parent.glob(".*.partial"):  # by a process that was killed
        with suppress(OSError):
            if time.time() - left_over.stat().st_mtime > 3600:
                left_over.unlink()
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
