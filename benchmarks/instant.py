"""Selecting, pasting, harmonizing and the shadow together, timed through a real server's API."""

import re
import tempfile
import time
from pathlib import Path
from statistics import median

from ..commands.workflows import Prompt, api_workflow, inputs_of
from ..compositing.filters import resize
from ..compositing.geometry import Extent, Placement
from ..compositing.images import to_pil
from ..tools.live_server import Server, serve
from ..tools.pretrained import server_options
from .common import listed, load, machine, parser_with_data, resident_gigabytes

TIMEOUT_SECONDS = 120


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


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--size", type=float, default=Placement().size, help="as in Deshadow Paste")
    parser.add_argument("--limit", type=int, help="time only this many subjects")
    arguments = parser.parse_args()
    data = arguments.data
    subjects, scene = listed(data / "subjects")[: arguments.limit], load(listed(data / "scenes")[0])
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as base,
        serve(Path(base), *server_options()) as server,
    ):
        version = server.request("/system_stats")["system"]["comfyui_version"]
        start = re.findall(r"([\d.]+) seconds.*magic-insert", server.log)[0]
        print(f"{machine()}, ComfyUI {version}. Importing the pack: {start} s\n")
        print(
            "| Scene | New subject, s: median (worst) | Moved, s: median (worst) | Added memory, GB |"
            "\n|---|---|---|---|"
        )
        for extent in (Extent(1024, 1024), Extent(7680, 4320)):
            prompt = api_workflow("instant")
            to_pil(resize(scene, extent)).save(server.base / "input" / f"{extent}.jpg")
            inputs_of(prompt, "Scene")["image"] = f"{extent}.jpg"
            new: list[float] = []
            moved: list[float] = []
            added = []
            for subject in subjects:
                inputs_of(prompt, "Subject")["image"] = server.add_input(subject, f"{extent} {subject.name}")
                timed(server, without_saving(prompt, "Subject", "Scene"))  # reading the files is core's work
                before = resident_gigabytes(server.process.pid)
                for x, times in ((0.4, new), (0.6, moved)):
                    inputs_of(prompt, "Deshadow Paste").update(x=x, size=arguments.size)
                    seconds, peak = timed(server, without_saving(prompt, "Cast Shadow"))
                    times.append(seconds)
                    added.append(peak - before)
                    before = resident_gigabytes(server.process.pid)
            cells = [f"{median(times):.2f} ({max(times):.2f})" for times in (new, moved)]
            print(f"| {extent} | {' | '.join(cells)} | {max(added):.1f} |", flush=True)


if __name__ == "__main__":
    main()
