"""Runs a workflow over SubjectPlop or MureCom on a running ComfyUI, and scores it. It can resume."""

import argparse
import sys
from pathlib import Path

from ..models.catalog import DINOS, SCORE_FOLDER, SCORERS, fetch_command
from . import workflows
from .case_prompt import CasePrompts, Pictures
from .evaluation import report, scoring
from .evaluation.datasets import cases_in
from .running.command import WORKFLOW_HELP, add_server_options, run_jobs, servers_of, why_stopped
from .running.runner import Servers
from .running.station import ServerError


def main() -> None:
    parser = argparse.ArgumentParser(prog="evaluate.py", description=__doc__)
    parser.add_argument("workflow", help=WORKFLOW_HELP)
    parser.add_argument("data", type=Path, help="the data set's folder")
    add_server_options(parser)
    parser.add_argument("--output", type=Path, help="(default: output/evaluation-WORKFLOW)")
    parser.add_argument("--dino", choices=DINOS, default=DINOS[0])
    parser.add_argument("--limit", type=int, help="stop after this many cases")
    arguments = parser.parse_args()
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
    prompts = CasePrompts(workflows.load(arguments.workflow), Pictures(scoring.FOLDER))
    cases = cases_in(arguments.data)[: arguments.limit]
    with servers_of(arguments) as servers:
        scorers, jobs = _scorers(servers, arguments.dino), []
        for case in cases:
            rows.append({"subject": case.subject, "scene": case.scene.stem})
            if job := scoring.job_for(case, prompts, rows[-1], output, arguments.dino, scorers):
                jobs.append(job)
        print(f"{len(jobs)} to run, and {len(rows) - len(jobs)} done already.", flush=True)
        run_jobs(jobs, servers)


def _scorers(servers: Servers, dino: str) -> list[str]:
    """Those that every server has. What one lacks is said now, and not after hours of work."""
    lists, reasons = [], []
    for station in servers().values():
        try:
            lists.append(station.models(SCORE_FOLDER))
        except ServerError as error:
            reasons.append(str(error))
    if not lists:
        raise ServerError("\n".join(dict.fromkeys(reasons)))
    wanted = [name for name in SCORERS if name == dino or name not in DINOS]
    found = [name for name in wanted if all(file.name in each for file in SCORERS[name] for each in lists)]
    if missing := " ".join(name for name in wanted if name not in found):
        print(f"Some metrics will be missing. To have them, stop and run: {fetch_command(missing)}")
    return found
