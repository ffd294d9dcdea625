"""A job, and which server does which."""

import re
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from ...common.files import safe_stem
from ..workflows import Prompt, trains
from .station import Result

_TRAINED = re.compile(r"(.*)-[0-9a-f]+-\d+")  # NAME-KEY-STEPS


@dataclass(frozen=True, eq=False)
class Job:
    name: str
    subject: str
    prompt: Prompt
    uploads: Mapping[str, Callable[[], bytes]]  # by path in the server's input folder
    savers: Sequence[str]  # the nodes whose files come back
    keep: Callable[[Result], str]  # stores the result, and gives any warning about it
    fail: Callable[[str], None]


class Board:
    """The jobs that wait. A subject's jobs go to one server, in order, so that its cache is used.

    If they train, they stay there, and go first of all to a server that has trained the subject before.
    If not, a server that has run out of work takes half of another's.
    """

    def __init__(self, jobs: Iterable[Job]) -> None:
        by_subject: dict[str, deque[Job]] = {}
        for job in jobs:
            by_subject.setdefault(job.subject, deque()).append(job)
        self._training = {  # each with the name that its trained files start with
            name: safe_stem(name, "")
            for name, own in by_subject.items()
            if any(trains(j.prompt) for j in own)
        }
        self._free = sorted(by_subject.values(), key=len, reverse=True)  # so that all servers end together
        self._taken: dict[str, deque[Job]] = {}
        self._trained: dict[str, set[str]] = {}
        self._losses: Counter[Job] = Counter()
        self._lock = threading.Lock()

    def join(self, server: str, loras: Iterable[str]) -> None:
        names = (_TRAINED.fullmatch(PurePosixPath(file).stem) for file in loras)
        with self._lock:
            self._taken[server], self._trained[server] = deque(), {found[1] for found in names if found}

    def leave(self, server: str, unfinished: Sequence[Job]) -> None:
        """Its jobs are free again, and each subject's are still together."""
        with self._lock:
            self._trained.pop(server, None)
            for job in reversed([*unfinished, *self._taken.pop(server, ())]):
                if not self._free or self._free[0][0].subject != job.subject:
                    self._free.insert(0, deque())
                self._free[0].appendleft(job)

    def blame(self, job: Job) -> int:
        """Count a server that was lost while it ran this job, and say how many have been."""
        with self._lock:
            self._losses[job] += 1
            return self._losses[job]

    def take(self, server: str, *, idle: bool) -> Job | None:
        with self._lock:
            # A busy server looks ahead to another subject only if that leaves one for each of the rest.
            if not self._taken[server] and (idle or len(self._free) >= len(self._taken)):
                self._taken[server] = self._claim(server) or self._share()
            return self._taken[server].popleft() if self._taken[server] else None

    def _claim(self, server: str) -> deque[Job]:
        def has(trained: set[str], jobs: deque[Job]) -> bool:
            return self._training.get(jobs[0].subject) in trained

        anywhere = set().union(*self._trained.values())
        places = [place for place, jobs in enumerate(self._free) if has(self._trained[server], jobs)]
        places = places or [place for place, jobs in enumerate(self._free) if not has(anywhere, jobs)]
        return self._free.pop(places[0]) if places else deque()

    def _share(self) -> deque[Job]:
        movable = (jobs for jobs in self._taken.values() if jobs and jobs[0].subject not in self._training)
        longest = max(movable, key=len, default=deque())
        return deque(reversed([longest.pop() for _ in range((len(longest) + 1) // 2)]))
