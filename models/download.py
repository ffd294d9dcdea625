"""One file from the Hugging Face hub, into place, whole or not at all.

`hf_hub_download` resumes in huggingface_hub 0.36, but 2.9 throws away what it had when it is stopped, and
neither can be cancelled from another thread. So the library gives the address, the size and the token, and
the bytes come by a plain range request.
"""

import errno
import hashlib
import re
import shutil
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import requests
from filelock import FileLock

from ..common.errors import MagicInsertError
from ..common.files import key_of
from .catalog import ModelFile, size_text

CHUNK = 1 << 18  # small, since progress is told and a cancel is heard between chunks
TIMEOUT_SECONDS = 30
TRIES = 3  # in a row that bring nothing, before the connection counts as lost

Progress = Callable[[int], object]  # is told the bytes on disk, and may raise to stop the download


class DownloadError(MagicInsertError):
    def __init__(self, file: ModelFile, reason: str) -> None:
        super().__init__(f"{file.name}: {reason}")


@dataclass(frozen=True)
class Download:
    file: ModelFile
    target: Path
    url: str
    size: int  # 0 if the hub does not say
    etag: str

    @staticmethod
    def of(file: ModelFile, target: Path) -> "Download":
        from huggingface_hub import get_hf_file_metadata, hf_hub_url

        url = hf_hub_url(file.repository, file.path)
        try:
            found = get_hf_file_metadata(url, timeout=TIMEOUT_SECONDS)
        except Exception as error:  # the hub's HTTP library, and so its errors, change between releases
            raise DownloadError(file, _hub_failure(file, error)) from error
        return Download(file, target, url, found.size or 0, found.etag or "")

    @property
    def partial(self) -> Path:
        # Named after the content, so that a file which has changed on the hub is not joined to an old start.
        return self.target.with_name(f"{self.target.name}.{key_of(self.etag)}.incomplete")

    @property
    def done(self) -> int:
        return self.partial.stat().st_size if self.partial.exists() else 0

    def fetch(self, progress: Progress = lambda _: None) -> None:
        """Go on from what an earlier try left. Waits for any other process that is fetching the same file."""
        try:
            self.target.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(Path(tempfile.gettempdir(), f"magic-insert-{key_of(str(self.target))}.lock")):
                if not self.target.exists():
                    self._check_space()
                    self._receive(progress)
                    self._verify(progress)
                    self.partial.replace(self.target)
        except requests.RequestException as error:
            raise DownloadError(self.file, _hub_failure(self.file, error)) from error
        except OSError as error:
            cause = "the disk is full" if error.errno == errno.ENOSPC else error.strerror or error
            raise DownloadError(
                self.file, f"it could not be saved in {self.target.parent}: {cause}."
            ) from error

    def _check_space(self) -> None:
        needed, free = self.size - self.done, shutil.disk_usage(self.target.parent).free
        if needed > free:
            raise DownloadError(
                self.file,
                f"it needs {size_text(needed / 1e9)}, and the disk of {self.target.parent} "
                f"has {size_text(free / 1e9)} free.",
            )

    def _receive(self, progress: Progress) -> None:
        furthest, failures = self.done, 0
        while not 0 < self.size <= self.done:
            try:
                self._append(progress)
                if self.done >= self.size:
                    return
                raise requests.ConnectionError("the connection closed early")
            except (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError):
                failures = 0 if self.done > furthest else failures + 1
                furthest = max(furthest, self.done)
                if failures == TRIES:
                    raise
                progress(self.done)
                time.sleep(failures)

    def _append(self, progress: Progress) -> None:
        from huggingface_hub.utils import build_hf_headers

        # requests leaves the token out when the hub redirects to another host.
        headers = build_hf_headers() | {"Accept-Encoding": "identity"}
        if self.done:
            headers["Range"] = f"bytes={self.done}-"
        with requests.get(self.url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as reply:
            reply.raise_for_status()
            # A mirror that ignores the range sends the whole file.
            with self.partial.open(
                "ab" if reply.status_code == requests.codes.partial_content else "wb"
            ) as file:
                for chunk in reply.iter_content(CHUNK):
                    file.write(chunk)
                    progress(file.tell())

    def _verify(self, progress: Progress) -> None:
        digest, done = hashlib.sha256(), self.done
        with self.partial.open("rb") as file:
            while chunk := file.read(CHUNK):
                digest.update(chunk)
                progress(done)
        # The hub tags a large file with its SHA-256.
        wrong_hash = re.fullmatch("[0-9a-f]{64}", self.etag) and digest.hexdigest() != self.etag
        if wrong_hash or self.size not in (0, done):
            self.partial.unlink()
            raise DownloadError(self.file, "it arrived damaged, and has been deleted.")


def _hub_failure(file: ModelFile, error: Exception) -> str:
    page = f"https://huggingface.co/{file.repository}"
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in (401, 403):
        return f"the hub refused it. Accept any licence at {page}, and set HF_TOKEN to your access token."
    if status == 404:
        return f"the hub does not have it. Look for it at {page}."
    if status:
        return f"the hub answered with error {status}. Try again later."
    # Only the error's kind: its text can hold a signed address.
    return (
        f"the hub could not be reached ({type(error).__name__}). "
        "Check the connection, any proxy, and that HF_HUB_OFFLINE is not set."
    )
