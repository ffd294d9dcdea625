"""The example workflows' files, against a real server's definitions."""

import pytest

from magic_insert.commands.workflows import names
from magic_insert.tools import build_workflows
from magic_insert.tools.comfyui import PACK
from magic_insert.tools.newer_core import NEWER_CORE
from magic_insert.tools.workflows import WORKFLOWS


def test_the_workflow_files_are_what_their_source_builds(server):
    """The source takes every node, input and default from this server's definitions."""
    for path, text in build_workflows.files(server.request("/object_info")).items():
        assert path.read_text("utf-8") == text, "run: nox -s tool -- tools.build_workflows"
    assert names() == sorted(WORKFLOWS) == sorted(path.stem for path in PACK.glob("workflows/*.jpg"))


@pytest.mark.parametrize("name", list(NEWER_CORE))
def test_newer_core_nodes_are_as_the_source_assumes(name, server):
    real, assumed = server.request(f"/object_info/{name}").get(name), NEWER_CORE[name]
    if real is None:
        pytest.skip(f"this ComfyUI has no {name}")
    wanted, found = assumed["input"]["required"], []
    for key, (kind, options) in (real["input"]["required"] | real["input"].get("optional", {})).items():
        if kind == "COMFY_DYNAMICCOMBO_V3":
            chosen = next(each for each in options["options"] if each["key"] == wanted[key][1]["default"])
            found += [
                (key, "COMBO"),
                *((f"{key}.{k}", v[0]) for k, v in chosen["inputs"]["required"].items()),
            ]
        elif key not in ("video", "audio"):
            found.append((key, kind))
    assert found == [(key, field[0]) for key, field in wanted.items()]
    assert (real["output"], real["output_name"]) == (assumed["output"], assumed["output_name"])
