"""The rows of a CSV file, as a spreadsheet or a person saves one."""

import csv
import difflib
import io
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from ...common.errors import MagicInsertError

DELIMITERS = ",;\t|"
REQUIRED = ("subject", "scene")
ALIASES = {
    "shot": "name",
    "shot name": "name",
    "background": "scene",
    "subjects": "subject",
    "scenes": "scene",
}
MISSPELT = 0.75  # difflib's likeness at which a heading is taken for a slip, as "sise" is, and "notes" is not
FILE = re.compile(r"\w\.[a-z]{3,4}\b", re.IGNORECASE)
INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u202a\u202c\x1a"))  # they come with pasted text


class Row(NamedTuple):
    number: int  # as a spreadsheet shows it
    cells: dict[str, str]  # by column, without the empty ones
    fault: str = ""


class Table(NamedTuple):
    rows: list[Row]
    ignored: list[str]  # headings that are none of the columns


def read_table(path: Path, columns: Sequence[str]) -> Table:
    try:
        text = path.read_text("utf-8-sig").translate(INVISIBLE)
    except UnicodeDecodeError as error:
        raise MagicInsertError(
            f'{path} is not UTF-8 text. In a spreadsheet, save it as "CSV UTF-8".'
        ) from error
    for delimiter in DELIMITERS:
        records = _records(text, delimiter)
        for _, headings in records:  # whatever stands above them is a title
            if set(REQUIRED) <= set(names := [_column(heading) for heading in headings]):
                ignored = _ignored(path, names, columns)
                rows = (_row(number, cells, names, delimiter) for number, cells in records)
                return Table([row for row in rows if row], ignored)
    raise MagicInsertError(f"{path} has no row of headings with `subject` and `scene` in it.")


def _records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    number, reader = 0, csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for number, cells in enumerate(reader, 1):
            yield number, [cell.strip() for cell in cells]
    except csv.Error as error:
        raise MagicInsertError(f"Row {number + 1} cannot be read ({error}). Is a quote left open?") from error


def _column(heading: str) -> str:
    name = " ".join(heading.casefold().replace("_", " ").split()).strip("#*: ")
    return ALIASES.get(name, name)


def _ignored(path: Path, names: list[str], columns: Sequence[str]) -> list[str]:
    if twice := [name for name in columns if names.count(name) > 1]:
        raise MagicInsertError(f"{path} has two columns for `{twice[0]}`.")
    ignored, unused = [name for name in names if name and name not in columns], set(columns) - set(names)
    for name in ignored:
        bare = re.sub(r"\s*[(\[].*", "", name)  # a unit, as in "size (px)"
        if meant := difflib.get_close_matches(bare, unused, 1, MISSPELT):
            raise MagicInsertError(
                f"{path} has a column `{name}`. Call it `{meant[0]}`, or something unlike that."
            )
    return ignored


def _row(number: int, cells: list[str], names: list[str], delimiter: str) -> Row | None:
    """None for an empty row, a comment, or the headings again."""
    found = {name: cell for name, cell in zip(names, cells, strict=False) if name and cell}
    comment = cells and cells[0].startswith("#") and not all(name in found for name in REQUIRED)
    if not any(cells) or comment or all(_column(found.get(name, "")) == name for name in REQUIRED):
        return None
    beyond = cells[max(place for place, name in enumerate(names, 1) if name) :]
    # An unquoted 0,5 pushes the cells along, even where those that fall off the end are empty.
    split = len(cells) > len(names) and any(a == "0" and b.isdigit() for a, b in pairwise(cells))
    if any(beyond) or (split and delimiter == ","):
        return Row(
            number,
            found,
            f"it has more cells than there are headings. Put a cell with {delimiter!r} in quotes.",
        )
    if any(delimiter in line and FILE.search(line) for cell in cells for line in cell.splitlines()[1:]):
        return Row(number, found, "a quote is left open, so the rows below became part of one cell.")
    return Row(number, found)
