"""The groups of nodes that the example workflows share."""

from functools import partial
from typing import Any, NamedTuple

from ..models import catalog
from .graph import NOTE, Graph, Node, Output
from .layout import Group, Row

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

# The steps are narrow, so that they all fit a laptop's screen.
START = Group("Start here", Row.STEPS, 300, 0)
PICTURES = Group("Load", Row.STEPS, 250, 1)
SELECT = Group("Check the outline", Row.STEPS, 340, 2)
NAME = Group("Say what it is", Row.STEPS, 310, 3)
PLACE = Group("Drag it into place", Row.STEPS, 430, 4)
REPAINT = Group("Repaint", Row.STEPS, 310, 5)
RESULT = Group("Run", Row.STEPS, 440, 6)


def adjustment(title: str, width: int = 360) -> Group:
    return Group(title, Row.ADJUSTMENTS, width)


FOREGROUND = adjustment("Stand it behind something")
WORDS = adjustment("Paint it again", 300)


class Klein(NamedTuple):
    model: Output
    text: Node
    vae: Output


def read_me(graph: Graph) -> None:
    """The first node. Its text comes last, since it names the downloads of all the others."""
    graph.show(START, NOTE, "Read me")


def pictures(graph: Graph, subject: Any = None, scene: Any = None) -> tuple[Node, Node]:
    """Each is a file for Load Picture, or the title and folder of a Load Pictures."""
    read_me(graph)
    first, second = (
        graph.show(PICTURES, "MagicInsertLoadPictures", given[0], folder=given[1])
        if isinstance(given, tuple)
        else graph.show(PICTURES, "MagicInsertLoadPicture", title, image=given)
        for title, given in (("Subject", subject or SUBJECT), ("Scene", scene or SCENE))
    )
    return first, second


def prompt(
    graph: Graph,
    title: str,
    source: Node,
    text: Any,
    group: Group | None = None,
    kind: str = "CLIPTextEncode",
) -> Output:
    group = group or Group(graph.machinery)
    return graph.show(group, kind, title, clip=source["clip"], text=text)["conditioning"]


# A prompt that seldom changes, for an encoder that is slow to load.
instruction = partial(prompt, kind="MagicInsertStoredPrompt")


def sdxl(graph: Graph) -> Node:
    graph.machinery = "SDXL and the style"
    return graph.add("CheckpointLoaderSimple", "Checkpoint", ckpt_name=catalog.SDXL.name)


def klein(graph: Graph) -> Klein:
    graph.machinery = "FLUX.2 klein"
    model = graph.add("UNETLoader", "Insertion model", unet_name=catalog.KLEIN.name)
    text = graph.add("CLIPLoader", "Its text encoder", clip_name=catalog.KLEIN_TEXT.name, type="flux2")
    return Klein(
        model["model"], text, graph.add("VAELoader", "Its VAE", vae_name=catalog.KLEIN_VAE.name)["vae"]
    )


def styled(graph: Graph, model: Output, scene: Output) -> Output:
    vision = graph.add("CLIPVisionLoader", "CLIP Vision", clip_name=catalog.CLIP_VISION.name)
    inputs = {"clip_vision": vision["clip_vision"], "adapter": catalog.STYLE_ADAPTER.name, "style": scene}
    return graph.add("MagicInsertStyleInject", "Style Inject", model=model, **inputs)["model"]


def portrait(graph: Graph, subject: dict[str, Output]) -> Node:
    graph.machinery = "Hold the outline"
    return graph.add("MagicInsertSubjectPortrait", "Subject Portrait", **subject)


def traced(graph: Graph, portrait: Node, prompts: dict[str, Output]) -> dict[str, Output]:
    """Canny misses a pale edge on white, so the mask's own outline is laid over its lines."""
    inner = graph.add("Canny", "Canny", image=portrait["image"], low_threshold=0.2, high_threshold=0.5)
    lines = {"image1": inner["image"], "image2": portrait["outline"], "blend_factor": 1.0}
    edges = graph.add("ImageBlend", "Add the outline", **lines, blend_mode="screen")
    network = graph.add("ControlNetLoader", "ControlNet", control_net_name=catalog.CANNY.name)
    inputs = {"control_net": network["control_net"], "image": edges["image"], "strength": 0.6}
    applied = graph.add("ControlNetApplyAdvanced", "Apply ControlNet", **prompts, **inputs)
    return {name: applied[name] for name in prompts}


