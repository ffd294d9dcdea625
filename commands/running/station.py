"""What is done beside one ComfyUI: in this process, or on a Dask worker."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.client import HTTPException
from typing import Any, TypedDict
from urllib.error import HTTPError

from ...common.errors import MagicInsertError
from ..client import Client, PromptError, RefusedError, address
from ..workflows import Prompt

URL_VARIABLE = "COMFYUI_URL"
POLL_SECONDS = 0.1  # the server has more prompts queued, so asking more often would only take its time


class ServerError(MagicInsertError):
    """This server can do none of the jobs. Another might."""


class Result(TypedDict):
    outputs: dict[str, Any]  # what each node shows, by its id
    files: dict[str, list[bytes]]  # what each of the job's savers wrote
    seconds: float  # on the server, without the wait in its queue


class Station:
    """A method raises PromptError if the job is at fault, and ServerError if the server is."""

    def __init__(self, url: str) -> None:
        self._client = Client(address(url))

    def models(self, folder: str) -> list[str]:
        with self._asking():
            self._client.request("/prompt")  # so that a 404 below is ComfyUI's
            try:
                return [name.replace("\\", "/") for name in self._client.request(f"/models/{folder}")]
            except HTTPError as error:
                raise ServerError(f"ComfyUI at {self._client.url} has not loaded Magic Insert.") from error

    def start(self, prompt: Prompt, uploads: dict[str, bytes]) -> str:
        with self._asking():
            for path, content in uploads.items():
                folder, _, name = path.rpartition("/")
                self._client.upload(content, folder, name)
            return self._client.queue(prompt)

    def collect(self, prompt_id: str, savers: Sequence[str]) -> Result | None:
        """None if it has not finished after a short wait."""
        with self._asking():
            if (history := self._client.poll(prompt_id, POLL_SECONDS)) is None:
                return None
            outputs, files = history["outputs"], {}
            for key in savers:
                saved = outputs.get(key, {})
                if not (listed := saved.get("images") or saved.get("files")):
                    raise PromptError("The workflow ran, but saved nothing.")
                files[key] = [self._client.view(file) for file in listed]
            times = [data["timestamp"] for _, data in history["status"]["messages"]]
            return {"outputs": outputs, "files": files, "seconds": round((max(times) - min(times)) / 1000, 2)}

    def cancel(self, prompt_ids: list[str]) -> None:
        with self._asking():
            self._client.cancel(prompt_ids)

    def answer(self, method: str, *arguments: Any) -> tuple[Any, str, str]:
        """A method's value, or its error's class and message, as plain data that any process can read."""
        try:
            return getattr(self, method)(*arguments), "", ""
        except (PromptError, ServerError) as error:
            return None, type(error).__name__, str(error)

    @contextmanager
    def _asking(self) -> Iterator[None]:
        url = self._client.url
        try:
            yield
        except ServerError:
            raise
        except RefusedError as error:
            raise ServerError(f"ComfyUI at {url} cannot run the workflow: {error}") from error
        except (HTTPError, ValueError) as error:
            reason = error if isinstance(error, HTTPError) else "not JSON"
            raise ServerError(f"{url} answers, but not as ComfyUI does ({reason}). Check --url.") from error
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", error)
            raise ServerError(
                f"ComfyUI does not answer at {url} ({cause}). Start it, or check --url."
            ) from error


def beside_worker(url: str) -> Station:
    """A worker's own setting comes first, since one machine may have a ComfyUI for each GPU."""
    return Station(os.environ.get(URL_VARIABLE) or url)
