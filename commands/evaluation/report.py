"""An evaluation's CSV, and its page of pictures with the paper's tables beside ours."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import mean
from typing import Any

from ..pages import figure, table_row, tag, write_html, write_sheet
from .methods import METHODS

Row = dict[str, Any]  # subject, scene, and either picture, seconds and scores, or error

# Magic Insert (Ruiz et al., 2024), tables 1 to 3.
PUBLISHED = [method.name for method in METHODS[:6]]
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
THIS_RUN = "This run"


def write(rows: Sequence[Row], title: str, output: Path) -> None:
    write_html(output / "index.html", title, _page(rows))
    write_sheet(output / "scores.csv", _sheet(rows))
    for method, found in means(rows).items():
        for metric, value in found.items():
            print(f"{method}, " * (method != THIS_RUN) + f"{metric}: {value:.3f}")
    print(f"{CAVEAT}\nWrote {output / 'index.html'} and scores.csv")


def means(rows: Sequence[Row]) -> dict[str, dict[str, float]]:
    """By method, and then by metric."""
    values: dict[str, dict[str, list[float]]] = {}
    for row in rows:
        own = values.setdefault(_method(row), {})
        for metric, value in _values(row).items():
            own.setdefault(metric, []).append(value)
    return {method: {metric: mean(each) for metric, each in own.items()} for method, own in values.items()}


def _sheet(rows: Sequence[Row]) -> Iterator[list[object]]:
    fields = ["method"] * ("method" in rows[0]) + ["subject", "scene", "picture", "seconds", "error"]
    metrics = _metrics(rows)
    yield [
        *fields,
        *(f"{m} ({found['checkpoint']})" if found["checkpoint"] else m for m, found in metrics.items()),
    ]
    for row in rows:
        yield [*(row.get(field, "") for field in fields), *(_values(row).get(m, "missing") for m in metrics)]


def _page(rows: Sequence[Row]) -> Iterator[str]:
    ours, failed = means(rows), sum("error" in row for row in rows)

    def shown(method: str, metric: str) -> str:
        return f"{ours[method][metric]:.3f}" if metric in ours[method] else "missing"

    yield tag("p", f"{len(rows) - failed} results, and {failed} failed. {CAVEAT}")
    for heading, table in TABLES.items():
        yield f"{tag('h2', heading)}<table>{table_row(('Method', *table), 'th')}"
        for method in dict.fromkeys([*PUBLISHED, *ours]):
            if method in PUBLISHED:
                published = (f"{column[PUBLISHED.index(method)]:.3f}" for column in table.values())
                yield table_row((f"{method}, published", *published))
            if method in ours:
                yield table_row((method, *(shown(method, metric) for metric in table)), style="ours")
        yield "</table>"
    yield "<h2>This run's metrics</h2><table>"
    yield table_row(("Metric", "Method", "Mean", "Results", "Checkpoint", "Note"), "th")
    for metric, found in _metrics(rows).items():
        counts = {m: sum(metric in _values(row) for row in rows if _method(row) == m) for m in ours}
        about = found["checkpoint"] or "", found.get("missing", "")
        scored = [(method, shown(method, metric), count) for method, count in counts.items() if count]
        yield from (table_row((metric, *each, *about)) for each in scored or [("", "missing", 0)])
    yield "</table>"
    blocks: dict[str, list[Row]] = {}
    for row in rows:  # several methods stand side by side, under a heading for each case
        blocks.setdefault(row["subject"] + f" in {row['scene']}" * ("method" in row), []).append(row)
    for heading, block in blocks.items():
        yield from (tag("h2", heading), *map(_figure, block))


def _method(row: Row) -> str:
    return row.get("method", THIS_RUN)


def _values(row: Row) -> dict[str, float]:
    return {metric: found["value"] for metric, found in row.get("scores", {}).items() if "value" in found}


def _metrics(rows: Sequence[Row]) -> dict[str, Any]:
    return {metric: found for row in rows for metric, found in row.get("scores", {}).items()}


def _figure(row: Row) -> str:
    caption = [tag("b", row.get("method", row["scene"])), tag("div", row.get("error", ""), "failed")]
    caption += [tag("div", f"{metric} {value:.3f}") for metric, value in _values(row).items()]
    return figure(row.get("picture", ""), row.get("picture", ""), caption)