def painted(
    graph: Graph, model: Output, vae: Output, prompts: dict[str, Output], start: Output | None = None
) -> Output:
    """SDXL's candidates, from noise or from `start`."""
    graph.machinery = "Paint candidates"
    if start is None:
        latent = graph.add("EmptyLatentImage", "Canvas", width=1024, height=1024, batch_size=CANDIDATES)
    else:
        encoded = graph.add("VAEEncode", "Encode", pixels=start, vae=vae)["latent"]
        latent = graph.add("RepeatLatentBatch", "Candidates", samples=encoded, amount=CANDIDATES)
    settings = {"steps": 30, "cfg": 5.0, "sampler_name": "dpmpp_2m", "scheduler": "karras"}
    settings["denoise"] = 1.0 if start is None else 0.6
    sampler = graph.show(
        WORDS, "KSampler", "Sampler", model=model, **prompts, latent_image=latent["latent"], **settings
    )
    return graph.add("VAEDecode", "Decode", samples=sampler["latent"], vae=vae)["image"]


def selected(
    graph: Graph, source: Node | Output, title: str = "Select Subject", group: Group = SELECT
) -> dict[str, Output]:
    """The `image` of a loader or of a model, and the `mask` of its subject."""
    inputs = {"image": source} if isinstance(source, Output) else _loaded(source)
    return inputs | {"mask": graph.show(group, "MagicInsertSelectSubject", title, **inputs)["mask"]}


def staged(graph: Graph, scene: Node) -> dict[str, Output]:
    """Deshadow Paste's `scene`, and its `occlusion`."""
    front = graph.show(FOREGROUND, "MagicInsertSelectForeground", "Select Foreground", **_loaded(scene))
    return {"scene": scene["image"], "occlusion": front["mask"]}


def _loaded(loader: Node) -> dict[str, Output]:
    return {"image": Output(loader, 0), "mask": Output(loader, 1)}


def pasted(graph: Graph, suffix: str = "", **inputs: Any) -> Node:
    """It is a step unless another node says where the subject goes."""
    group = adjustment("Turn or flip it") if isinstance(inputs.get("x"), Output) else PLACE
    return graph.show(group, "MagicInsertDeshadowPaste", f"Deshadow Paste{suffix}", **inputs)


def placed(
    graph: Graph, suffix: str = "", harmony: float = 0.7, *, shadow: bool = True, **paste: Any
) -> Node:
    inputs = {"composite": pasted(graph, suffix, **paste)["composite"], "strength": harmony}
    group = adjustment("Match the colours", 260)
    last = graph.show(group, "MagicInsertHarmonize", f"Harmonize{suffix}", **inputs)
    if not shadow:
        return last
    group = adjustment(f"Move the shadow{suffix}", 520)
    return graph.show(group, "MagicInsertCastShadow", f"Cast Shadow{suffix}", composite=last["composite"])


def inserted(graph: Graph, last: Node, **inputs: Any) -> Node:
    """With klein, unless `inputs` brings another model."""
    if "model" not in inputs:
        model, text, vae = klein(graph)
        inputs = {
            "model": model,
            "vae": vae,
            "positive": instruction(graph, "Shadow prompt", text, INSERT),
            **FEW_STEPS,
        }
    return graph.show(
        adjustment("Try another shadow", 310),
        "MagicInsertBootstrappedInsert",
        "Bootstrapped Insert",
        composite=last["composite"],
        **inputs,
    )


def save(graph: Graph, last: Node) -> None:
    graph.machinery = "Layers"
    layered = "composite" in last.definition["output_name"]
    # Bypassing a node passes its composite on, but not its image.
    flat = graph.add("MagicInsertFlatten", "Flatten", composite=last["composite"]) if layered else last
    graph.show(RESULT, "MagicInsertSavePicture", "Picture", images=flat["image"])
    if layered:
        graph.show(RESULT, "MagicInsertSaveLayers", "Save Layers", composite=last["composite"])
