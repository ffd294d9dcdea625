"""The folder that shots are written to, with a record of what made each."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TypedDict

from filelock import FileLock, Timeout
from PIL import Image

from ...common.errors import MagicInsertError
from ...common.files import atomic, key_of
from .cells import folded

VERSION = 1
RECORDS, EARLIER = ".shots", "earlier"
PAGE, SHEET = "index.html", "report.csv"
THUMBNAIL = 480  # twice its width on the page
SHOWN_WHOLE = 1920 * 1080  # pixels; a browser takes these in its stride, so they are not decoded here


class Record(TypedDict):
    version: int
    key: str  # of the workflow as fitted to the shot, which names its pictures by their content
    files: list[str]
    thumbnail: str
    seconds: float
    doubts: list[str]


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def claimed(self, inputs: set[Path]) -> Iterator[None]:
        """For one run at a time, and only if that run would replace nothing of the user's."""
        records = self.path / RECORDS
        if any(self.path.resolve() == folder.resolve() for folder in {path.parent for path in inputs}):
            raise MagicInsertError(f"{self.path} holds pictures that the list reads. Give another --output.")
        if not records.exists() and (own := [name for name in (PAGE, SHEET) if (self.path / name).exists()]):
            raise MagicInsertError(f"{self.path} has its own {own[0]}. Give another --output.")
        records.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(records / "lock", timeout=0):
                yield
        except Timeout as error:
            raise MagicInsertError(f"Another run is writing to {self.path}.") from error

    def find(self, stem: str, key: str) -> Record | None:
        """The shot's record, if nothing has changed and its files are there. They may have been retouched."""
        if (record := self._record(stem)) and record["key"] == key:
            return record if all((self.path / name).exists() for name in record["files"]) else None
        return None

    def store(
        self, stem: str, key: str, files: dict[str, list[bytes]], seconds: float, doubts: list[str]
    ) -> Record:
        """`files` is by suffix. What stood under the shot's name goes to `earlier`."""
        named = {
            f"{stem}{f'~{place}' * (place > 1)}{suffix}": content
            for suffix, contents in files.items()
            for place, content in enumerate(contents, 1)
        }
        before, path = self._record(stem), self._record_path(stem)
        path.unlink(missing_ok=True)  # so that a stop from here on leaves the shot to be run again
        old = {Path(name).name for name in [*named, *(before["files"] if before else ())]}
        self._set_aside([self.path / name for name in old if (self.path / name).exists()])
        small = _thumbnail(files[".png"][0])
        record = Record(
            version=VERSION,
            key=key,
            files=list(named),
            thumbnail=f"{RECORDS}/{path.stem}.jpg" if small else f"{stem}.png",
            seconds=seconds,
            doubts=doubts,
        )
        if small:
            named[record["thumbnail"]] = small
        for name, content in (named | {f"{RECORDS}/{path.name}": json.dumps(record).encode()}).items():
            with atomic(self.path / name) as partial:
                partial.write_bytes(content)
        return record

    def _set_aside(self, files: list[Path]) -> None:
        """Under one number, so that a picture and its layers stay a pair."""
        takes = ([self.path / EARLIER / f"{file.stem}.{n}{file.suffix}" for file in files] for n in count(1))
        free = next(take for take in takes if not any(path.exists() for path in take))
        for file, target in zip(files, free, strict=True):
            target.parent.mkdir(exist_ok=True)
            file.rename(target)

    def _record_path(self, stem: str) -> Path:
        return self.path / RECORDS / f"{key_of(folded(stem))}.json"

    def _record(self, stem: str) -> Record | None:
        try:
            record = json.loads(self._record_path(stem).read_bytes())
        except (FileNotFoundError, ValueError):  # a damaged record only costs a run
            return None
        if record["version"] > VERSION:
            raise MagicInsertError(f"{self.path} was written by a newer Magic Insert. Update the pack.")
        return record


def _thumbnail(png: bytes) -> bytes | None:
    with Image.open(io.BytesIO(png)) as picture:
        if picture.width * picture.height <= SHOWN_WHOLE:
            return None
        picture.thumbnail((THUMBNAIL, THUMBNAIL), Image.Resampling.BOX)
        picture.convert("RGB").save(buffer := io.BytesIO(), "jpeg", quality=88)
    return buffer.getvalue()
