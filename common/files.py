"""The one way that the pack names and writes a file."""

import hashlib
import os
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

MAX_STEM = 40  # leaves room for the key and the folders in a Windows path of 260 characters
MAX_NAME = 120  # bytes of a name that is kept as written; a file's may have 255
RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\.|$)", re.IGNORECASE)  # Windows' devices
STALE_SECONDS = 3600  # no write takes this long, so an older partial file is not being written


def safe_stem(name: str, fallback: str) -> str:
    """A user's name as part of a file's. Add a suffix, which keeps it off Windows' reserved names."""
    return re.sub(r"[^\w-]+", "_", name).strip("_")[:MAX_STEM] or fallback  # `embedding:` ends at a space


def file_stem(name: str, spare: int = 0) -> str:
    """A user's name as a whole file's stem, changed only where some system would refuse or misread it.

    It has no ~, which the caller may use for a number, and leaves `spare` bytes for more.
    """
    stem = re.sub(r'[<>:"/\\|?*~\x00-\x1f\x7f]', "_", re.sub(r"(?i)\.(png|psd)$", "", name))
    stem = stem.encode(errors="replace")[: MAX_NAME - spare].decode(errors="ignore").strip(". ")
    return f"_{stem}" if not stem or RESERVED.match(stem) else stem


def key_of(*parts: str | bytes) -> str:
    """A short hash, by which a stored result is found again."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.encode() if isinstance(part, str) else part)
    return digest.hexdigest()[:12]


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A path to write to. It becomes `path` only once it is whole, and is removed on any failure."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for left_over in path.parent.glob(".*.partial"):  # by a process that was killed
        with suppress(OSError):
            if time.time() - left_over.stat().st_mtime > STALE_SECONDS:
                shutil.rmtree(left_over)
    # In a folder of its own, since some libraries put a temporary file beside the one that they write.
    partial = path.with_name(f".{uuid.uuid4().hex[:12]}.partial") / "data"
    partial.parent.mkdir()
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        shutil.rmtree(partial.parent, ignore_errors=True)


def keep_newest(folder: Path, budget: int) -> None:
    """Delete a cache's oldest files, until it holds no more than `budget` bytes."""
    found = [(path.stat(), path) for path in folder.glob("[!.]*")]
    for status, path in sorted(found, key=lambda each: -each[0].st_mtime_ns):
        if (budget := budget - status.st_size) < 0:
            path.unlink()
