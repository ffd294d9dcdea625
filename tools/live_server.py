"""A real ComfyUI on loopback with the pack installed, in a folder of its own, and a client for it."""

from __future__ import annotations

import json
import shutil
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .comfyui import PACK, find_root

SHIPPED = ("compositing", "models", "nodes", "samples", "web", "workflows")
Prompt = dict[str, Any]

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # loopback is never behind a proxy


class PromptError(RuntimeError):
    pass


@dataclass
class Server:
    url: str
    base: Path
    process: subprocess.Popen[bytes]

    @property
    def log(self) -> str:
        return (self.base / "server.log").read_text("utf-8", "replace")

    def request(self, path: str, body: Any = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, {"Content-Type": "application/json"})
        with _direct.open(request, timeout=120) as reply:
            return json.loads(reply.read() or "null")

    def add_input(self, file: Path, name: str = "") -> str:
        """Put a file where LoadImage finds it, and return its name there."""
        return shutil.copyfile(file, self.base / "input" / (name or file.name)).name

    def queue(self, prompt: Prompt) -> str:
        try:
            reply = self.request("/prompt", {"prompt": prompt, "client_id": "magic-insert"})
        except urllib.error.HTTPError as error:
            reply = json.load(error)
        # The server would run whichever outputs are valid, and drop the rest.
        reasons = [
            e["details"] or e["message"]
            for node in reply.get("node_errors", {}).values()
            for e in node["errors"]
        ]
        if reasons or "error" in reply:
            raise PromptError("; ".join(reasons) or reply["error"]["message"])
        return reply["prompt_id"]

    def wait(self, prompt_id: str, timeout: float = 1800) -> dict[str, Any]:
        """The prompt's history, once it has finished."""
        deadline = time.monotonic() + timeout
        while not (history := self.request(f"/history/{prompt_id}")):
            if time.monotonic() > deadline:
                raise TimeoutError(self.log[-2000:])
            time.sleep(0.02)
        for event, data in history[prompt_id]["status"]["messages"]:
            if event in ("execution_error", "execution_interrupted"):
                raise PromptError(
                    f"{data['node_type']}: {data.get('exception_message', 'cancelled').strip()}"
                )
        return history[prompt_id]

    def run(self, prompt: Prompt) -> dict[str, Any]:
        return self.wait(self.queue(prompt))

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
def serve(base: Path, *options: str, gpu: bool = False) -> Iterator[Server]:
    """Start the host with `base` as its data folder. Its own inputs, models and custom nodes are not used."""
    installed = base / "custom_nodes" / "magic-insert"
    for name in SHIPPED:  # copied, since Windows needs special rights for a link
        shutil.copytree(PACK / name, installed / name, dirs_exist_ok=True)
    shutil.copy(PACK / "__init__.py", installed)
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


def api_workflow(name: str) -> Prompt:
    return json.loads((PACK / "workflows" / "api" / f"{name}.json").read_text("utf-8"))


def inputs_of(prompt: Prompt, title: str) -> dict[str, Any]:
    """The inputs of the node with this title, to change in place."""
    return next(node["inputs"] for node in prompt.values() if node["_meta"]["title"] == title)
