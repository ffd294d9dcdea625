"""Write `workflows/` from `tools/workflows.py`, and the tables of `docs/models.md` from the catalog."""

import json
import tempfile
from pathlib import Path
from typing import Any

from ..commands.workflows import files_of
from ..models.catalog import MODELS, ModelFile, size_text
from .comfyui import PACK
from .graph import Graph
from .live_server import serve
from .newer_core import NEWER_CORE
from .workflow_notes import note
from .workflows import WORKFLOWS

MODELS_PAGE = PACK / "docs" / "models.md"
MARK = "<!-- tools/build_workflows.py writes the rest of this page. -->\n"


def files(definitions: dict[str, Any]) -> dict[Path, str]:
    """The text of every generated file, by its path."""
    texts, needs = {}, {}
    for name, build in WORKFLOWS.items():
        build(graph := Graph(definitions | NEWER_CORE))
        needs[name] = files_of(graph.api_format())
        graph.nodes[0].given["text"] = note(name, needs[name])
        for folder, content in (("", graph.ui_format()), ("api", graph.api_format())):
            texts[PACK / "workflows" / folder / f"{name}.json"] = json.dumps(content, indent=1) + "\n"
    return texts | {MODELS_PAGE: MODELS_PAGE.read_text("utf-8").partition(MARK)[0] + MARK + _tables(needs)}


def _tables(needs: dict[str, list[ModelFile]]) -> str:
    def row(file: ModelFile, name: str) -> str:
        return (
            f"| `{file.folder}/{name}` | [{file.repository}]({file.url}) | {size_text(file.gigabytes)} | "
            f"{file.licence} |"
        )

    lines = ["", "## Files", "", "| Under `models/` | From | Size | Licence |", "|---|---|---|---|"]
    lines += [row(group[0], name + "/" * ("/" in group[0].name)) for name, group in MODELS.items()]
    lines += ["", "## What each workflow needs", "", "| Workflow | Size | Models |", "|---|---|---|"]
    for name, listed in needs.items():
        stems = ", ".join(
            dict.fromkeys(Path(file.name).parent.name or Path(file.name).stem for file in listed)
        )
        size = size_text(sum(file.gigabytes for file in listed))
        lines.append(f"| `{name}` | {size} | {stems or 'none'} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as base, serve(Path(base)) as server:
        for path, text in files(server.request("/object_info")).items():
            path.write_text(text, "utf-8", newline="\n")
