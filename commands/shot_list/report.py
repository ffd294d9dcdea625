"""A shot list's page of pictures, and its spreadsheet."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from ..pages import figure, link, tag, write_html, write_sheet
from .folder import PAGE, SHEET
from .takes import Take


def summary(takes: Sequence[Take]) -> str:
    counts = Counter(map(_state, takes))
    counts["done"] += counts["check"]
    rest = {"check": "of them to check", "failed": "failed", "waiting": "not run yet"}
    parts = [f"{counts[state]} {words}" for state, words in rest.items() if counts[state]]
    return ", ".join([f"{counts['done']} of {len(takes)} shots done", *parts]) + "."


def write_page(takes: Sequence[Take], title: str, output: Path) -> None:
    write_html(output / PAGE, title, _page(takes))


def write_report(takes: Sequence[Take], output: Path) -> None:
    rows: list[Sequence[object]] = [("row", "name", "subject", "scene", "state", "files", "seconds", "note")]
    for take in takes:
        shot, record = take.shot, take.record
        made = (" | ".join(record["files"]), record["seconds"]) if record else ("", "")
        note = " ".join(record["doubts"]) if record else take.error
        rows.append(
            (shot.row or "", shot.name, shot.case.subject, shot.case.scene.stem, _state(take), *made, note)
        )
    write_sheet(output / SHEET, rows)


def _state(take: Take) -> str:
    if take.record:
        return "check" if take.record["doubts"] else "done"
    return "failed" if take.error else "waiting"


def _page(takes: Sequence[Take]) -> Iterator[str]:
    yield tag("p", summary(takes))
    yield from (tag("p", f"{take.shot.label}: {take.error}", "failed") for take in takes if take.error)
    # A list keeps its own order. Two folders give a block for each subject.
    for subject, own in groupby(takes, lambda take: None if take.shot.row else take.shot.case.subject):
        yield from [tag("h2", subject)] * bool(subject)
        yield from map(_figure, own)


def _figure(take: Take) -> str:
    name = tag("b", take.shot.label)
    if not (record := take.record):
        return figure(
            "", "", [name, tag("div", "Failed", "failed") if take.error else tag("div", "Not run yet")]
        )
    links = (
        link(file, tag("span", file.removeprefix(take.shot.stem).strip(".").upper()))
        for file in record["files"]
    )
    doubts = (tag("div", doubt, "doubt") for doubt in record["doubts"])
    return figure(record["files"][0], record["thumbnail"], [name, f"<div>{' '.join(links)}</div>", *doubts])
