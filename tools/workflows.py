"""The source of the example workflows."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ..models import catalog
from . import workflow_parts as parts
from .graph import Graph, Node, Output
from .layout import Group, Row

UNWANTED = "cropped, blurry, text, watermark"


def _subject(graph: Graph, source: Node | Output, title: str = "Select Subject") -> dict[str, Any]:
    """Deshadow Paste's `subject` and `mask`."""
    found = parts.selected(graph, source, title)
    return {"subject": found["image"], "mask": found["mask"]}


def _inputs(graph: Graph, subject: Node, scene: Node, *, foreground: bool = True) -> dict[str, Any]:
    return _subject(graph, subject) | (
        parts.staged(graph, scene) if foreground else {"scene": Output(scene, 0)}
    )


def instant(graph: Graph) -> None:
    parts.save(graph, parts.placed(graph, **_inputs(graph, *parts.pictures(graph))))


def two_subjects(graph: Graph) -> None:
    subject, scene = parts.pictures(graph)
    other = graph.show(
        parts.PICTURES, "MagicInsertLoadPicture", "Second subject", image="magic-insert-subject-2.png"
    )
    inputs = _inputs(graph, subject, scene)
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
    loaded = parts.pictures(graph, scene=("Scenes", "magic-insert-scenes"))
    parts.save(graph, parts.placed(graph, **_inputs(graph, *loaded, foreground=False), y=0.94, size=0.4))


def behind_things(graph: Graph) -> None:
    subject, scene = parts.pictures(graph)
    inputs = _inputs(graph, subject, scene, foreground=False)
    graph.machinery = "Depth"
    model = graph.add("LoadDA3Model", "Depth model", model_name=catalog.DEPTH.name)
    geometry = graph.add("DA3Inference", "Estimate depth", da3_model=model["da3_model"], image=scene["image"])
    depth = graph.add("DA3Render", "Depth map", da3_geometry=geometry["da3_geometry"])["image"]
    graph.show(parts.adjustment("Check the depth"), "PreviewImage", "Depth preview", images=depth)
    parts.save(graph, parts.placed(graph, **inputs, depth=depth))


def generated_shadow(graph: Graph) -> None:
    last = parts.placed(graph, **_inputs(graph, *parts.pictures(graph)), shadow=False)
    parts.save(graph, parts.inserted(graph, last))


def restyle(graph: Graph) -> None:
    inputs = _inputs(graph, *parts.pictures(graph))
    pasted = parts.pasted(graph, **inputs)
    model, text, vae = parts.klein(graph)
    inputs = {
        "model": model,
        "vae": vae,
        "positive": parts.instruction(
            graph, "Restyle prompt", text, parts.RESTYLE, parts.adjustment("Change the prompt")
        ),
    }
    inputs |= {"composite": pasted["composite"], **parts.FEW_STEPS}
    parts.save(graph, graph.show(parts.REPAINT, "MagicInsertRestyle", "Restyle", **inputs))


def magic_insert(graph: Graph, *, pose: str = "", by_llm: bool = False, sdxl_only: bool = False) -> None:
    subject, scene = parts.pictures(graph)
    found, stage = parts.selected(graph, subject), parts.staged(graph, scene)
    text, where = (
        _llm_pose(graph, scene) if by_llm else (f"a <subject>{pose}, full body, on a plain background", {})
    )
    base = parts.sdxl(graph)
    inputs = {name: base[name] for name in ("model", "clip", "vae")} | found
    learned = graph.show(
        parts.NAME, "MagicInsertPersonalizeSubject", "Personalize Subject", **inputs, noun="robot"
    )
    model = parts.styled(graph, learned["model"], scene["image"])
    prompts = _prompts(graph, learned, base, text, parts.NAME if pose else parts.WORDS)
    negative = prompts["negative"]

    if not (pose or by_llm or sdxl_only):
        prompts = parts.traced(graph, parts.portrait(graph, found), prompts)
    picture = parts.painted(graph, model, base["vae"], prompts)
    if not sdxl_only:
        return _finish(graph, picture, found, stage | where)
    last = _placed(graph, picture, found, stage, shadow=True)
    graph.machinery = "Refine the shadow"
    positive = parts.prompt(graph, "Shadow prompt", base, "standing on the ground, casting a shadow")
    inputs = {"model": base["model"], "vae": base["vae"], "positive": positive, "negative": negative}
    return parts.save(graph, parts.inserted(graph, last, **inputs))


def no_training(graph: Graph) -> None:
    subject, scene = parts.pictures(graph)
    found, stage = parts.selected(graph, subject), parts.staged(graph, scene)
    _restyle(graph, found, stage, "a [noun], full body, on a plain background")


def murestitch(graph: Graph, *, restyled: bool = False) -> None:
    photos, scene = parts.pictures(graph, subject=("References", "magic-insert-object"))
    found = parts.selected(graph, photos)
    graph.machinery = "ObjectStitch"
    loaded = graph.add("MagicInsertLoadMureStitch", "Load MureStitch", checkpoint=catalog.OBJECTSTITCH.name)
    inputs = {name: loaded[name] for name in ("model", "vae", "encoder")}
    inputs |= {"references": found["image"], "reference_masks": found["mask"]}
    tuned = graph.show(
        parts.NAME if restyled else parts.NAME._replace(title="Choose a recipe"),
        "MagicInsertMureStitchFinetune",
        "MureStitch Finetune",
        **inputs,
        recipe="lora",
    )
    inputs |= {"model": tuned["model"], "scene": scene["image"]}
    box = {"left": 0.4, "top": 0.45, "right": 0.6}
    stitched = graph.show(
        parts.PLACE._replace(title="Drag the box"),
        "MagicInsertMureStitchMultiRef",
        "MureStitch Multi-Ref",
        **inputs,
        **box,
    )
    if not restyled:
        return parts.save(graph, stitched)
    where = {"scene": scene["image"]} | {name: stitched[name] for name in ("x", "y", "size")}
    posed = parts.selected(
        graph, stitched["close_up"], "Select the painted object", parts.adjustment("Check the painted object")
    )
    return _restyle(graph, posed, where, "a [noun]", from_picture=True)


