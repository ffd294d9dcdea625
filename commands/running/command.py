"""What `shots.py` and `evaluate.py` share: their options, their servers, and how they stop."""

import argparse
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from importlib.util import find_spec

from ...common.errors import MagicInsertError
from .. import workflows
from ..client import DEFAULT_URL, address
from .jobs import Job
from .progress import Progress
from .runner import Runner, Servers
from .station import Station

WORKFLOW_HELP = f"a file from Export (API), or one of: {', '.join(workflows.names())}"


def add_server_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--url",
        default=DEFAULT_URL,
        help="ComfyUI's address, from here or from each worker (default: %(default)s)",
    )
    parser.add_argument("--scheduler", help="a Dask scheduler's address, to run on its workers' servers")


@contextmanager
def servers_of(arguments: argparse.Namespace) -> Iterator[Servers]:
    url = address(arguments.url)
    if not arguments.scheduler:
        only = {url: Station(url)}
        yield lambda: only
        return
    if not find_spec("distributed"):
        raise MagicInsertError("--scheduler needs Dask. Run: python -m pip install distributed")
    from .farm import connected

    with connected(arguments.scheduler, url) as servers:
        yield servers


def run_jobs(jobs: Sequence[Job], servers: Servers, tick: Callable[[], None] = lambda: None) -> None:
    with closing(Progress(len(jobs))) as progress:
        Runner(jobs, progress).run(servers, tick)


def why_stopped(work: Callable[[], object]) -> str | None:
    """Do the work. If the user stops it, or can mend what did, say so in words."""
    try:
        work()
    except KeyboardInterrupt:
        return "Stopped. Run the same command to go on."
    except (MagicInsertError, OSError) as error:
        return str(error)
    return None
