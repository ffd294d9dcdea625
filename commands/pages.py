"""Pages and spreadsheets, in which whatever a user wrote stays text."""

import csv
from collections.abc import Iterable
from html import escape
from pathlib import Path
from urllib.parse import quote

from ..common.files import atomic

STYLE = """body{font:15px system-ui;margin:2em;color:#222;overflow-wrap:anywhere}
table{border-collapse:collapse;margin-bottom:1em;overflow-wrap:normal}
td,th{padding:.3em .9em;border-bottom:1px solid #ddd;text-align:left}.ours{background:#fff3d6;font-weight:600}
figure{display:inline-block;width:240px;margin:0 10px 14px 0;vertical-align:top;font-size:12px}
img{width:100%}.failed{color:#b3261e}.doubt{color:#8a5a00}"""


def write_html(path: Path, title: str, parts: Iterable[str]) -> None:
    head = "<!doctype html><meta charset=utf-8><meta name=viewport content='width=device-width'>"
    with atomic(path) as partial:
        lines = [head, tag("title", title), f"<style>{STYLE}</style>", tag("h1", title), *parts]
        partial.write_text("\n".join(lines), "utf-8")


def tag(name: str, text: object, style: str = "") -> str:
    return f"<{name}{f' class={style}' * bool(style)}>{escape(str(text))}</{name}>"


def link(file: str, inner: str) -> str:
    return f'<a href="{quote(file)}">{inner}</a>'


def table_row(cells: Iterable[object], cell: str = "td", style: str = "") -> str:
    return f"<tr{f' class={style}' * bool(style)}>{''.join(tag(cell, each) for each in cells)}</tr>"


def figure(picture: str, thumbnail: str, caption: Iterable[str]) -> str:
    """`picture` may be empty. The caption's parts are HTML."""
    shown = link(picture, f'<img loading=lazy alt="" src="{quote(thumbnail)}">') * bool(picture)
    return f"<figure>{shown}<figcaption>{''.join(caption)}</figcaption></figure>"


def write_sheet(path: Path, rows: Iterable[Iterable[object]]) -> None:
    def text(value: object) -> object:  # a spreadsheet would run these as formulas
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value

    with atomic(path) as partial, partial.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(map(text, row) for row in rows)
