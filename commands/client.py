"""A client for ComfyUI's HTTP API."""

import json
import time
import urllib.error
import urllib.request
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from urllib3 import encode_multipart_formdata

from .workflows import Prompt

TIMEOUT_SECONDS = 300  # the server is slow to answer while it loads a model
QUEUE_CHECK_SECONDS = 5  # a prompt that takes longer may have been deleted from the queue
_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))  # ComfyUI is not behind a web proxy


class PromptError(RuntimeError):
    pass


class RefusedError(PromptError):
    """The server would not queue the prompt."""


@dataclass
class Client:
    url: str

    def fetch(self, path: str, data: bytes | None = None, kind: str = "application/json") -> bytes:
        with _direct.open(
            urllib.request.Request(self.url + path, data, {"Content-Type": kind}), timeout=TIMEOUT_SECONDS
        ) as reply:
            return reply.read()

    def request(self, path: str, body: Any = None) -> Any:
        return json.loads(self.fetch(path, None if body is None else json.dumps(body).encode()) or "null")

    def upload(self, content: bytes, folder: str, name: str) -> str:
        """Put a file in the input folder, and return LoadImage's name for it. Names must be ASCII."""
        form: dict[str, str | tuple[str, bytes]] = {
            "subfolder": folder,
            "overwrite": "true",
            "image": (name, content),
        }
        self.fetch("/upload/image", *encode_multipart_formdata(form))
        return f"{folder}/{name}"

    def view(self, file: dict[str, str]) -> bytes:
        return self.fetch(f"/view?{urlencode(file)}")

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
            raise RefusedError("; ".join(dict.fromkeys(reasons)) or reply["error"]["message"])
        return reply["prompt_id"]

    def wait(self, prompt_id: str) -> dict[str, Any]:
        """The prompt's history, once it has finished."""
        started = time.monotonic()
        while not (history := self.request(f"/history/{prompt_id}")):
            waited = time.monotonic() - started
            if (
                waited > QUEUE_CHECK_SECONDS
                and not self._is_queued(prompt_id)
                and not self.request(f"/history/{prompt_id}")
            ):
                raise PromptError("It was taken off ComfyUI's queue.")
            time.sleep(min(1, 0.02 + waited / 50))  # so that polling adds about 2% to any wait
        for event, data in history[prompt_id]["status"]["messages"]:
            if event in ("execution_error", "execution_interrupted"):
                raise PromptError(
                    f"{data['node_type']}: {data.get('exception_message', 'cancelled').strip()}"
                )
        return history[prompt_id]

    def run(self, prompt: Prompt) -> dict[str, Any]:
        return self.wait(self.queue(prompt))

    def _is_queued(self, prompt_id: str) -> bool:
        return any(entry[1] == prompt_id for entries in self.request("/queue").values() for entry in entries)
