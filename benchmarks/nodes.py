"""Each node through a real server's API, at a usual size and at ten times that. Weights are seeded."""

import copy
import itertools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from ..commands.workflows import Prompt, inputs_of, titled
from ..compositing.filters import resize
from ..compositing.geometry import Extent
from ..compositing.images import to_pil
from ..tools.comfyui import import_comfyui
from ..tools.live_server import Server, serve
from ..tools.small_runs import for_the_cpu, node, seeded_options
from .common import MURECOM_CAR, load, machine

Change = Callable[[Prompt, Server, int], None]
_fresh = itertools.count(1)


def seconds(server: Server, prompt: Prompt, title: str) -> float:
    """One node's time by the server's clock, with everything upstream of it in the cache."""
    key, prompt = titled(prompt, title) or title, copy.deepcopy(prompt)
    sinks: tuple[str, ...] = (
        "MagicInsertSavePicture",
        "PreviewImage",
        "PreviewAny",
        "MagicInsertSaveLayers",
        "MagicInsertScore",
    )
    sinks += ("MagicInsertFilterPairs", "MagicInsertAdaptInsertModel") * (title != "Adapt Insert Model")
    prompt = {name: each for name, each in prompt.items() if name == key or each["class_type"] not in sinks}
    links = [value for value in prompt[key]["inputs"].values() if isinstance(value, list)]
    wanted = {f"sink {index}": node("Sink", value=link) for index, link in enumerate(links)}
    if links:
        server.run({name: each for name, each in prompt.items() if name != key} | wanted)
    if prompt[key]["class_type"] != "MagicInsertSaveLayers":
        wanted["sink"] = node("Sink", value=[key, 0])
    stamps = {event: data["timestamp"] for event, data in server.run(prompt | wanted)["status"]["messages"]}
    return (stamps["execution_success"] - stamps["execution_start"]) / 1000


def pixels(prompt: Prompt, server: Server, factor: int) -> None:
    """A scene of 1 or 10 megapixels, and a subject that grows with it."""
    extent, name = Extent(1224, 816).scaled(factor**0.5), f"scene-{next(_fresh)}"
    picture = resize(load(MURECOM_CAR / "bg/2.jpg"), extent, "bicubic")
    picture[:, 0, :8] = torch.rand(3, 8)  # so that nothing is found in a cache
    to_pil(picture).save(server.base / "input" / f"{name}.png", compress_level=0)
    inputs_of(prompt, "Scene")["image"] = f"{name}.png"


def batch(prompt: Prompt, server: Server, factor: int) -> None:
    pixels(prompt, server, 1)
    prompt["many"] = node("RepeatImageBatch", image=[titled(prompt, "Scene"), 0], amount=factor)
    for title, field in (("Deshadow Paste", "scene"), ("Style Inject", "style")):
        if titled(prompt, title):
            inputs_of(prompt, title)[field] = ["many", 0]


def references(prompt: Prompt, server: Server, factor: int) -> None:
    (folder := server.base / "input" / f"car-{next(_fresh)}").mkdir()
    for number in range(factor):
        for suffix in (".jpg", ".png"):
            picture = load(MURECOM_CAR / f"fg1/{number % 5}{suffix}")
            to_pil(picture.flip(-1) if number >= 5 else picture).save(folder / f"{number}{suffix}")
    inputs_of(prompt, "References")["folder"] = folder.name
    inputs_of(prompt, "MureStitch Multi-Ref")["model"] = inputs_of(prompt, "MureStitch Finetune")["model"]


def photos(prompt: Prompt, server: Server, factor: int) -> None:
    prompt["many"] = node("RepeatImageBatch", image=[titled(prompt, "Subject"), 0], amount=factor)
    inputs_of(prompt, "Personalize Subject").update(image=["many", 0], seed=next(_fresh))


def pairs(prompt: Prompt, server: Server, factor: int) -> None:
    inputs_of(prompt, "Pair Prompts").update(count=2 * factor, seed=7)
    inputs_of(prompt, "Make Pairs").update(name=f"times-{factor}", resolution=64)
    inputs_of(prompt, "Canvas").update(width=64, height=64)


def with_others(prompt: Prompt) -> Prompt:
    """Nodes that no example workflow has."""
    if titled(prompt, "Cast Shadow"):
        last, scene, subject = ([titled(prompt, title), 0] for title in ("Cast Shadow", "Scene", "Subject"))
        prompt["Split Layers"] = node("MagicInsertSplitLayers", composite=[last[0], 1])
        prompt["Score"] = node("MagicInsertScore", image=last, subject=subject, scene=scene)
        prompt["Suggest Pose"] = node("MagicInsertSuggestPose", scene=scene)
    return prompt


def cases() -> Iterator[tuple[str, str, Change]]:
    classical = ("Deshadow Paste", "Harmonize", "Cast Shadow", "Split Layers", "Save Layers")
    yield from (("instant", title, pixels) for title in (*classical, "Suggest Pose", "Score"))
    yield from (("instant", title, batch) for title in classical)
    yield from (("generated-shadow", "Bootstrapped Insert", change) for change in (pixels, batch))
    yield from (("bootstrap", title, pairs) for title in ("Make Pairs", "Filter Pairs", "Adapt Insert Model"))
    yield from (
        ("murestitch", title, references)
        for title in ("References", "MureStitch Finetune", "MureStitch Multi-Ref")
    )
    yield "magic-insert-sdxl", "Personalize Subject", photos
    yield "no-training", "Style Inject", pixels


SINK = """class Sink:
    INPUT_TYPES = classmethod(lambda cls: {"required": {"value": ("*",)}})
    VALIDATE_INPUTS = classmethod(lambda cls, input_types: True)
    RETURN_TYPES, FUNCTION, OUTPUT_NODE = (), "run", True
    run = lambda self, value: ()
NODE_CLASS_MAPPINGS = {"Sink": Sink}
"""


def main() -> None:
    import_comfyui("--cpu")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        (Path(folder) / "custom_nodes").mkdir()
        (Path(folder) / "custom_nodes" / "sink.py").write_text(SINK)  # asks for an output, and does nothing
        with serve(Path(folder), *seeded_options(Path(folder), "small")) as server:
            print(f"{machine()}\n\n| Node | Ten times the | Usual, s | Ten times, s |\n|---|---|---|---|")
            warm: set[Any] = set()
            for workflow, title, change in cases():
                times = []
                for factor in (1, 10) if workflow in warm else (2, 1, 10):  # the first run loads libraries
                    change(prompt := with_others(for_the_cpu(workflow, server)), server, factor)
                    times.append(seconds(server, prompt, title))
                warm.add(workflow)
                name = "Load Pictures" if title == "References" else title
                print(f"| {name} | {change.__name__} | {times[-2]:.2f} | {times[-1]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
