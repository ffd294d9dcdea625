"""What one cell means. Each function raises a MagicInsertError that goes on from the cell's text."""

import re
import unicodedata
from functools import cache
from pathlib import Path, PureWindowsPath

from ...common.boxes import EDGES, MIN_SIZE
from ...common.errors import MagicInsertError

# The widgets' own ranges, which a test holds these to.
RANGES = {"x": (-2, 3), "y": (-2, 5), "size": (MIN_SIZE, 4), "rotation": (-180, 180)} | dict.fromkeys(
    EDGES, (-1, 2)
)
MAX_SEED = 2**64 - 1
# Spreadsheets write a tick box in their own language.
YES = ("yes", "y", "true", "1", "x", "on", "wahr", "vrai", "verdadero", "vero")
NO = ("no", "n", "false", "0", "off", "falsch", "faux", "falso")


def number(column: str, text: str) -> float:
    """No column reaches 1000, so a comma is always a decimal one."""
    plain = "".join(text.split()).replace(",", ".").replace("\N{MINUS SIGN}", "-")
    unit = "°" if column == "rotation" else "%"
    if not (found := re.fullmatch(rf"([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)({unit}?)", plain)):
        raise MagicInsertError("is not a number.")
    value, (low, high) = float(found[1]) / (100 if found[2] == "%" else 1), RANGES[column]
    if not low <= value <= high:
        hint = " It is a fraction of the scene, such as 0.5 or 50%, and not pixels." * (unit == "%")
        raise MagicInsertError(f"is not between {low:g} and {high:g}.{hint}")
    return round(value, 9)  # so that 7% is 0.07 to the last digit, and the shot has not changed


def seed(text: str) -> int:
    if re.fullmatch(r"\d{1,3}[.,]000", text):
        raise MagicInsertError("could be thousands or decimals. Write only its digits.")
    if re.fullmatch(r"[\d.,]+e\+?\d+", text, re.IGNORECASE):
        raise MagicInsertError("has lost digits. Format the column as text, and type it again.")
    grouped = r"[1-9]\d{0,2}(?P<mark>[\s.,'\N{RIGHT SINGLE QUOTATION MARK}])\d{3}(?:(?P=mark)\d{3}){0,5}"
    found = re.fullmatch(rf"\+?({grouped}|\d{{1,20}})(?:[.,]0{{1,2}})?", text)
    if not found or (value := int(re.sub(r"\D", "", found[1]))) > MAX_SEED:
        raise MagicInsertError(f"is not a whole number from 0 to {MAX_SEED}.")
    return value


def yes_or_no(text: str) -> bool:
    if text.casefold() not in YES + NO:
        raise MagicInsertError("is neither yes nor no.")
    return text.casefold() in YES


def picks(text: str) -> str:
    from ...models.selection.picks import (
        parse,
    )  # the node's own reader; it needs torch, so it waits till here

    text = re.sub("[“”„]", '"', text)
    try:
        parse(text)
    except MagicInsertError as error:
        raise MagicInsertError(f"cannot be used: {error}") from error
    return text


def folded(name: str) -> str:
    """The same for two names that Windows or macOS takes for one."""
    return unicodedata.normalize("NFC", name).casefold()


class Paths:
    """Finds files from a list's folder as Windows would: with either slash, and in any letter case."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._listing = folder, cache(lambda path: sorted(path.iterdir()))
        self.moved: dict[str, Path] = {}  # a folder on another machine, and the one that stands for it here

    def find(self, text: str) -> Path:
        written = PureWindowsPath(text := text.strip('"'))
        if found := self._walk(self._folder, Path(text.replace("\\", "/")).expanduser().parts):
            return found
        # The list was written on another machine, and has moved here with its folders.
        for start in range(1, len(written.parts)) if written.drive else ():
            if found := self._walk(self._folder, written.parts[start:]):
                self.moved[str(PureWindowsPath(*written.parts[:start]))] = self._folder
                return found
        raise MagicInsertError("was not found" + f" from {self._folder}" * (not written.anchor) + ".")

    def _walk(self, path: Path, parts: tuple[str, ...]) -> Path | None:
        for part in parts:
            if (path / part).exists():
                path /= part
                continue
            alike = (
                [e for e in self._listing(path) if folded(e.name) == folded(part)] if path.is_dir() else []
            )
            if len(alike) > 1:
                raise MagicInsertError(f"could be {alike[0].name} or {alike[1].name}.")
            if not alike:
                return None
            path = alike[0]
        return path
