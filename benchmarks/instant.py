"""The waits in the `instant` workflow, timed through a real server's API."""

import json
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

from ..commands.workflows import Prompt, inputs_of
from ..compositing.filters import resize
from ..compositing.geometry import Extent
from ..compositing.images import to_pil
from ..tools.comfyui import PACK
from ..tools.live_server import Server, serve
from ..tools.pretrained import server_options
from .common import listed, load, machine, parser_with_data, resident_gigabytes

TIMEOUT_SECONDS = 120
BATCH = 64


def timed(server: Server, prompt: Prompt) -> tuple[float, float]:
    """Seconds by the server's own clock, and its peak memory."""
    finished, deadline = server.log.count("Prompt executed"), time.monotonic() + TIMEOUT_SECONDS
    queued, peak = server.queue(prompt), 0.0
    # From its log, since asking the server whether it has finished would take one of its cores.
    while server.log.count("Prompt executed") == finished and time.monotonic() < deadline:
        time.sleep(0.05)
        peak = max(peak, resident_gigabytes(server.process.pid))
    stamps = {event: data["timestamp"] for event, data in server.wait(queued)["status"]["messages"]}
    return (stamps["execution_success"] - stamps["execution_start"]) / 1000, peak


def without_saving(prompt: Prompt, *titles: str) -> Prompt:
    """The prompt with its saving replaced by asking these nodes' pictures for their size."""
    result = {key: node for key, node in prompt.items() if "Save" not in node["class_type"]}
    for key, node in prompt.items():
        if node["_meta"]["title"] in titles:
            result[f"size {key}"] = {"class_type": "GetImageSize", "inputs": {"image": [key, 0]}}
            result[f"show {key}"] = {"class_type": "PreviewAny", "inputs": {"source": [f"size {key}", 0]}}
    return result


def _node(kind: str, inputs: dict[str, Any]) -> dict[str, Any]:
    return {"class_type": kind, "inputs": inputs, "_meta": {"title": kind}}


def by_core(prompt: Prompt, extent: Extent, x: float) -> Prompt:
    """The same subject at the same size, pasted by core's nodes with no light or shadow."""
    paste = inputs_of(prompt, "Deshadow Paste")
    side = round(paste["size"] * extent.height)
    scale = {"upscale_method": "bicubic", "width": side, "height": side, "crop": "disabled"}
    place = {"x": round(x * extent.width), "y": extent.height // 3, "resize_source": False}
    layers = {"destination": paste["scene"], "source": ["scale", 0], "mask": paste["mask"]}
    nodes = {
        "scale": _node("ImageScale", scale | {"image": paste["subject"]}),
        "core": _node("ImageCompositeMasked", layers | place),
    }
    return without_saving(prompt | nodes, "ImageCompositeMasked")


def waits(server: Server, prompt: Prompt, extent: Extent, subject: Path) -> dict[str, float]:
    """Seconds for each thing that an artist does with one subject."""
    inputs_of(prompt, "Subject")["image"] = server.add_input(subject, f"{extent} {subject.name}")
    paste, found = inputs_of(prompt, "Deshadow Paste"), {}
    for name, x in (("New photo, to saved files", 0.4), ("Move, to saved files", 0.5)):
        paste["x"] = x
        found[name] = timed(server, prompt)[0]
    paste["x"] = 0.6
    found["Move, to the picture"] = timed(server, without_saving(prompt, "Flatten"))[0]
    timed(server, by_core(prompt, extent, 0.4))
    found["Move, by core's bare paste"] = timed(server, by_core(prompt, extent, 0.6))[0]
    for file in (server.base / "output").rglob("*.psd"):
        file.unlink()
    return found


def batch_memory(server: Server, prompt: Prompt) -> tuple[float, float]:
    """Seconds and added gigabytes for a batch of scenes, with the scenes themselves."""
    timed(server, without_saving(prompt, "Flatten"))
    paste, before = inputs_of(prompt, "Deshadow Paste"), resident_gigabytes(server.process.pid)
    scene = paste["scene"]
    for node in prompt.values():
        node["inputs"] |= {key: ["batch", 0] for key, to in node["inputs"].items() if to == scene}
    prompt["batch"] = _node("RepeatImageBatch", {"image": scene, "amount": BATCH})
    seconds, peak = timed(server, without_saving(prompt, "Flatten"))
    return seconds, peak - before


@contextmanager
def instant(pack: Path, scene: Path, extent: Extent) -> Iterator[tuple[Server, Prompt]]:
    """A warm server with one checkout of the pack, and that checkout's workflow on a scene of that size."""
    prompt = json.loads((pack / "workflows" / "api" / "instant.json").read_text("utf-8"))
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as base,
        serve(Path(base), *server_options(), "--cache-classic", pack=pack) as server,
    ):
        to_pil(resize(load(scene), extent)).save(server.base / "input" / "scene.jpg", quality=92)
        inputs_of(prompt, "Scene")["image"] = "scene.jpg"
        timed(server, without_saving(prompt, "Flatten"))
        yield server, prompt


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--against", type=Path, help="the folder of another version of the pack")
    parser.add_argument("--every", type=int, default=3, help="time one subject in so many")
    parser.add_argument("--batch", action="store_true", help=f"measure {BATCH} pictures of 2048 px instead")
    arguments = parser.parse_args()
    subjects = listed(arguments.data / "subjects")[:: arguments.every]
    scene = listed(arguments.data / "scenes")[0]
    packs = [PACK, *filter(None, [arguments.against])]
    print(machine())
    if arguments.batch:
        with instant(packs[-1], scene, Extent(2048, 2048)) as (server, prompt):
            print("{:.1f} s, {:.1f} GB".format(*batch_memory(server, prompt)))
        return
    for extent, pack in product((Extent(1024, 1024), Extent(7680, 4320)), packs):
        with instant(pack, scene, extent) as (server, prompt):
            runs = [waits(server, prompt, extent, subject) for subject in subjects]
        print(f"\n{extent}, {pack}: seconds, median (worst) of {len(runs)}")
        for name in runs[0]:
            times = [run[name] for run in runs]
            print(f"| {name} | {median(times):.3f} ({max(times):.3f}) |", flush=True)


if __name__ == "__main__":
    main()
