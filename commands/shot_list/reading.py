"""From a CSV file, or from two folders, to shots. Every fault is found before any work."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any

from PIL import Image

from ...common.boxes import EDGES
from ...common.errors import MagicInsertError
from ...common.files import file_stem
from ...common.picture_files import PictureFile, natural_order, pictures_in, sort_out
from ..cases import Case, noun_in
from . import cells
from .table import REQUIRED, Row, read_table

FEET = ("x", "y", "size")
PLACEMENT = (*cells.RANGES, "flip")
COLUMNS = (*REQUIRED, "name", *PLACEMENT, "picks", "noun", "prompt", "seed")
MAX_FAULTS = 20  # that are shown at once


@dataclass(frozen=True)
class Shot:
    case: Case
    name: str  # as its user wrote it, or made from its pictures' names
    row: int | None = None

    @property
    def stem(self) -> str:
        return file_stem(self.name)

    @property
    def label(self) -> str:
        return self.name + f" (row {self.row})" * bool(self.row)


@dataclass
class ShotList:
    shots: list[Shot] = field(default_factory=list)
    faults: list[tuple[int | None, str]] = field(default_factory=list)  # each with its row
    notes: list[str] = field(default_factory=list)

    def refuse_faults(self) -> None:
        faults = sorted(dict.fromkeys(self.faults), key=lambda fault: fault[0] or 0)
        if lines := [f"Row {row}: " * bool(row) + text for row, text in faults]:
            rest = [f"There are {len(lines) - MAX_FAULTS} more."] * (len(lines) > MAX_FAULTS)
            raise MagicInsertError("\n".join([*lines[:MAX_FAULTS], *rest, "Nothing was run."]))
        if not self.shots:
            raise MagicInsertError("The list has no shots.")


def from_csv(path: Path) -> ShotList:
    table, found = read_table(path, COLUMNS), ShotList()
    paths, pictures = cells.Paths(path.absolute().parent), _Pictures()
    readers: dict[str, Callable[[str], Any]] = {
        "subject": lambda text: pictures.subject(paths.find(text)),
        "scene": lambda text: pictures.checked(paths.find(text)),
        **{column: partial(cells.number, column) for column in cells.RANGES},
        "flip": cells.yes_or_no,
        "picks": cells.picks,
        "seed": cells.seed,
    }
    read = []
    for row in table.rows:
        values, faults = _values(row, readers)
        found.faults += [(row.number, fault) for fault in faults]
        read += [] if faults else [(row.number, values)]
    # A subject's noun need be written only once. Another noun would train it again.
    nouns = {values["subject"]: values["noun"] for _, values in reversed(read) if "noun" in values}
    for number, values in read:
        name, photos = values["subject"]
        noun = values.get("noun") or nouns.get(values["subject"]) or noun_in(name)
        placement = {column: values[column] for column in PLACEMENT if column in values}
        rest = {column: values[column] for column in ("picks", "prompt", "seed") if column in values}
        case = Case(name, noun, photos, values["scene"], placement=placement, **rest)
        found.shots.append(Shot(case, " ".join(values.get("name", "").split()), number))
    if table.ignored:
        found.notes.append(f"These columns are not read: {', '.join(table.ignored)}.")
    found.notes += [f"{there} is taken to be {here}." for there, here in paths.moved.items()]
    return _named(found)


def from_folders(subjects: Path, scenes: Path) -> ShotList:
    """Every subject in every scene. A folder among the subjects holds several photos of one."""
    found, pictures = ShotList(), _Pictures()

    def each_in(folder: Path, read: Callable[[Path], Any], *, folders: bool) -> list[Any]:
        if not folder.is_dir():
            raise MagicInsertError(f"{folder} is not a folder.")
        files, skipped = sort_out(folder)
        found.notes += [f"Skipped {path}: {reason}." for path, reason in skipped.items()]
        inside = [path for path in folder.glob("[!.]*") if folders and path.is_dir() and pictures_in(path)]
        if not (paths := [*(file.picture for file in files), *sorted(inside, key=natural_order)]):
            raise MagicInsertError(f"There are no pictures in {folder}.")
        values = []
        for path in paths:
            try:
                values.append(read(path))
            except MagicInsertError as error:
                found.faults.append((None, f"{path} {error}"))
        return values

    photographed = each_in(subjects, pictures.subject, folders=True)
    backdrops = each_in(scenes, pictures.checked, folders=False)
    for name, photos in photographed:
        found.shots += [Shot(Case(name, noun_in(name), photos, scene), "") for scene in backdrops]
    return _named(found)


class _Pictures:
    """Opens each file once, however many shots it is in."""

    def __init__(self) -> None:
        self.checked, self._in = cache(self._check), cache(pictures_in)

    def subject(self, path: Path) -> tuple[str, tuple[PictureFile, ...]]:
        """Its name and photos, each with the mask that lies beside it."""
        if (path := Path(os.path.abspath(path))).is_dir():  # noqa: PTH100, as a link keeps its own name
            name, photos = path.name, tuple(self._in(path))
        else:
            own = (photo for photo in self._in(path.parent) if photo.picture == path)
            photos = (next(own, PictureFile(path, None)),)
            name = path.stem if any(map(str.isalpha, path.stem)) else f"{path.parent.name} {path.stem}"
        if not photos:
            raise MagicInsertError("has no pictures in it.")
        for file in filter(None, (file for photo in photos for file in photo)):
            self.checked(file)
        return name, photos

    def _check(self, path: Path) -> Path:
        if path.is_dir():
            raise MagicInsertError("is a folder. Give one picture.")
        try:
            with Image.open(path) as image:  # either way finds a file that is cut off, without its full cost
                if image.draft(None, (1, 1)):
                    image.load()
                else:
                    image.verify()
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise MagicInsertError(f"is not a picture that can be read ({error}).") from error
        return path


def _values(row: Row, readers: dict[str, Callable[[str], Any]]) -> tuple[dict[str, Any], list[str]]:
    if row.fault:
        return {}, [row.fault]
    values, faults = {}, [f"it has no {column}." for column in REQUIRED if column not in row.cells]
    for column, text in row.cells.items():
        try:
            values[column] = readers.get(column, str)(text)
        except MagicInsertError as error:
            faults.append(f'{column} "{text:.120}" {error}')
        except (OSError, ValueError, RuntimeError) as error:  # the system will not even look for such a path
            faults.append(f'{column} "{text:.120}" cannot be opened: {error!s:.120}')
    if edges := [values[edge] for edge in EDGES if edge in values]:
        if any(column in row.cells for column in FEET):
            faults.append("give either x, y and size, or a box, and not both.")
        elif len(edges) < len(EDGES) or edges[0] >= edges[2] or edges[1] >= edges[3]:
            faults.append("a box needs left and right, and top and bottom, with the smaller of each first.")
    return values, faults


def _named(found: ShotList) -> ShotList:
    """No two shots share a file, on any system. A name that we made up gives way, and takes a number."""
    taken: dict[str, Shot] = {}
    for shot in (shot for shot in found.shots if shot.name):
        if (first := taken.setdefault(cells.folded(shot.stem), shot)) is not shot:
            found.faults.append((shot.row, f'name "{shot.name}" gives the same files as row {first.row}.'))
    for place, shot in enumerate(found.shots):
        if not shot.name:
            base = file_stem(shot.case.name, spare=len(" 10000"))
            names = (base + f" {number}" * (number > 1) for number in count(1))
            name = next(name for name in names if cells.folded(name) not in taken)
            found.shots[place] = taken[cells.folded(name)] = replace(shot, name=name)
    return found
