"""Runs jobs on however many servers there are, with a thread for each."""

import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from ..client import PromptError
from .jobs import Board, Job
from .progress import Progress
from .station import ServerError, Station

Servers = Callable[[], Mapping[str, Station]]  # those that there are now, by name

DEPTH = 3  # prompts on a server, so that it has work while a quick one is fetched and the next is sent
MAX_LOSSES = 2  # a job that was running on this many servers when they went is not given a third
TICK_SECONDS = 1
IDLE_SECONDS = 0.1
RETRY_SECONDS = 30  # before a lost server is asked again
GATHER_SECONDS = 10  # for the slowest server to say what it has trained, or to cancel its prompts


class Runner:
    def __init__(self, jobs: Sequence[Job], progress: Progress) -> None:
        self._board, self._progress = Board(jobs), progress
        self._threads: dict[str, threading.Thread] = {}
        self._lost: dict[str, tuple[float, str]] = {}  # when, and why
        self._fault: Exception | None = None
        self._stop = threading.Event()

    def run(self, servers: Servers, tick: Callable[[], None] = lambda: None) -> None:
        """Returns once each job is kept or has failed. However it ends, its prompts leave the queues."""
        try:
            while self._progress.left and not self._stop.is_set():
                self._recruit(servers())
                if not self._stop.wait(TICK_SECONDS):
                    self._progress.refresh()
                    tick()
                    if not any(thread.is_alive() for thread in self._threads.values()):
                        break
        finally:
            self._stop.set()
            deadline = time.monotonic() + GATHER_SECONDS
            for thread in self._threads.values():
                thread.join(max(0, deadline - time.monotonic()))
        if self._fault:
            raise self._fault
        if self._progress.left:
            reasons = dict.fromkeys(reason for _, reason in self._lost.values())
            raise ServerError("\n".join(reasons) or "There is no server to run on.")

    def _recruit(self, servers: Mapping[str, Station]) -> None:
        due = {
            name for name, (when, _) in self._lost.copy().items() if time.monotonic() > when + RETRY_SECONDS
        }
        new = [n for n in servers if n not in self._threads or (n in due and not self._threads[n].is_alive())]
        ready = threading.Barrier(len(new) or 1, timeout=GATHER_SECONDS)
        for name in new:
            thread = threading.Thread(target=self._serve, args=(name, servers[name], ready), daemon=True)
            thread.start()
            self._threads[name] = thread

    def _serve(self, name: str, station: Station, ready: threading.Barrier) -> None:
        held: deque[Job] = deque()
        queued: dict[Job, str] = {}
        try:
            try:
                self._board.join(name, station.models("loras"))
            finally:  # nobody takes a subject until it is known who has trained which
                with suppress(threading.BrokenBarrierError):
                    ready.wait()
            self._work(name, station, held, queued)
        except ServerError as error:
            if len(self._threads) > 1 and str(error) != self._lost.get(name, (0, ""))[1]:
                self._progress.say(f"{error} The other servers go on.")
            self._lost[name] = time.monotonic(), str(error)
        except Exception as error:  # such as a full disk, which no other server would mend
            self._fault = error
            self._stop.set()
        finally:
            self._board.leave(name, held)
            self._progress.running(name, None)
            if queued:
                with suppress(ServerError):
                    station.cancel(list(queued.values()))

    def _work(self, name: str, station: Station, held: deque[Job], queued: dict[Job, str]) -> None:
        sent: set[str] = set()
        while not self._stop.is_set():
            if len(held) < DEPTH and (job := self._board.take(name, idle=not held)):
                held.append(job)
                try:
                    queued[job] = station.start(job.prompt, _read(job, sent))
                    sent.update(job.uploads)
                except PromptError as error:
                    self._failed(held.pop(), str(error))
            elif held:
                self._progress.running(name, held[0].name)
                self._collect(station, held, queued)
            else:
                self._progress.running(name, None)
                self._stop.wait(IDLE_SECONDS)
            if not self._progress.left:
                self._stop.set()

    def _collect(self, station: Station, held: deque[Job], queued: dict[Job, str]) -> None:
        job = held[0]
        try:
            if (result := station.collect(queued[job], job.savers)) is None:
                return
            self._progress.done(job.name, result["seconds"], job.keep(result))
        except PromptError as error:
            self._failed(job, str(error))
        except ServerError as error:
            if self._board.blame(job) >= MAX_LOSSES:
                self._failed(
                    held.popleft(), f"{MAX_LOSSES} servers stopped while they ran it. Out of memory?"
                )
            raise ServerError(f"{error} It was running {job.name}.") from error
        del queued[held.popleft()]

    def _failed(self, job: Job, reason: str) -> None:
        job.fail(reason)
        self._progress.failed(job.name, reason)


def _read(job: Job, sent: set[str]) -> dict[str, bytes]:
    try:
        return {path: read() for path, read in job.uploads.items() if path not in sent}
    except OSError as error:
        raise PromptError(f"One of its pictures can no longer be read: {error}") from error
