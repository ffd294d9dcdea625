"""The source of the example workflows."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ..models import catalog
from . import workflow_parts as parts
from .graph import Graph, Node, Output

DRAG = "Load a subject and a scene, **drag the subject into place**, and press Run.\n\n"
SELECT = "If Select Subject's outline is wrong, click to add, right-click to remove, or drag a box."
BEHIND = "\n\nTo stand the subject behind something, click that thing in Select Foreground."
CLASSICAL = (
    "\n\nThe colours and shadow use no model. They are a classical approximation, not the paper's method."
)
LEARNING = """1. Load a subject and a scene, and set `noun` to what the subject is.
2. Check the outline in Select Subject: that is what is learned.
3. **Drag the subject into place**, and press Run.

The first run trains the subject and saves it. Later runs find it again.

"""
STITCHING = """1. Put 1 to 10 photos of one object in a folder under `input`, and name it in References.
2. Page through them in Select Subject, and correct any outline.
3. Load a scene, **drag the box**, and press Run.

The first run learns the object and saves it. \
`lora` fits a small card; `paper` is as published, and needs 15 GB."""
UNWANTED = "cropped, blurry, text, watermark"


def _subject(graph: Graph, source: Node | Output, title: str = "Select Subject") -> dict[str, Any]:
    """Deshadow Paste's `subject` and `mask`."""
    found = parts.selected(graph, source, title)
    return {"subject": found["image"], "mask": found["mask"]}


def _inputs(graph: Graph, subject: Node, scene: Node, *, foreground: bool = True) -> dict[str, Any]:
    graph.group("Select", 420)
    return _subject(graph, subject) | (
        parts.staged(graph, scene) if foreground else {"scene": Output(scene, 0)}
    )


def instant(graph: Graph) -> None:
    subject, scene = parts.pictures(graph, DRAG + SELECT + BEHIND + CLASSICAL)
    parts.save(graph, parts.placed(graph, **_inputs(graph, subject, scene)))


def two_subjects(graph: Graph) -> None:
    note = (
        "Drag both subjects into place. The one whose feet are lower stands in front. "
        "The second shares the first one's foreground and light.\n\n" + SELECT + BEHIND + CLASSICAL
    )
    subject, scene = parts.pictures(graph, note)
    graph.column(320)
    other = graph.add("MagicInsertLoadPicture", "Second subject", 340, image="magic-insert-subject-2.png")
    inputs = _inputs(graph, subject, scene)
    graph.column(420)
    second = _subject(graph, other, "Select Subject 2")
    first = parts.placed(graph, **inputs, x=0.42, y=0.82, size=0.38)
    parts.save(
        graph,
        parts.placed(
            graph,
            " 2",
            **second,
            scene=scene["image"],
            composite=first["composite"],
            x=0.6,
            y=0.92,
            size=0.44,
        ),
    )


def many_scenes(graph: Graph) -> None:
    note = (
        "Name a folder of scenes under `input`; they may differ in size. "
        "The subject goes to the same spot in each."
    )
    loaded = parts.pictures(graph, note + CLASSICAL, scene=("Scenes", "magic-insert-scenes"))
    parts.save(graph, parts.placed(graph, **_inputs(graph, *loaded, foreground=False), y=0.94, size=0.4))


def behind_things(graph: Graph) -> None:
    subject, scene = parts.pictures(graph, DRAG + "Whatever is nearer than its feet hides it." + CLASSICAL)
    inputs = _inputs(graph, subject, scene, foreground=False)
    graph.group("Depth", 340)
    model = graph.add("LoadDA3Model", "Depth model", 170, model_name=catalog.DEPTH.name)
    geometry = graph.add(
        "DA3Inference", "Estimate depth", 170, da3_model=model["da3_model"], image=scene["image"]
    )
    depth = graph.add("DA3Render", "Depth map", 150, da3_geometry=geometry["da3_geometry"])["image"]
    graph.add("PreviewImage", "Depth preview", 280, images=depth)
    parts.save(graph, parts.placed(graph, **inputs, depth=depth))


