"""Running the example workflows on a CPU, with seeded weights."""

import json
from pathlib import Path
from typing import Any

import torch

from ..commands.workflows import Prompt, api_workflow
from ..compositing.images import to_pil
from . import pretrained, seeded
from .comfyui import PACK
from .live_server import Server
from .newer_core import NEWER_CORE

SMALL = {"steps": 2, "resolution": 128, "count": 2, "strictness": 0}
SMALL |= {"width": 128, "height": 128, "batch_size": 1, "amount": 1}


def seeded_options(base: Path, size: str) -> list[str]:
    """The options that serve seeded model files, which are written once and kept in `.cache`."""
    models = PACK / ".cache" / f"seeded-{size}"
    editors = models.with_name(f"seeded-{'klein' if seeded.has_klein() else 'kontext'}")
    seeded.write_models(models, size)
    seeded.write_objectstitch(models)
    seeded.write_edit_models(editors)
    paths = {root.name: {kind.name: str(kind) for kind in root.iterdir()} for root in (models, editors)}
    (base / "paths.yaml").write_text(json.dumps(paths), "utf-8")
    return ["--extra-model-paths-config", str(base / "paths.yaml"), *pretrained.server_options()[1:]]


def node(kind: str, **inputs: Any) -> dict[str, Any]:
    return {"class_type": kind, "inputs": inputs, "_meta": {"title": kind}}


def for_the_cpu(name: str, server: Server) -> Prompt:
    """The workflow at a small size, with fixed answers in place of core's depth and LLM nodes.

    0.3.75 lacks those, and with random weights they would find no ground or pose.
    """
    to_pil(torch.linspace(0, 1, 200)[None, :, None].expand(1, 200, 300)).save(server.base / "input/depth.png")
    answers = {
        "DA3Render": node("LoadImage", image="depth.png"),
        "TextGenerate": node("PrimitiveString", value="<think>Hm.</think>\nPOSE: (waving:2)"),
    }
    prompt: Prompt = {}
    for key, each in api_workflow(name).items():
        if each["class_type"] in NEWER_CORE:
            prompt |= {key: answers[each["class_type"]]} if each["class_type"] in answers else {}
            continue
        prompt[key], inputs = each, each["inputs"]
        inputs |= {field: value for field, value in SMALL.items() if field in inputs}
        inputs |= {"count": 1} if "left" in inputs else {}
    return prompt
