"""Runs a shot list through a workflow, and writes each shot's PNG and PSD and one page of them all.

The list is a CSV file with the columns subject and scene, or a folder of subjects and a folder of scenes.
The same command goes on after a stop, and runs again only what has changed.
"""

import argparse
import sys
import time
from pathlib import Path

from ..common.errors import MagicInsertError
from . import workflows
from .case_prompt import CasePrompts, Pictures
from .running.command import WORKFLOW_HELP, add_server_options, run_jobs, servers_of, why_stopped
from .shot_list import reading, report
from .shot_list.doubts import Doubts
from .shot_list.folder import PAGE, Folder
from .shot_list.takes import FOLDER, Take, check_fit, in_cache_order, job_for

PAGE_SECONDS = 5  # between writes of the page during a run


def main() -> None:
    optional = ", ".join(reading.COLUMNS[2:])
    parser = argparse.ArgumentParser(
        prog="shots.py", description=__doc__, epilog=f"Optional columns: {optional}."
    )
    parser.add_argument("workflow", help=WORKFLOW_HELP)
    parser.add_argument("list", type=Path, help="a CSV file, or the folder of subjects")
    parser.add_argument("scenes", type=Path, nargs="?", help="the folder of scenes")
    parser.add_argument("--output", type=Path, help="(default: output/LIST-WORKFLOW)")
    parser.add_argument("--check", action="store_true", help="only show the shots as they are read")
    parser.add_argument("--again", action="store_true", help="also run the shots that have not changed")
    add_server_options(parser)
    arguments = parser.parse_args()
    sys.exit(why_stopped(lambda: _run(arguments)))


def _run(arguments: argparse.Namespace) -> None:
    prompts = CasePrompts(workflows.load(arguments.workflow), Pictures(FOLDER))
    shots = _checked(arguments.list, arguments.scenes, prompts)
    if arguments.check:
        print(*map(_described, shots), f"{len(shots)} shots, and no faults.", sep="\n")
        return
    name, workflow = arguments.list.resolve().stem, Path(arguments.workflow).stem
    folder = Folder(arguments.output or Path("output", f"{name}-{workflow}"))
    inputs = {shot.case.scene for shot in shots} | {
        photo.picture for shot in shots for photo in shot.case.photos
    }
    takes, written = [Take(shot) for shot in shots], time.monotonic()

    def write_page(every: float = PAGE_SECONDS) -> None:
        nonlocal written
        if time.monotonic() - written >= every:
            report.write_page(takes, f"{name} through {workflow}", folder.path)
            written = time.monotonic()

    with folder.claimed(inputs):
        doubts = Doubts()
        planned = (
            job_for(take, prompts, folder, doubts, again=arguments.again) for take in in_cache_order(takes)
        )
        jobs = [job for job in planned if job]
        print(f"{len(jobs)} to run, and {len(takes) - len(jobs)} done already.", flush=True)
        try:
            if jobs:
                with servers_of(arguments) as servers:
                    run_jobs(jobs, servers, write_page)
        finally:
            write_page(0)
            report.write_report(takes, folder.path)
            print(f"{report.summary(takes)} See {folder.path / PAGE}", flush=True)
    if failed := [f"{take.shot.label}: {take.error}" for take in takes if take.error]:
        raise MagicInsertError("\n".join(["These failed. The same command tries them again.", *failed]))


def _checked(path: Path, scenes: Path | None, prompts: CasePrompts) -> list[reading.Shot]:
    if not scenes and not path.is_file():
        raise MagicInsertError(
            f"{path} is not a file. Give a CSV file, or a folder of subjects and one of scenes."
        )
    listed = reading.from_folders(path, scenes) if scenes else reading.from_csv(path)
    check_fit(listed, prompts)
    for note in listed.notes:
        print(note, flush=True)
    listed.refuse_faults()
    return listed.shots


def _described(shot: reading.Shot) -> str:
    case = shot.case
    values = {
        "noun": case.noun,
        **case.placement,
        "picks": case.picks,
        "prompt": case.prompt,
        "seed": case.seed,
    }
    given = (f"{name} {value!r}" for name, value in values.items() if value not in ("", None))
    photos = " + ".join(photo.picture.name for photo in case.photos)
    return f"{shot.stem}.png: {photos} in {case.scene.name}, {', '.join(given)}"