def generated_shadow(graph: Graph) -> None:
    note = DRAG + (
        "An edit model paints the shadow and reflection. To use a LoRA from `bootstrap`, "
        "add it after the model."
    )
    last = parts.placed(graph, **_inputs(graph, *parts.pictures(graph, note)), shadow=False)
    parts.save(graph, parts.inserted(graph, last))


def restyle(graph: Graph) -> None:
    note = DRAG + (
        "An edit model repaints the subject in the scene's style, with its shadow, in four steps and with no "
        "training. For another try, change `seed`.\n\n"
        "This is the pack's own shortcut. The paper's method is `magic-insert`."
    )
    inputs = _inputs(graph, *parts.pictures(graph, note))
    graph.group("Place", 520)
    pasted = graph.add("MagicInsertDeshadowPaste", "Deshadow Paste", 780, **inputs)
    graph.group("Repaint it where it stands", 360)
    model, text, vae = parts.klein(graph)
    inputs = {
        "model": model,
        "vae": vae,
        "positive": parts.prompt(graph, "Restyle prompt", text, parts.RESTYLE),
    }
    graph.column(360)
    inputs |= {"composite": pasted["composite"], **parts.FEW_STEPS}
    parts.save(graph, graph.add("MagicInsertRestyle", "Restyle", 600, **inputs))


def magic_insert(
    graph: Graph, note: str, *, pose: str = "", by_llm: bool = False, sdxl_only: bool = False
) -> None:
    subject, scene = parts.pictures(graph, LEARNING + note)
    graph.group("Select", 420)
    found, stage = parts.selected(graph, subject), parts.staged(graph, scene)
    text, where = (
        _llm_pose(graph, scene) if by_llm else (f"a <subject>{pose}, full body, on a plain background", {})
    )
    graph.group("Learn the subject and the style", 380)
    base = parts.sdxl(graph)
    inputs = {name: base[name] for name in ("model", "clip", "vae")} | found
    learned = graph.add(
        "MagicInsertPersonalizeSubject", "Personalize Subject", 520, **inputs, name="robot", noun="robot"
    )
    graph.column(380)
    model = parts.styled(graph, learned["model"], scene["image"])
    prompts = _prompts(graph, learned, base, text)
    negative = prompts["negative"]

    graph.group("Paint it in that style", 340)
    if not (pose or by_llm or sdxl_only):
        prompts = parts.traced(graph, parts.portrait(graph, found), prompts)
    picture = parts.painted(graph, model, base["vae"], prompts)
    if not sdxl_only:
        return _finish(graph, picture, found, stage | where)
    last = _placed(graph, picture, found, stage, shadow=True)
    graph.group("Refine the shadow", 360)
    positive = parts.prompt(graph, "Shadow prompt", base, "standing on the ground, casting a shadow")
    inputs = {"model": base["model"], "vae": base["vae"], "positive": positive, "negative": negative}
    return parts.save(graph, parts.inserted(graph, last, **inputs))


def no_training(graph: Graph) -> None:
    note = DRAG + (
        "Say what the subject is in Noun. This is InstantStyle with ControlNet, "
        "the paper's strongest baseline."
    )
    subject, scene = parts.pictures(
        graph, note + " It keeps the outline, but less of the subject's identity."
    )
    graph.group("Select", 420)
    found, stage = parts.selected(graph, subject), parts.staged(graph, scene)
    _restyle(graph, found, stage, "a [noun], full body, on a plain background")


