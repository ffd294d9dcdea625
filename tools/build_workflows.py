"""The source of the example workflows. Run it to write `workflows/` again."""

import json
import tempfile
from pathlib import Path
from typing import Any

from ..models import catalog
from .comfyui import PACK
from .graph import Graph, Node, Output
from .live_server import serve

# Core nodes that 0.3.75 lacks, so that any host builds the same files. A test checks them.
NEWER_CORE = {
    "LoadBackgroundRemovalModel": {
        "input": {"required": {"bg_removal_name": ["COMBO", {}]}},
        "output": ["BACKGROUND_REMOVAL"],
        "output_name": ["bg_model"],
    },
    "RemoveBackground": {
        "input": {"required": {"bg_removal_model": ["BACKGROUND_REMOVAL", {}], "image": ["IMAGE", {}]}},
        "output": ["MASK"],
        "output_name": ["mask"],
    },
}

INSTANT_NOTE = """Load a subject and a scene, **drag the subject into place**, and press Run.

The subject needs a plain backdrop or a transparent one. Otherwise wire Remove Background into `mask`.

This workflow uses no model. It is a classical approximation, not the paper's method."""

MAGIC_NOTE = """1. Load a subject and a scene, and set `noun` to what the subject is.
2. **Drag the subject into place**, and press Run.

The first run trains the subject and saves it. Moving it afterwards runs only the last two groups.

"""
TRACED = "ControlNet holds the subject's pose and outline."
REPOSED = "The prompt sets the pose and attributes. Keep `<subject>` in it."


def instant(graph: Graph) -> None:
    subject, scene = _pictures(graph, INSTANT_NOTE)
    _save(graph, _place(graph, subject["image"], subject["mask"], scene, {}))


def magic_insert(graph: Graph, *, traced: bool) -> None:
    subject, scene = _pictures(graph, MAGIC_NOTE + (TRACED if traced else REPOSED))
    graph.group("Learn the subject and the style", 380)
    base = graph.add("CheckpointLoaderSimple", "Checkpoint", 130, ckpt_name=catalog.SDXL.name)
    learned = graph.add(
        "MagicInsertPersonalizeSubject",
        "Personalize Subject",
        520,
        **{name: base[name] for name in ("model", "clip", "vae")},
        image=subject["image"],
        mask=subject["mask"],
        name="robot",
        noun="robot",
    )
    graph.column(380)
    vision = graph.add("CLIPVisionLoader", "CLIP Vision", 90, clip_name=catalog.CLIP_VISION.name)
    styled = graph.add(
        "MagicInsertStyleInject",
        "Style Inject",
        250,
        model=learned["model"],
        clip_vision=vision["clip_vision"],
        adapter=catalog.STYLE_ADAPTER.name,
        style=scene["image"],
    )
    pose = "" if traced else " sitting and waving"
    positive = _prompt(
        graph, "Subject prompt", learned, f"a <subject>{pose}, full body, on a plain background"
    )
    negative = _prompt(graph, "Negative prompt", base, "cropped, blurry, text, watermark")

    graph.group("Paint it in that style", 340)
    guided = (
        _trace(graph, learned, positive, negative) if traced else {"positive": positive, "negative": negative}
    )
    latent = graph.add("EmptyLatentImage", "Canvas", 150, width=1024, height=1024)
    sampler = graph.add(
        "KSampler",
        "Sampler",
        480,
        model=styled["model"],
        **guided,
        latent_image=latent["latent"],
        steps=30,
        cfg=5.0,
        sampler_name="dpmpp_2m",
        scheduler="karras",
    )
    graph.column(340)
    painted = graph.add("VAEDecode", "Decode", 80, samples=sampler["latent"], vae=base["vae"])["image"]
    matting = graph.add(
        "LoadBackgroundRemovalModel", "Matting model", 90, bg_removal_name=catalog.MATTING.name
    )
    matte = graph.add(
        "RemoveBackground", "Remove Background", 80, bg_removal_model=matting["bg_model"], image=painted
    )
    graph.add("PreviewImage", "Styled subject", 360, images=painted)

    # The subject is in the scene's style already, so it needs only the local light.
    placed = _place(graph, painted, matte["mask"], scene, {"strength": 0.25})
    graph.column(360)
    inserted = graph.add(
        "MagicInsertBootstrappedInsert",
        "Bootstrapped Insert",
        560,
        composite=placed["composite"],
        model=base["model"],
        vae=base["vae"],
        positive=_prompt(graph, "Shadow prompt", base, "standing on the ground, casting a shadow"),
        negative=negative,
    )
    _save(graph, inserted)


def _pictures(graph: Graph, note: str) -> tuple[Node, Node]:
    graph.group("Pictures", 320)
    graph.note(note, 200)
    return (
        graph.add("LoadImage", "Subject", 340, image="magic-insert-subject.png"),
        graph.add("LoadImage", "Scene", 340, image="magic-insert-scene.jpg"),
    )


def _prompt(graph: Graph, title: str, source: Node, text: str) -> Output:
    return graph.add("CLIPTextEncode", title, 140, clip=source["clip"], text=text)["conditioning"]


def _trace(graph: Graph, learned: Node, positive: Output, negative: Output) -> dict[str, Output]:
    edges = graph.add("Canny", "Canny", 120, image=learned["portrait"], low_threshold=0.2, high_threshold=0.5)
    network = graph.add("ControlNetLoader", "ControlNet", 90, control_net_name=catalog.CANNY.name)
    applied = graph.add(
        "ControlNetApplyAdvanced",
        "Apply ControlNet",
        240,
        positive=positive,
        negative=negative,
        control_net=network["control_net"],
        image=edges["image"],
        strength=0.6,
    )
    graph.column(340)
    return {name: applied[name] for name in ("positive", "negative")}


def _place(graph: Graph, subject: Output, mask: Output, scene: Node, harmony: dict[str, float]) -> Node:
    graph.group("Place and light", 520)
    pasted = graph.add(
        "MagicInsertDeshadowPaste", "Deshadow Paste", 780, subject=subject, scene=scene["image"], mask=mask
    )
    graph.column(400)
    matched = graph.add("MagicInsertHarmonize", "Harmonize", 110, composite=pasted["composite"], **harmony)
    return graph.add("MagicInsertCastShadow", "Cast Shadow", 680, composite=matched["composite"])


def _save(graph: Graph, last: Node) -> None:
    graph.group("Save", 520)
    graph.add("SaveImage", "Picture", 560, images=last["image"], filename_prefix="magic-insert/picture")
    graph.add("MagicInsertSaveLayers", "Save Layers", 100, composite=last["composite"])


def files(definitions: dict[str, Any]) -> dict[Path, str]:
    """The text of every workflow file, by its path."""
    graphs = {
        name: Graph(definitions | NEWER_CORE) for name in ("instant", "magic-insert", "magic-insert-repose")
    }
    instant(graphs["instant"])
    magic_insert(graphs["magic-insert"], traced=True)
    magic_insert(graphs["magic-insert-repose"], traced=False)
    return {
        PACK / "workflows" / folder / f"{name}.json": json.dumps(content, indent=1) + "\n"
        for name, graph in graphs.items()
        for folder, content in (("", graph.ui_format()), ("api", graph.api_format()))
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as base, serve(Path(base)) as server:
        for path, text in files(server.request("/object_info")).items():
            path.write_text(text, "utf-8", newline="\n")
