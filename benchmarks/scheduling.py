"""The farm's scheduling alone: a real Dask scheduler, and workers whose servers only wait."""

import argparse
import io
import json
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import distributed

from ..commands.running.command import run_jobs
from ..commands.running.farm import Farm
from ..commands.running.jobs import Job
from ..commands.running.station import Result, Station
from ..commands.workflows import Prompt, api_workflow
from ..tools.live_farm import START_SECONDS, cluster

PER_PROCESS = 16  # workers; a process for each would take 5 GB
SHOTS = 10  # of each subject
SUBJECTS = 2  # for each worker


class Waiting(Station):
    """Runs one prompt at a time, as ComfyUI does, and each takes `seconds`."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._free = seconds, 0.0

    def models(self, folder: str) -> list[str]:
        return []

    def start(self, prompt: Prompt, uploads: dict[str, bytes]) -> str:
        self._free = max(self._free, time.monotonic()) + self._seconds
        return repr(self._free)

    def collect(self, prompt_id: str, savers: Sequence[str]) -> Result:
        time.sleep(max(0, float(prompt_id) - time.monotonic()))
        return {"outputs": {"worker": distributed.get_worker().name}, "files": {}, "seconds": self._seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=64)
    parser.add_argument("--seconds", type=float, nargs="+", default=[2, 0], help="that a shot takes")
    arguments = parser.parse_args()
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "nthreads": 1, "memory_limit": 0}
    with tempfile.TemporaryDirectory() as folder, cluster(Path(folder)) as farm:
        for first in range(0, arguments.workers, PER_PROCESS):
            names = range(first, min(first + PER_PROCESS, arguments.workers))
            spec = {n: {"cls": "distributed.Worker", "opts": settings | {"name": n}} for n in names}
            farm.dask("spec", farm.address, "--spec", json.dumps(spec))
        with distributed.Client(farm.address, set_as_default=False) as client:
            client.wait_for_workers(arguments.workers, START_SECONDS)
            print("| A shot takes | Shots | Seconds | Ideal | Shots a second | Subjects split |")
            print("|---|---|---|---|---|---|")
            for seconds in arguments.seconds:
                print(_row(client, arguments.workers, seconds), flush=True)


def _row(client: distributed.Client, workers: int, seconds: float) -> str:
    prompt, ran = api_workflow("magic-insert"), []

    def keep(subject: int, result: Result) -> str:
        ran.append((subject, result["outputs"]["worker"]))
        return ""

    subjects = [subject for subject in range(SUBJECTS * workers) for _ in range(SHOTS)]
    jobs = [Job("shot", str(subject), prompt, {}, [], partial(keep, subject), print) for subject in subjects]
    started = time.perf_counter()
    with redirect_stdout(io.StringIO()):
        run_jobs(jobs, Farm(client, partial(Waiting, seconds)).servers)
    took = time.perf_counter() - started
    split = sum(count > 1 for count in Counter(subject for subject, _ in set(ran)).values())
    ideal = seconds * len(jobs) / workers
    return f"| {seconds:g} s | {len(ran)} | {took:.1f} | {ideal:g} | {len(ran) / took:.0f} | {split} |"


if __name__ == "__main__":
    main()
