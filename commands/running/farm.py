"""The servers beside a Dask scheduler's workers. Only this module needs Dask."""

import asyncio
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from operator import methodcaller
from typing import Any, cast

import cloudpickle
import dask
import distributed

from ...common.errors import MagicInsertError
from ..client import PATIENCE_SECONDS, PromptError
from .runner import Servers
from .station import ServerError, Station, beside_worker

CONNECT_SECONDS = 10
WORKER_SECONDS = 30  # for the first worker, which may have been started at the same time
ERRORS = {kind.__name__: kind for kind in (PromptError, ServerError)}
TIMEOUTS = (TimeoutError, asyncio.TimeoutError)  # one class from Python 3.11 on
# The last two are from a client that has lost its scheduler.
DASK_ERRORS = (OSError, CancelledError, distributed.KilledWorker, RuntimeError, AttributeError)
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
        except TIMEOUTS as error:
            raise MagicInsertError(f"The Dask scheduler at {scheduler} has no workers.") from error
        yield Farm(client, partial(beside_worker, url)).servers


class Farm:
    def __init__(self, client: distributed.Client, make_station: Callable[[], Station]) -> None:
        # The code travels with the object, so workers need no copy of the pack, nor its version.
        cloudpickle.register_pickle_by_value(pack := sys.modules[__name__.partition(".")[0]])
        self._maker = cloudpickle.dumps(make_station)
        cloudpickle.unregister_pickle_by_value(pack)
        self._client = client
        self._stations: dict[str, Station] = {}

    def servers(self) -> dict[str, Station]:
        try:
            workers = self._client.nthreads()
            self._stations = {name: self._stations.get(name) or self._station(name) for name in workers}
        except DASK_ERRORS as error:
            raise MagicInsertError(
                "The Dask scheduler is gone. Start it, and run the same command."
            ) from error
        return self._stations

    def _station(self, worker: str) -> Station:
        maker = self._submit(worker, cloudpickle.loads, self._maker)
        return cast(
            Station,
            _Remote(partial(self._call, worker, self._submit(worker, methodcaller("__call__"), maker))),
        )

    def _submit(self, worker: str, function: Callable[[Any], Any], argument: Any) -> distributed.Future:
        # Pinned, since only that worker's server has the prompt. The runner moves a lost worker's jobs.
        return self._client.submit(function, argument, workers=[worker], pure=False)

    def _call(self, worker: str, station: distributed.Future, method: str, *arguments: Any) -> Any:
        try:
            task = self._submit(worker, methodcaller("answer", method, *arguments), station)
            value, kind, message = self._result(worker, task)
        except DASK_ERRORS as error:
            raise ServerError(f"The Dask worker {worker} failed: {error}") from error
        if kind:
            raise ERRORS[kind](message)
        return value

    def _result(self, worker: str, task: distributed.Future) -> Any:
        """Dask would wait for ever for a pinned task's worker to come back."""
        seconds = 2 * PATIENCE_SECONDS
        while True:
            with suppress(*TIMEOUTS):
                return task.result(seconds)
            if worker not in self._client.nthreads():
                raise ServerError(f"The Dask worker {worker} is gone.")
            seconds *= 2  # a large file may be on its way


class _Remote:
    """Stands for a worker's Station: each method call is a task on that worker."""

    def __init__(self, call: Callable[..., Any]) -> None:
        self._call = call

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._call, method)