def murestitch(graph: Graph, *, restyled: bool = False) -> None:
    note = STITCHING + "\n\nSDXL then repaints it in the scene's style. Say what it is in Noun." * restyled
    photos, scene = parts.pictures(graph, note, subject=("References", "magic-insert-object"))
    graph.group("Select", 420)
    found = parts.selected(graph, photos)
    graph.group("Learn the object", 380)
    loaded = graph.add(
        "MagicInsertLoadMureStitch", "Load MureStitch", 130, checkpoint=catalog.OBJECTSTITCH.name
    )
    inputs = {name: loaded[name] for name in ("model", "vae", "encoder")}
    inputs |= {"references": found["image"], "reference_masks": found["mask"]}
    tuned = graph.add(
        "MagicInsertMureStitchFinetune", "MureStitch Finetune", 520, **inputs, name="robot", recipe="lora"
    )
    graph.group("Paint it into the box", 520)
    inputs |= {"model": tuned["model"], "scene": scene["image"]}
    box = {"left": 0.4, "top": 0.45, "right": 0.6}
    stitched = graph.add("MagicInsertMureStitchMultiRef", "MureStitch Multi-Ref", 960, **inputs, **box)
    if not restyled:
        return parts.save(graph, stitched)
    where = {"scene": scene["image"]} | {name: stitched[name] for name in ("x", "y", "size")}
    graph.column(420)
    posed = parts.selected(graph, stitched["close_up"], "Select the painted object")
    return _restyle(graph, posed, where, "a [noun]", from_picture=True)


def bootstrap(graph: Graph) -> None:
    graph.group("Stylised pictures", 380)
    graph.note(
        "Teaches the insertion model a style from its own work.\n\n1. Set `style`, "
        "or leave it empty for many.\n"
        "2. Run only Filter Pairs, read its sheet, and overrule it where you differ.\n3. Run all. "
        "The LoRA goes to "
        "`models/loras/insertion`; add it after the insertion model in any workflow.\n\n"
        "For your own pictures, wire Load Pictures in place of Decode.",
        300,
    )
    model, text, vae = parts.klein(graph)
    graph.column(340)
    listed = graph.add("MagicInsertPairPrompts", "Pair Prompts", 170)
    positive = parts.prompt(graph, "Encode the prompts", text, listed["prompts"])
    canvas = graph.add("EmptyFlux2LatentImage", "Canvas", 150, width=768, height=768)["latent"]
    graph.column(340)
    inputs = {
        "model": model,
        "positive": positive,
        "negative": positive,
        "latent_image": canvas,
        "seed": listed["seeds"],
    }
    sampler = graph.add(
        "KSampler", "Sampler", 480, **inputs, **parts.FEW_STEPS, sampler_name="euler", scheduler="simple"
    )
    pictures = graph.add("VAEDecode", "Decode", 80, samples=sampler["latent"], vae=vae)["image"]
    graph.group("Make pairs", 420)
    masks = parts.selected(graph, pictures)["mask"]
    graph.column(360)
    remove = parts.prompt(graph, "Removal prompt", text, parts.REMOVE)
    inputs = {"model": model, "vae": vae, "positive": remove, "images": pictures, "masks": masks}
    made = graph.add("MagicInsertMakePairs", "Make Pairs", 480, **inputs, **parts.FEW_STEPS)
    graph.group("Filter them", 900)
    kept = graph.add("MagicInsertFilterPairs", "Filter Pairs", 900, pairs=made["pairs"])
    graph.group("Adapt the model", 400)
    base = graph.add("UNETLoader", "Base model, to train on", 110, unet_name=catalog.KLEIN_BASE.name)
    insert = parts.prompt(graph, "Shadow prompt", text, parts.INSERT)
    inputs = {"model": base["model"], "vae": vae, "pairs": kept["pairs"], "insert": insert, "remove": remove}
    graph.add("MagicInsertAdaptInsertModel", "Adapt Insert Model", 520, **inputs)


