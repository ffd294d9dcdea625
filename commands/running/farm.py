"""The servers beside a Dask scheduler's workers. Only this module needs Dask."""

import asyncio
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, cast

import cloudpickle
import dask
import distributed
from dask.task_spec import DataNode
from dask.utils import apply

from ...common.errors import MagicInsertError
from ..client import PromptError
from .runner import TICK_SECONDS, Servers
from .station import ServerError, Station, beside_worker

CONNECT_SECONDS = 10
WORKER_SECONDS = 30  # for the first worker, which may have been started at the same time
ERRORS = {kind.__name__: kind for kind in (PromptError, ServerError)}
# A picture is sent to a worker once, inside a task, so Dask's advice to send it apart does not apply.
SETTINGS = {"distributed.admin.large-graph-warning-threshold": "1GB"}


@contextmanager
def connected(scheduler: str, url: str) -> Iterator[Servers]:
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MagicInsertError(f"No Dask scheduler answers at {scheduler}: {error}") from error
    with client, dask.config.set(SETTINGS):
        try:
            client.wait_for_workers(1, WORKER_SECONDS)
        except (TimeoutError, asyncio.TimeoutError) as error:
            raise MagicInsertError(f"The Dask scheduler at {scheduler} has no workers.") from error
        yield Farm(client, partial(beside_worker, url)).servers


class Farm:
    def __init__(self, client: distributed.Client, make_station: Callable[[], Station]) -> None:
        # The code travels with the object, so workers need no copy of the pack, nor its version.
        cloudpickle.register_pickle_by_value(pack := sys.modules[__name__.partition(".")[0]])
        self._maker = cloudpickle.dumps(make_station)
        cloudpickle.unregister_pickle_by_value(pack)
        self._client, self._lost = client, False
        self._remotes: dict[str, _Remote] = {}
        self._look()
        threading.Thread(target=self._watch, daemon=True).start()

    def servers(self) -> Mapping[str, Station]:
        if self._lost:
            raise MagicInsertError("The Dask scheduler is gone. Start it, and run the same command.")
        return cast(Mapping[str, Station], self._remotes)

    def _watch(self) -> None:
        with suppress(Exception):  # a client that has lost its scheduler fails in many ways
            while True:
                time.sleep(TICK_SECONDS)
                self._look()
        self._lost = True

    def _look(self) -> None:
        before, workers = self._remotes, self._client.nthreads()
        self._remotes = {
            name: before.get(name) or _Remote(self._client, name, self._maker) for name in workers
        }
        for name in before.keys() - workers:
            before[name].abandon()


class _Remote:
    """Stands for a worker's Station: each method call is a task on that worker."""

    def __init__(self, client: distributed.Client, worker: str, maker: bytes) -> None:
        self._client, self._worker = client, worker
        # Pinned, since only that worker's server has the prompt. The runner moves a lost worker's jobs.
        self._submit = partial(client.submit, workers=[worker], pure=False)
        station = self._submit(apply, self._submit(cloudpickle.loads, maker), ())
        self._answer = self._submit(getattr, station, "answer")

    def abandon(self) -> None:
        """End its tasks, which would wait for ever for the worker to come back."""
        self._answer.cancel()

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._call, method)

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            # As data, which Dask neither searches for tasks nor spells out in the task's name.
            task = self._submit(apply, self._answer, DataNode(None, (method, *arguments)))
            # With no timeout: one that ran out would cancel the fetches of other threads, which Dask batches.
            value, kind, message = task.result()
        except CancelledError as error:
            gone = f"worker {self._worker}" if self._client.status == "running" else "scheduler"
            raise ServerError(f"The Dask {gone} is gone.") from error
        except Exception as error:  # whatever went wrong on one worker, the others can go on
            raise ServerError(f"The Dask worker {self._worker} failed: {error}") from error
        if kind:
            raise ERRORS[kind](message)
        return value
