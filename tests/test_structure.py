"""The pack's own rules."""

import ast

import pytest

from magic_insert.nodes import NODES
from magic_insert.tools.comfyui import PACK

HOST = {
    "comfy",
    "comfy_api",
    "comfy_execution",
    "comfy_extras",
    "folder_paths",
    "node_helpers",
    "nodes",
    "server",
}
SLOW = {"transformers", "psd_tools"}


def imports(path):
    """What a file imports, and whether on loading. Ours are paths from the root, such as `/models/host`."""
    tree = ast.parse(path.read_text("utf-8"))
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name.split(".")[0], node in tree.body) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.split(".")[0], node in tree.body
        elif isinstance(node, ast.ImportFrom):
            module = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for alias in node.names:
                yield f"/{(module / alias.name).relative_to(PACK).as_posix()}", node in tree.body


# For each folder: what of ours it may import beside itself, and the libraries that it may not.
BELOW_FEATURES = ("/common", "/compositing", "/models/catalog", "/models/tensor_files")
RULES = {
    "common": ((), HOST | {"torch"}),
    "compositing": (("/common",), HOST),
    "models/host": (BELOW_FEATURES, set()),
    "models/training": ((*BELOW_FEATURES, "/models/host"), HOST),
    "models": (("/common", "/compositing"), HOST),
    "nodes": (("/common", "/compositing", "/models"), set()),
    "commands": (
        ("/common", "/models/catalog", "/models/download", "/models/host/folders", "/models/selection/picks"),
        {"torch", "nodes"},
    ),
}


@pytest.mark.parametrize("top", [folder for folder in RULES if "/" not in folder])
def test_imports_run_one_way(top):
    paths = list((PACK / top).rglob("*.py"))
    assert paths
    for path in paths:
        folder = next(folder for folder in RULES if path.is_relative_to(PACK / folder))
        allowed, banned = RULES[folder]
        for name, on_loading in imports(path):
            if name.startswith("/"):
                assert name.startswith((f"/{folder}/", *allowed)), (path, name)
            assert name not in banned | {"magic_insert", "cv2", "diffusers", "peft"}, path
            assert not (on_loading and name in SLOW), path


@pytest.mark.parametrize("node", NODES)
def test_every_node_explains_itself(node):
    schema = node.define_schema()
    page = (PACK / "web" / "docs" / f"{schema.node_id}.md").read_text("utf-8")
    assert schema.description
    assert all(field.tooltip for field in (*schema.inputs, *schema.outputs))
    assert [field.id for field in schema.inputs if f"`{field.id}`" not in page] == []


def test_input_names_and_order_are_kept():
    """Saved workflows hold widget values by position. New inputs go at the end."""
    released = {
        "PersonalizeSubject": "model clip vae image mask name noun recipe steps resolution seed mask_marks",
        "LoadSubject": "model clip subject strength",
        "StyleInject": "model clip_vision adapter style strength blocks start end",
        "DeshadowPaste": "subject scene mask depth occlusion x y size rotation flip mask_marks",
        "Harmonize": "composite strength",
        "CastShadow": "composite light direction elevation "
        "softness strength reflection roughness falloff lift",
        "BootstrappedInsert": "composite model vae positive negative "
        "seed steps cfg sampler_name scheduler denoise resolution relight",
        "SplitLayers": "composite shadow_strength light_strength",
        "SaveLayers": "composite filename_prefix",
        "LoadPictures": "folder",
        "PairPrompts": "count style seed",
        "MakePairs": "model vae positive images masks negative name "
        "seed steps cfg sampler_name scheduler resolution erase mask_marks",
        "LoadPairs": "name",
        "FilterPairs": "pairs strictness keep reject",
        "AdaptInsertModel": "model vae pairs insert remove name steps rank learning_rate seed",
        "LoadMureStitch": "checkpoint clip_vision",
        "MureStitchFinetune": "model vae encoder references reference_masks "
        "name recipe steps resolution seed mask_marks",
        "MureStitchMultiRef": "model vae encoder references reference_masks scene box_mask "
        "left top right bottom seed count steps cfg sampler_name scheduler resolution mask_marks",
        "SuggestPose": "scene noun wish x y size",
        "PosePrompt": "reply template",
        "Score": "image subject scene mask subject_mask "
        "description detailed_description style_description dino mask_marks",
    }
    found = {
        schema.node_id: " ".join(field.id for field in schema.inputs)
        for schema in (n.define_schema() for n in NODES)
    }
    for name, inputs in released.items():
        assert found[f"MagicInsert{name}"].startswith(inputs)
