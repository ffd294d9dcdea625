"""Runs a workflow over SubjectPlop or MureCom on a running ComfyUI, and scores it. It can resume."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..common.errors import ModelFileError
from ..models.catalog import DINO, DINOS, SAM, SCORERS, ModelFile, fetch_command
from . import workflows
from .case_prompt import CasePrompts, Pictures
from .cases import Case
from .evaluation import report, scoring
from .evaluation.datasets import cases_in, note_for
from .evaluation.methods import COMPARISON, METHODS, Method, files_for
from .running.command import WORKFLOW_HELP, add_server_options, run_jobs, servers_of, why_stopped
from .running.runner import Servers
from .running.station import ServerError

Run = tuple[Case, CasePrompts, report.Row]


def main() -> None:
    parser = argparse.ArgumentParser(prog="evaluate.py", description=__doc__)
    parser.add_argument("workflow", help=f"{WORKFLOW_HELP}; or `{COMPARISON}`, for the papers' methods")
    parser.add_argument("data", type=Path, help="the data set's folder")
    add_server_options(parser)
    parser.add_argument("--output", type=Path, help="(default: output/evaluation-WORKFLOW)")
    parser.add_argument("--dino", choices=DINOS, default=DINOS[0])
    parser.add_argument("--limit", type=int, help="stop after this many cases")
    options = [method.option for method in METHODS]
    parser.add_argument(
        "--methods",
        nargs="+",
        choices=options,
        metavar="METHOD",
        help=f"of `{COMPARISON}`, only these: %(choices)s",
    )
    arguments = parser.parse_args()
    if arguments.methods and arguments.workflow != COMPARISON:
        parser.error(f"--methods goes with `{COMPARISON}`")
    name = Path(arguments.workflow).stem
    output = arguments.output or Path("output", f"evaluation-{name}")
    rows: list[report.Row] = []
    stopped = why_stopped(lambda: _evaluate(arguments, output, rows))
    if ended := [row for row in rows if "scores" in row or "error" in row]:
        title = f"{name} on {arguments.data.resolve().name}"
        stopped = why_stopped(lambda: report.write(ended, title, output)) or stopped
    failed = sum("error" in row for row in rows)
    sys.exit(stopped or (f"{failed} cases failed. The same command tries them again." if failed else None))


def _evaluate(arguments: argparse.Namespace, output: Path, rows: list[report.Row]) -> None:
    chosen = arguments.methods or [method.option for method in METHODS]
    methods = [method for method in METHODS if arguments.workflow == COMPARISON and method.option in chosen]
    cases, pictures = cases_in(arguments.data)[: arguments.limit], Pictures(scoring.FOLDER)
    runs = list(
        _compared(methods, cases, pictures) if methods else _alone(arguments.workflow, cases, pictures)
    )
    with servers_of(arguments) as servers:
        # Selection needs its files only for some pictures, and says so itself.
        if lacking := _missing(servers, [file for file in files_for(methods) if file not in (*SAM, *DINO)]):
            names = ", ".join(file.name for file in lacking)
            raise ModelFileError(f"ComfyUI lacks {names}. Run: {fetch_command(COMPARISON)}")
        scorers, jobs = _scorers(servers, arguments.dino), []
        for case, prompts, row in runs:
            rows.append(row | {"subject": case.subject, "scene": case.scene.stem})
            jobs.append(scoring.job_for(case, prompts, rows[-1], output, arguments.dino, scorers))
        print(f"{len(jobs) - jobs.count(None)} to run, and {jobs.count(None)} done already.", flush=True)
        run_jobs([job for job in jobs if job], servers)


def _alone(workflow: str, cases: Sequence[Case], pictures: Pictures) -> Iterator[Run]:
    prompts = CasePrompts(workflows.load(workflow), pictures)
    return ((case, prompts, {}) for case in cases)


def _compared(methods: Sequence[Method], cases: Sequence[Case], pictures: Pictures) -> Iterator[Run]:
    """Method by method, so that a server changes models once for each subject and not for each picture."""
    bare = {case.subject for case in cases if not note_for(case.photos[0].picture)}
    if bare and any(method.described for method in methods):
        print(f"Subjects with no NAME.txt: {len(bare)}. The Prompt methods will know only their noun.")
    for method in methods:
        prompts = CasePrompts(method.workflow(), pictures)
        yield from ((method.case(case), prompts, {"method": method.name}) for case in cases)


def _scorers(servers: Servers, dino: str) -> list[str]:
    """Those that every server has. What one lacks is said now, and not after hours of work."""
    wanted = [name for name in SCORERS if name == dino or name not in DINOS]
    lacking = _missing(servers, [file for name in wanted for file in SCORERS[name]])
    if missing := [name for name in wanted if any(file in lacking for file in SCORERS[name])]:
        print(f"Some metrics will be missing. To have them, stop and run: {fetch_command(' '.join(missing))}")
    return [name for name in wanted if name not in missing]


def _missing(servers: Servers, files: Sequence[ModelFile]) -> list[ModelFile]:
    """From any server that answers."""
    found, reasons = [], []
    for station in servers().values():
        try:
            found.append({folder: station.models(folder) for folder in {file.folder for file in files}})
        except ServerError as error:
            reasons.append(str(error))
    if not found:
        raise ServerError("\n".join(dict.fromkeys(reasons)))
    return [file for file in files if any(file.name not in each[file.folder] for each in found)]