def bootstrap(graph: Graph) -> None:
    parts.read_me(graph)
    model, text, vae = parts.klein(graph)
    graph.machinery = "Paint pictures"
    listed = graph.show(Group("Name a style", Row.STEPS, 300), "MagicInsertPairPrompts", "Pair Prompts")
    positive = parts.prompt(graph, "Encode the prompts", text, listed["prompts"])
    canvas = graph.add("EmptyFlux2LatentImage", "Canvas", width=768, height=768)["latent"]
    inputs = {
        "model": model,
        "positive": positive,
        "negative": positive,
        "latent_image": canvas,
        "seed": listed["seeds"],
    }
    sampler = graph.add(
        "KSampler", "Sampler", **inputs, **parts.FEW_STEPS, sampler_name="euler", scheduler="simple"
    )
    pictures = graph.add("VAEDecode", "Decode", samples=sampler["latent"], vae=vae)["image"]
    graph.machinery = "Prompts"
    masks = parts.selected(graph, pictures, group=parts.adjustment("Check the outlines"))["mask"]
    remove = parts.instruction(graph, "Removal prompt", text, parts.REMOVE)
    inputs = {"model": model, "vae": vae, "positive": remove, "images": pictures, "masks": masks}
    inputs["name"] = listed["name"]
    made = graph.show(
        parts.adjustment("Change the removals"),
        "MagicInsertMakePairs",
        "Make Pairs",
        **inputs,
        **parts.FEW_STEPS,
    )
    kept = graph.show(
        Group("Check the pairs", Row.STEPS, 800),
        "MagicInsertFilterPairs",
        "Filter Pairs",
        pairs=made["pairs"],
    )
    graph.machinery = "Training"
    base = graph.add("UNETLoader", "Base model, to train on", unet_name=catalog.KLEIN_BASE.name)
    insert = parts.instruction(graph, "Shadow prompt", text, parts.INSERT)
    inputs = {"model": base["model"], "vae": vae, "pairs": kept["pairs"], "insert": insert, "remove": remove}
    graph.show(Group("Train", Row.STEPS, 380), "MagicInsertAdaptInsertModel", "Adapt Insert Model", **inputs)


def _llm_pose(graph: Graph, scene: Node) -> tuple[Output, dict[str, Output]]:
    graph.machinery = "Vision LLM"
    spot = graph.show(
        parts.PLACE, "MagicInsertSuggestPose", "Suggest Pose", scene=scene["image"], noun="robot"
    )
    llm = graph.add("CLIPLoader", "Vision LLM", clip_name=catalog.VISION_LLM.name)
    reply = graph.add(
        "TextGenerate", "Ask it", clip=llm["clip"], prompt=spot["instruction"], image=spot["images"]
    )
    text = graph.add("MagicInsertPosePrompt", "Pose Prompt", reply=reply["generated_text"])["prompt"]
    graph.show(parts.WORDS, "PreviewAny", "The prompt", source=text)
    return text, {name: spot[name] for name in ("x", "y", "size")}


def _prompts(
    graph: Graph, positive: Node, negative: Node, text: object, group: Group = parts.WORDS
) -> dict[str, Output]:
    return {
        "positive": parts.prompt(graph, "Subject prompt", positive, text, group),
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
    base = parts.sdxl(graph)
    model = parts.styled(graph, base["model"], where["scene"])
    noun = graph.show(parts.NAME, "PrimitiveString", "Noun", value="toy robot")["string"]
    filled = graph.add("StringReplace", "Prompt", string=text, find="[noun]", replace=noun)["string"]
    prompts = _prompts(graph, base, base, filled)
    portrait = parts.portrait(graph, subject)
    guided, start = parts.traced(graph, portrait, prompts), portrait["image"] if from_picture else None
    _finish(graph, parts.painted(graph, model, base["vae"], guided, start), subject, where)


def _placed(
    graph: Graph, candidates: Output, original: dict[str, Output], where: dict[str, Output], *, shadow: bool
) -> Node:
    wanted = {"subject": original["image"], "subject_mask": original["mask"], "scene": where["scene"]}
    best = graph.show(
        parts.adjustment("Choose another candidate", 490),
        "MagicInsertPickBest",
        "Pick Best",
        candidates=candidates,
        **wanted,
    )
    graph.add("PreviewImage", "Styled subject", images=best["image"])
    # It keeps Pick Best's mask, and is where the artist corrects that.
    painted = {"image": best["image"], "mask": best["mask"], "mask_use": "keep"}
    mask = graph.show(
        parts.adjustment("Correct its outline"),
        "MagicInsertSelectSubject",
        "Select the styled subject",
        **painted,
    )["mask"]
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
    "magic-insert": magic_insert,
    "magic-insert-repose": partial(magic_insert, pose=" sitting and waving"),
    "magic-insert-llm": partial(magic_insert, by_llm=True),
    "magic-insert-sdxl": partial(magic_insert, sdxl_only=True),
    "no-training": no_training,
    "bootstrap": bootstrap,
    "murestitch": murestitch,
    "murestitch-styled": partial(murestitch, restyled=True),
}
