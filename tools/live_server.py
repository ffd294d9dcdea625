"""A real ComfyUI on loopback with the pack installed, in a folder of its own."""

from __future__ import annotations

import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..commands.client import Client
from .comfyui import PACK, find_root

SHIPPED = ("common", "compositing", "models", "nodes", "samples", "web", "workflows")


@dataclass
class Server(Client):
    base: Path
    process: subprocess.Popen[bytes]

    @property
    def log(self) -> str:
        return (self.base / "server.log").read_text("utf-8", "replace")

    def add_input(self, file: Path, name: str = "") -> str:
        """Put a file where LoadImage finds it, and return its name there."""
        return shutil.copyfile(file, self.base / "input" / (name or file.name)).name

    def saved(self, history: dict[str, Any], suffix: str = ".png") -> list[Path]:
        """The files that a run wrote to the output folder."""
        files = [
            file
            for output in history["outputs"].values()
            for key in ("images", "files")
            for file in output.get(key, ())
        ]
        paths = [
            self.base / "output" / file["subfolder"] / file["filename"]
            for file in files
            if file["type"] == "output"
        ]
        return [path for path in paths if path.suffix == suffix]


@contextmanager
def serve(base: Path, *options: str, gpu: bool = False, pack: Path = PACK) -> Iterator[Server]:
    """Start the host with `base` as its data folder. Its own inputs, models and custom nodes are not used."""
    installed = base / "custom_nodes" / "magic-insert"
    if not installed.exists():
        for name in SHIPPED:  # copied, since Windows needs special rights for a link
            shutil.copytree(pack / name, installed / name)
        shutil.copy(pack / "__init__.py", installed)
    for name in ("input", "user"):
        (base / name).mkdir(exist_ok=True)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [
        sys.executable,
        "main.py",
        *["--cpu"] * (not gpu),
        "--listen",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    command += ["--base-directory", str(base), "--database-url", "sqlite:///:memory:"]
    command += ["--disable-api-nodes", "--disable-auto-launch", *options]
    with (base / "server.log").open("wb") as log:
        process = subprocess.Popen(command, cwd=find_root(), stdout=log, stderr=subprocess.STDOUT)
    try:
        server = Server(f"http://127.0.0.1:{port}", base, process)
        _await_start(server)
        yield server
    finally:
        process.kill()
        process.wait()


def _await_start(server: Server) -> None:
    deadline = time.monotonic() + 300
    while server.process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError):
            if server.request("/object_info/MagicInsertDeshadowPaste"):
                return
            break
        time.sleep(0.2)
    raise RuntimeError(f"ComfyUI did not start with the pack:\n{server.log[-4000:]}")
