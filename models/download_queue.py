"""Downloads that go on in the server, one at a time, whatever becomes of the page that asked for them."""

import logging
import threading
from dataclasses import dataclass
from typing import Literal

from .catalog import MODELS
from .download import Download, DownloadError
from .host import folders


@dataclass
class Job:
    """One model's files. Sizes are in bytes, and are 0 until the hub has answered."""

    state: Literal["waiting", "downloading", "finished", "failed", "cancelled"] = "waiting"
    done: int = 0
    size: int = 0
    error: str = ""

    @property
    def active(self) -> bool:
        return self.state in ("waiting", "downloading")

    def fail(self, error: str) -> None:
        # A damaged file is deleted, so only the next try can tell how much is left.
        self.error, self.done, self.state = error, 0, "failed"


class _CancelledError(Exception):
    pass


class DownloadQueue:
    def __init__(self) -> None:
        self.jobs: dict[str, Job] = {}  # the latest for each model
        self._turn = threading.Lock()
        self._change = threading.Lock()  # so that a cancel is not overwritten

    def start(self, names: list[str]) -> None:
        """`names` are keys of `MODELS`. One that is under way is left to go on."""
        batch = {name: Job() for name in names if not (name in self.jobs and self.jobs[name].active)}
        self.jobs |= batch
        # A daemon, so that a download does not keep ComfyUI from closing.
        threading.Thread(target=self._work, args=(batch,), daemon=True).start()

    def cancel(self) -> None:
        """What has arrived stays on disk, for the next try to go on from."""
        with self._change:
            for job in self.jobs.values():
                if job.active:
                    job.state = "cancelled"

    def _work(self, batch: dict[str, Job]) -> None:
        with self._turn:
            for name, job in batch.items():
                try:
                    self._fetch(name, job)
                except _CancelledError:
                    pass
                except DownloadError as error:
                    job.fail(str(error))
                except Exception as error:  # or the page would wait for ever
                    logging.exception("Magic Insert could not download %s", name)
                    job.fail(f"{name}: {type(error).__name__}. See ComfyUI's log.")

    def _fetch(self, name: str, job: Job) -> None:
        earlier = 0  # the bytes of this model's files that are whole

        def progress(done: int) -> None:
            with self._change:
                if job.state == "cancelled":
                    raise _CancelledError
                job.state, job.done = "downloading", earlier + done

        progress(0)
        files = folders.missing(MODELS[name])
        downloads = [Download.of(file, folders.home(file.folder) / file.name) for file in files]
        job.size = sum(download.size for download in downloads)
        for download in downloads:
            progress(download.done)
            download.fetch(progress)
            earlier += download.size
        job.state = "finished"
