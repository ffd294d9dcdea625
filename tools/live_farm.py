"""A real Dask scheduler and workers on loopback, started as the docs say."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..commands.running.station import URL_VARIABLE

# Even with no dashboard, Dask serves HTTP, and on every interface unless it is told otherwise.
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
START_SECONDS = 120


@dataclass
class Cluster:
    base: Path
    stack: ExitStack
    address: str = ""

    def add_worker(self, url: str) -> subprocess.Popen[bytes]:
        """It drives the ComfyUI at `url`. With no nanny, it stays dead once it is killed."""
        return self.dask("worker", self.address, *LOOPBACK, "--no-nanny", **{URL_VARIABLE: url})

    def dask(self, *arguments: str, **variables: str) -> subprocess.Popen[bytes]:
        with (self.base / "dask.log").open("ab") as log:
            process = subprocess.Popen(
                [sys.executable, "-I", "-m", "dask", *arguments],
                env=os.environ | {"DASK_TEMPORARY_DIRECTORY": str(self.base), **variables},
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process


@contextmanager
def cluster(base: Path) -> Iterator[Cluster]:
    """A scheduler with no workers yet."""
    with ExitStack() as stack:
        started, file = Cluster(base, stack), base / "scheduler.json"
        file.unlink(missing_ok=True)
        scheduler = started.dask("scheduler", *LOOPBACK, "--port", "0", "--scheduler-file", str(file))
        deadline = time.monotonic() + START_SECONDS
        while not (file.exists() and file.read_text("utf-8").endswith("}")):
            if scheduler.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"Dask did not start:\n{(base / 'dask.log').read_text('utf-8')}")
            time.sleep(0.1)
        started.address = json.loads(file.read_bytes())["address"]
        yield started
