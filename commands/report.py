"""An evaluation's CSV, and its page of pictures with the paper's tables beside ours."""

import csv
from collections.abc import Iterable, Sequence
from html import escape
from itertools import groupby
from pathlib import Path
from statistics import mean
from typing import Any
from urllib.parse import quote

from ..common.files import atomic

Row = dict[str, Any]  # subject, scene, and either picture, seconds and scores, or error

# Magic Insert (Ruiz et al., 2024), tables 1 to 3.
METHODS = (
    "StyleAlign Prompt", "StyleAlign ControlNet", "InstantStyle Prompt", "InstantStyle ControlNet",
    "Magic Insert", "Magic Insert ControlNet",
)  # fmt: skip
TABLES = {
    "Table 1: subject fidelity": {
        "Subject DINO": (0.223, 0.414, 0.231, 0.446, 0.295, 0.514),
        "Subject CLIP-I": (0.743, 0.808, 0.778, 0.806, 0.829, 0.869),
        "Subject CLIP-T simple": (0.266, 0.289, 0.283, 0.281, 0.276, 0.289),
        "Subject CLIP-T detailed": (0.299, 0.294, 0.300, 0.283, 0.293, 0.308),
    },
    "Table 2: style fidelity": {
        "Style CLIP-I": (0.570, 0.575, 0.583, 0.588, 0.560, 0.575),
        "Style CSD": (0.150, 0.188, 0.312, 0.334, 0.243, 0.294),
        "Style CLIP-T": (0.248, 0.274, 0.276, 0.279, 0.268, 0.274),
    },
    "Table 3: preference": {"ImageReward": (-1.1942, -0.5180, -0.4638, -0.2759, -0.2108, -0.1470)},
}
CAVEAT = (
    "The paper's figures are on all 700 pairs of SubjectPlop, and it names no checkpoints, "
    "texts or crops, so "
    "they are a guide and cannot be matched exactly. DINOv2 scores are not the paper's DINO."
)
STYLE = """body{font:15px system-ui;margin:2em;color:#222}
table{border-collapse:collapse;margin-bottom:1em}
td,th{padding:.3em .9em;border-bottom:1px solid #ddd;text-align:left}.ours{background:#fff3d6;font-weight:600}
figure{display:inline-block;width:240px;margin:0 10px 14px 0;vertical-align:top;font-size:12px}
img{width:100%}"""


def means(rows: Sequence[Row]) -> dict[str, float]:
    values: dict[str, list[float]] = {}
    for row in rows:
        for metric, value in _values(row).items():
            values.setdefault(metric, []).append(value)
    return {metric: mean(each) for metric, each in values.items()}


def write_csv(rows: Sequence[Row], path: Path) -> None:
    def text(value: Any) -> Any:  # a spreadsheet would run these as formulas
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value

    columns = {
        metric: f"{metric} ({found['checkpoint']})" if found["checkpoint"] else metric
        for metric, found in _metrics(rows).items()
    }
    with atomic(path) as partial, partial.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*(fields := ("subject", "scene", "picture", "seconds", "error")), *columns.values()])
        for row in rows:
            scores = (_values(row).get(metric, "missing") for metric in columns)
            writer.writerow([*(text(row.get(field, "")) for field in fields), *scores])


def write_page(rows: Sequence[Row], title: str, path: Path) -> None:
    ours, failed = means(rows), sum("error" in row for row in rows)

    def shown(metric: str) -> str:
        return f"{ours[metric]:.3f}" if metric in ours else "missing"

    parts = [f"<!doctype html><meta charset=utf-8><title>{escape(title)}</title><style>{STYLE}</style>"]
    parts += [
        f"<h1>{escape(title)}</h1><p>{len(rows) - failed} results, and {failed} failed. {escape(CAVEAT)}</p>"
    ]
    for heading, table in TABLES.items():
        theirs = (
            _line((method, *(f"{x:.3f}" for x in figures)))
            for method, *figures in zip(METHODS, *table.values(), strict=True)
        )
        this = _line(("This run", *map(shown, table))).replace("<tr>", "<tr class=ours>")
        parts += [f"<h2>{heading}</h2><table>", _line(("Method", *table), "th"), *theirs, this, "</table>"]
    parts += [
        "<h2>This run's metrics</h2><table>",
        _line(("Metric", "Mean", "Results", "Checkpoint", "Note"), "th"),
    ]
    for metric, found in _metrics(rows).items():
        count = sum(metric in _values(row) for row in rows)
        parts.append(
            _line((metric, shown(metric), count, found["checkpoint"] or "", found.get("missing", "")))
        )
    parts.append("</table>")
    for subject, group in groupby(rows, lambda row: row["subject"]):
        parts += [f"<h2>{escape(subject)}</h2>", *map(_figure, group)]
    with atomic(path) as partial:
        partial.write_text("\n".join(parts), "utf-8")


def _values(row: Row) -> dict[str, float]:
    return {metric: found["value"] for metric, found in row.get("scores", {}).items() if "value" in found}


def _metrics(rows: Sequence[Row]) -> dict[str, Any]:
    return {metric: found for row in rows for metric, found in row.get("scores", {}).items()}


def _line(cells: Iterable[object], tag: str = "td") -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"


def _figure(row: Row) -> str:
    lines = [
        row["scene"],
        row.get("error", ""),
        *(f"{metric} {value:.3f}" for metric, value in _values(row).items()),
    ]
    link = quote(row.get("picture", ""))
    picture = f'<a href="{link}"><img loading=lazy alt="" src="{link}"></a>' * bool(link)
    caption = "<br>".join(escape(line) for line in lines if line)
    return f"<figure>{picture}<figcaption>{caption}</figcaption></figure>"
