"""A shot list on two single-threaded servers against one, through the whole of `shots.py`."""

import csv
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import distributed
import psutil
from PIL import Image, ImageOps

from ..commands.shot_list.folder import SHEET
from ..tools import pretrained
from ..tools.comfyui import PACK
from ..tools.live_farm import START_SECONDS, cluster
from ..tools.live_server import Server, serve
from .common import listed, parser_with_data


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--subjects", type=int, default=8, help="each goes into every scene")
    parser.add_argument("--scenes", type=int, default=12)
    arguments = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        base = Path(folder)
        subjects, scenes = (listed(arguments.data / name) for name in ("subjects", "scenes"))
        subjects, others, scenes = subjects[: arguments.subjects], subjects[-2:], scenes[: arguments.scenes]
        for name, files in {
            "warm": others,
            "scene": scenes[:1],
            "subjects": subjects,
            "scenes": scenes,
        }.items():
            (base / name).mkdir()
            for file in files:
                shutil.copy(file, base / name)
        (base / "mirrored").mkdir()
        for file in subjects:  # the same work, of which a server remembers nothing
            ImageOps.mirror(Image.open(file)).save(base / "mirrored" / file.name)
        with _on_core(0, base / "a") as a, _on_core(1, base / "b") as b, cluster(base) as farm:
            for server in (a, b):
                farm.add_worker(server.url)
            with distributed.Client(farm.address, set_as_default=False) as client:
                client.wait_for_workers(2, START_SECONDS)
            _run(base / "warm", base / "scene", "--scheduler", farm.address)  # each loads its networks
            two = _run(base / "subjects", base / "scenes", "--scheduler", farm.address)
            one = _run(base / "mirrored", base / "scenes", "--url", a.url)
    shots = len(subjects) * len(scenes)
    print(f"| {shots} shots | Seconds | Servers' own seconds | Speed |\n|---|---|---|---|")
    for name, (seconds, busy) in (("One server, no Dask", one), ("Two servers", two)):
        print(f"| {name} | {seconds:.1f} | {busy:.1f} | {one[0] / seconds:.2f}\N{MULTIPLICATION SIGN} |")


@contextmanager
def _on_core(index: int, base: Path) -> Iterator[Server]:
    """Held to one core, since a server saves and answers in further threads. It inherits ours."""
    cores = (own := psutil.Process()).cpu_affinity()
    own.cpu_affinity([cores[index]])
    with serve(base, *pretrained.server_options()) as server:
        own.cpu_affinity(cores)
        yield server


def _run(subjects: Path, scenes: Path, *where: str) -> tuple[float, float]:
    """Seconds from the command's start to its end, and those that the servers spent on its prompts."""
    with tempfile.TemporaryDirectory() as output:
        command = [sys.executable, "-I", PACK / "shots.py", "instant", subjects, scenes, "--output", output]
        started = time.perf_counter()
        subprocess.run([*map(str, command), *where], check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - started
        with Path(output, SHEET).open(encoding="utf-8-sig", newline="") as file:
            return seconds, sum(float(row["seconds"]) for row in csv.DictReader(file))


if __name__ == "__main__":
    main()
