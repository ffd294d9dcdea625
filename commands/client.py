"""A client for ComfyUI's HTTP API."""

import json
import time
import urllib.error
import urllib.request
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode, urlsplit

from ..common.errors import MagicInsertError
from .workflows import LOADERS, Prompt

DEFAULT_URL = "http://127.0.0.1:8188"
TIMEOUT_SECONDS = 300  # the server is slow to answer while it loads a model
PATIENCE_SECONDS = 2  # of one `poll`, and so how long Ctrl-C may take


class PromptError(RuntimeError):
    """One prompt failed."""


class RefusedError(PromptError):
    """The server would not queue the workflow, whatever its pictures: it lacks a model or a node."""


def address(text: str) -> str:
    """A server's URL as people type it, or copy it from the browser with the open workflow after a #."""
    try:
        parts = urlsplit(text.strip() if ":/" in text else f"http://{text.strip()}")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"
    except ValueError:  # the port is not a number
        pass
    raise MagicInsertError(f"{text!r} is not a server's address. Write it like {DEFAULT_URL}")


@dataclass
class Client:
    url: str

    def __post_init__(self) -> None:
        self._direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # past any web proxy

    def fetch(self, path: str, data: bytes | None = None, kind: str = "application/json") -> bytes:
        with self._direct.open(
            urllib.request.Request(self.url + path, data, {"Content-Type": kind}), timeout=TIMEOUT_SECONDS
        ) as reply:
            return reply.read()

    def request(self, path: str, body: Any = None) -> Any:
        return json.loads(self.fetch(path, None if body is None else json.dumps(body).encode()) or "null")

    def upload(self, content: bytes, folder: str, name: str) -> str:
        """Put a file in the input folder, and return LoadImage's name for it. Names must be ASCII."""
        from urllib3 import encode_multipart_formdata

        form: dict[str, str | tuple[str, bytes]] = {
            "subfolder": folder,
            "overwrite": "true",
            "image": (name, content),
        }
        try:
            self.fetch("/upload/image", *encode_multipart_formdata(form))
        except urllib.error.HTTPError as error:
            if error.code != 413:
                raise
            size = f"{len(content) / 2**20:.0f} MB"
            raise PromptError(f"A picture of {size} is over ComfyUI's --max-upload-size.") from error
        return f"{folder}/{name}"

    def view(self, file: dict[str, str]) -> bytes:
        return self.fetch(f"/view?{urlencode(file)}")

    def queue(self, prompt: Prompt) -> str:
        try:
            reply = self.request("/prompt", {"prompt": prompt, "client_id": "magic-insert"})
        except urllib.error.HTTPError as error:
            reply = json.load(error)
        # The server would run whichever outputs are valid, and drop the rest.
        nodes = (reply.get("node_errors") or {}).values()
        reasons = [e["details"] or e["message"] for node in nodes for e in node["errors"]]
        if reasons or "error" in reply:
            only_pictures = reasons and all(node["class_type"] in LOADERS for node in nodes)
            kind = PromptError if only_pictures else RefusedError
            raise kind("; ".join(dict.fromkeys(reasons)) or reply["error"]["message"])
        return reply["prompt_id"]

    def poll(self, prompt_id: str, pause: float = 0.02) -> dict[str, Any] | None:
        """The prompt's history if it finishes soon, and None if it is still queued."""
        started = time.monotonic()
        while not (history := self.request(f"/history/{prompt_id}")):
            if (waited := time.monotonic() - started) > PATIENCE_SECONDS:
                if self._is_queued(prompt_id) or self.request(f"/history/{prompt_id}"):
                    return None
                raise PromptError("It was taken off ComfyUI's queue.")
            time.sleep(pause + waited / 50)  # so that polling adds about 2% to any wait
        for event, data in history[prompt_id]["status"]["messages"]:
            if event in ("execution_error", "execution_interrupted"):
                raise PromptError(
                    f"{data['node_type']}: {data.get('exception_message', 'cancelled').strip()}"
                )
        return history[prompt_id]

    def wait(self, prompt_id: str) -> dict[str, Any]:
        """The prompt's history, once it has finished."""
        while (history := self.poll(prompt_id)) is None:
            pass
        return history

    def run(self, prompt: Prompt) -> dict[str, Any]:
        return self.wait(self.queue(prompt))

    def cancel(self, prompt_ids: list[str]) -> None:
        """Only these prompts. Whatever else the server has to do goes on."""
        self.request("/queue", {"delete": prompt_ids})
        for prompt_id in prompt_ids:
            self.request("/interrupt", {"prompt_id": prompt_id})

    def _is_queued(self, prompt_id: str) -> bool:
        return any(entry[1] == prompt_id for entries in self.request("/queue").values() for entry in entries)
