"""The groups of nodes that the example workflows share."""

from typing import Any, NamedTuple

from ..models import catalog
from .graph import Graph, Node, Output

SUBJECT, SCENE = "magic-insert-subject.png", "magic-insert-scene.jpg"
INSERT = (
    "Add the shadow that the main subject casts on the ground, and its reflection if the ground is shiny. "
    "Match the light and the style of the picture. Change nothing else."
)
REMOVE = (
    "Remove the main subject, with its shadow and its reflection. Continue the ground and the background "
    "behind it. Change nothing else."
)
RESTYLE = (
    "The subject of image 2 has been pasted into image 1. Repaint it there in the art style, palette and "
    "light of image 1. Keep its identity, pose, size and position. Add its shadow on the ground, and its "
    "reflection if the ground is shiny. Change nothing else."
)
CANDIDATES = 3  # for Pick Best
FEW_STEPS = {"steps": 4, "cfg": 1.0}  # klein is distilled


class Klein(NamedTuple):
    model: Output
    text: Node
    vae: Output


def pictures(graph: Graph, note: str, subject: Any = None, scene: Any = None) -> tuple[Node, Node]:
    """Each is a file for Load Picture, or the title and folder of a Load Pictures."""
    graph.group("Pictures", 320)
    graph.note(note, 300)
    first, second = (
        graph.add("MagicInsertLoadPictures", given[0], 150, folder=given[1])
        if isinstance(given, tuple)
        else graph.add("MagicInsertLoadPicture", title, 340, image=given)
        for title, given in (("Subject", subject or SUBJECT), ("Scene", scene or SCENE))
    )
    return first, second


def prompt(graph: Graph, title: str, source: Node, text: Any) -> Output:
    return graph.add("CLIPTextEncode", title, 140, clip=source["clip"], text=text)["conditioning"]


def sdxl(graph: Graph) -> Node:
    return graph.add("CheckpointLoaderSimple", "Checkpoint", 130, ckpt_name=catalog.SDXL.name)


def klein(graph: Graph) -> Klein:
    model = graph.add("UNETLoader", "Insertion model", 110, unet_name=catalog.KLEIN.name)
    text = graph.add("CLIPLoader", "Its text encoder", 130, clip_name=catalog.KLEIN_TEXT.name, type="flux2")
    return Klein(
        model["model"], text, graph.add("VAELoader", "Its VAE", 80, vae_name=catalog.KLEIN_VAE.name)["vae"]
    )


def styled(graph: Graph, model: Output, scene: Output) -> Output:
    vision = graph.add("CLIPVisionLoader", "CLIP Vision", 90, clip_name=catalog.CLIP_VISION.name)
    inputs = {"clip_vision": vision["clip_vision"], "adapter": catalog.STYLE_ADAPTER.name, "style": scene}
    return graph.add("MagicInsertStyleInject", "Style Inject", 250, model=model, **inputs)["model"]


def portrait(graph: Graph, subject: dict[str, Output]) -> Node:
    return graph.add("MagicInsertSubjectPortrait", "Subject Portrait", 150, **subject)


def traced(graph: Graph, portrait: Node, prompts: dict[str, Output]) -> dict[str, Output]:
    """Canny misses a pale edge on white, so the mask's own outline is laid over its lines."""
    inner = graph.add("Canny", "Canny", 120, image=portrait["image"], low_threshold=0.2, high_threshold=0.5)
    lines = {"image1": inner["image"], "image2": portrait["outline"], "blend_factor": 1.0}
    edges = graph.add("ImageBlend", "Add the outline", 130, **lines, blend_mode="screen")
    network = graph.add("ControlNetLoader", "ControlNet", 90, control_net_name=catalog.CANNY.name)
    inputs = {"control_net": network["control_net"], "image": edges["image"], "strength": 0.6}
    applied = graph.add("ControlNetApplyAdvanced", "Apply ControlNet", 240, **prompts, **inputs)
    graph.column(340)
    return {name: applied[name] for name in prompts}


def painted(
    graph: Graph, model: Output, vae: Output, prompts: dict[str, Output], start: Output | None = None
) -> Output:
    """SDXL's candidates, from noise or from `start`."""
    if start is None:
        latent = graph.add("EmptyLatentImage", "Canvas", 150, width=1024, height=1024, batch_size=CANDIDATES)
    else:
        encoded = graph.add("VAEEncode", "Encode", 80, pixels=start, vae=vae)["latent"]
        latent = graph.add("RepeatLatentBatch", "Candidates", 80, samples=encoded, amount=CANDIDATES)
    settings = {"steps": 30, "cfg": 5.0, "sampler_name": "dpmpp_2m", "scheduler": "karras"}
    settings["denoise"] = 1.0 if start is None else 0.6
    sampler = graph.add(
        "KSampler", "Sampler", 480, model=model, **prompts, latent_image=latent["latent"], **settings
    )
    graph.column(340)
    return graph.add("VAEDecode", "Decode", 80, samples=sampler["latent"], vae=vae)["image"]


def selected(graph: Graph, source: Node | Output, title: str = "Select Subject") -> dict[str, Output]:
    """The `image` of a loader or of a model, and the `mask` of its subject."""
    inputs = {"image": source} if isinstance(source, Output) else _loaded(source)
    return inputs | {"mask": graph.add("MagicInsertSelectSubject", title, 640, **inputs)["mask"]}


def staged(graph: Graph, scene: Node) -> dict[str, Output]:
    """Deshadow Paste's `scene`, and its `occlusion`."""
    front = graph.add("MagicInsertSelectForeground", "Select Foreground", 540, **_loaded(scene))
    return {"scene": scene["image"], "occlusion": front["mask"]}


def _loaded(loader: Node) -> dict[str, Output]:
    return {"image": Output(loader, 0), "mask": Output(loader, 1)}


def placed(
    graph: Graph, suffix: str = "", harmony: float = 0.7, *, shadow: bool = True, **paste: Any
) -> Node:
    graph.group(f"Place and light{suffix}", 520)
    pasted = graph.add("MagicInsertDeshadowPaste", f"Deshadow Paste{suffix}", 780, **paste)
    graph.column(400)
    last = graph.add(
        "MagicInsertHarmonize", f"Harmonize{suffix}", 190, composite=pasted["composite"], strength=harmony
    )
    if shadow:
        last = graph.add("MagicInsertCastShadow", f"Cast Shadow{suffix}", 820, composite=last["composite"])
    return last


def inserted(graph: Graph, last: Node, **inputs: Any) -> Node:
    """With klein, unless `inputs` brings another model."""
    if "model" not in inputs:
        graph.group("Shadow and reflection", 360)
        model, text, vae = klein(graph)
        inputs = {
            "model": model,
            "vae": vae,
            "positive": prompt(graph, "Shadow prompt", text, INSERT),
            **FEW_STEPS,
        }
    graph.column(360)
    return graph.add(
        "MagicInsertBootstrappedInsert", "Bootstrapped Insert", 600, composite=last["composite"], **inputs
    )


def save(graph: Graph, last: Node) -> None:
    graph.group("Save", 520)
    layered = "composite" in last.definition["output_name"]
    # Bypassing a node passes its composite on, but not its image.
    flat = graph.add("MagicInsertFlatten", "Flatten", 40, composite=last["composite"]) if layered else last
    graph.add("MagicInsertSavePicture", "Picture", 560, images=flat["image"])
    if layered:
        graph.add("MagicInsertSaveLayers", "Save Layers", 130, composite=last["composite"])
