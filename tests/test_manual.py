"""The pages that artists read."""

import ast
import re

import pytest

from magic_insert.tools.comfyui import PACK

MANUAL = [
    PACK / "docs" / f"{name}.md"
    for name in ("first-run", "troubleshooting", "workflows", "nodes", "clips", "shots", "models")
]
ARTISTS_PAGES = [PACK / "README.md", *MANUAL, *PACK.glob("web/docs/*.md")]


def messages():
    for folder in ("common", "compositing", "models", "nodes"):
        for path in (PACK / folder).rglob("*.py"):
            nodes = ast.walk(ast.parse(path.read_text("utf-8")))
            yield from (str(node.value) for node in nodes if isinstance(node, ast.Constant))
    yield from (path.read_text("utf-8") for path in PACK.glob("web/*.js"))


def test_troubleshooting_quotes_real_messages():
    quoted = re.findall("“(.*?)”", (PACK / "docs" / "troubleshooting.md").read_text("utf-8"))
    said = "\n".join(messages())
    assert quoted
    assert [part for message in quoted for part in message.split("…") if part not in said] == []


@pytest.mark.parametrize("word", ["host", "seeded", "tuning", "stock", "core's"])
def test_artists_meet_no_word_of_the_workshop(word):
    pattern = re.compile(rf"(?<![\w-]){word}s?\b", re.IGNORECASE)
    assert [page.name for page in ARTISTS_PAGES if pattern.search(page.read_text("utf-8"))] == []


def test_links_lead_somewhere():
    for page in {*ARTISTS_PAGES, *PACK.glob("docs/*.md")}:
        for path, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall("^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings], (
                    page.name
                )