def _llm_pose(graph: Graph, scene: Node) -> tuple[Output, dict[str, Output]]:
    graph.group("Choose a pose", 480)
    spot = graph.add("MagicInsertSuggestPose", "Suggest Pose", 660, scene=scene["image"], noun="robot")
    graph.column(360)
    llm = graph.add("CLIPLoader", "Vision LLM", 130, clip_name=catalog.VISION_LLM.name)
    reply = graph.add(
        "TextGenerate", "Ask it", 340, clip=llm["clip"], prompt=spot["instruction"], image=spot["images"]
    )
    text = graph.add("MagicInsertPosePrompt", "Pose Prompt", 110, reply=reply["generated_text"])["prompt"]
    graph.add("PreviewAny", "The prompt", 140, source=text)
    return text, {name: spot[name] for name in ("x", "y", "size")}


def _prompts(graph: Graph, positive: Node, negative: Node, text: object) -> dict[str, Output]:
    return {
        "positive": parts.prompt(graph, "Subject prompt", positive, text),
        "negative": parts.prompt(graph, "Negative prompt", negative, UNWANTED),
    }


def _restyle(
    graph: Graph,
    subject: dict[str, Output],
    where: dict[str, Output],
    text: str,
    *,
    from_picture: bool = False,
) -> None:
    graph.group("Take the scene's style", 380)
    base = parts.sdxl(graph)
    model = parts.styled(graph, base["model"], where["scene"])
    graph.column(340)
    noun = graph.add("PrimitiveString", "Noun", 80, value="toy robot")["string"]
    filled = graph.add("StringReplace", "Prompt", 260, string=text, find="[noun]", replace=noun)["string"]
    prompts = _prompts(graph, base, base, filled)
    graph.group("Paint it in that style", 340)
    portrait = parts.portrait(graph, subject)
    guided, start = parts.traced(graph, portrait, prompts), portrait["image"] if from_picture else None
    _finish(graph, parts.painted(graph, model, base["vae"], guided, start), subject, where)


def _placed(
    graph: Graph, candidates: Output, original: dict[str, Output], where: dict[str, Output], *, shadow: bool
) -> Node:
    graph.column(440)
    wanted = {"subject": original["image"], "subject_mask": original["mask"], "scene": where["scene"]}
    best = graph.add("MagicInsertPickBest", "Pick Best", 700, candidates=candidates, **wanted)
    graph.add("PreviewImage", "Styled subject", 360, images=best["image"])
    graph.column(420)
    # It keeps Pick Best's mask, and is where the artist corrects that.
    painted = {"image": best["image"], "mask": best["mask"], "mask_use": "keep"}
    mask = graph.add("MagicInsertSelectSubject", "Select the styled subject", 640, **painted)["mask"]
    # The subject is in the scene's style already, so it needs only the local light.
    return parts.placed(graph, "", 0.25, shadow=shadow, subject=best["image"], mask=mask, **where)


def _finish(graph: Graph, candidates: Output, original: dict[str, Output], where: dict[str, Output]) -> None:
    last = _placed(graph, candidates, original, where, shadow=False)
    parts.save(graph, parts.inserted(graph, last))


WORKFLOWS: dict[str, Callable[[Graph], None]] = {
    "instant": instant,
    "two-subjects": two_subjects,
    "many-scenes": many_scenes,
    "behind-things": behind_things,
    "generated-shadow": generated_shadow,
    "restyle": restyle,
    "magic-insert": partial(magic_insert, note="ControlNet holds the subject's pose and outline."),
    "magic-insert-repose": partial(
        magic_insert,
        note="The prompt sets the pose and attributes. Keep `<subject>` in it.",
        pose=" sitting and waving",
    ),
    "magic-insert-llm": partial(
        magic_insert, note="Drag in Suggest Pose. A vision LLM picks a pose for that spot.", by_llm=True
    ),
    "magic-insert-sdxl": partial(
        magic_insert, note="The smallest download: SDXL also refines the shadow.", sdxl_only=True
    ),
    "no-training": no_training,
    "bootstrap": bootstrap,
    "murestitch": murestitch,
    "murestitch-styled": partial(murestitch, restyled=True),
}
