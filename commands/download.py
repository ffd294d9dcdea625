"""One file from the Hugging Face hub, into place, whole or not at all."""

import re
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import get_hf_file_metadata, hf_hub_url
from huggingface_hub.file_download import http_get
from huggingface_hub.utils import build_hf_headers
from huggingface_hub.utils.sha import sha_fileobj

from ..common.files import key_of
from ..models.catalog import ModelFile


@dataclass(frozen=True)
class Download:
    url: str
    size: int
    etag: str
    target: Path

    @staticmethod
    def of(file: ModelFile, target: Path) -> "Download":
        url = hf_hub_url(file.repository, file.path)
        found = get_hf_file_metadata(url)
        return Download(url, found.size or 0, found.etag or "", target)

    @property
    def partial(self) -> Path:
        # Named after the content, so that a file which has changed on the hub is not joined to an old start.
        return self.target.with_name(f"{self.target.name}.{key_of(self.etag)}.incomplete")

    @property
    def done(self) -> int:
        return self.partial.stat().st_size if self.partial.exists() else 0

    def fetch(self) -> None:
        # Not `hf_hub_download`, which keeps a second copy, and no longer resumes once its process has ended.
        self.target.parent.mkdir(parents=True, exist_ok=True)
        with self.partial.open("ab") as file:
            options = {"expected_size": self.size or None, "displayed_filename": self.target.name}
            http_get(self.url, file, resume_size=self.done, headers=build_hf_headers(), **options)
        with self.partial.open("rb") as written:
            damaged = re.fullmatch("[0-9a-f]{64}", self.etag) and sha_fileobj(written).hex() != self.etag
        if damaged:
            self.partial.unlink()
            raise OSError("it arrived damaged, and has been deleted")
        self.partial.replace(self.target)
