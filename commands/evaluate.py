"""Runs a workflow over SubjectPlop or MureCom on a running ComfyUI, and scores it. It can resume."""

import argparse
import json
import sys
import time
import urllib.error
from pathlib import Path

from ..common.errors import MagicInsertError
from ..common.files import atomic, key_of, safe_stem
from ..models.catalog import DINOS, SCORE_FOLDER, SCORERS, fetch_command
from . import report, workflows
from .case_prompt import RESULT, SCORE, CasePrompts
from .client import Client, PromptError, RefusedError
from .datasets import Case, cases_in

VERSION = 1  # of a result's record, which is reused only by the same version


def main() -> None:
    parser = argparse.ArgumentParser(prog="evaluate.py", description=__doc__)
    parser.add_argument("workflow", help=f"an API-format file, or one of: {', '.join(workflows.names())}")
    parser.add_argument("data", type=Path, help="the data set's folder")
    parser.add_argument(
        "--url", default="http://127.0.0.1:8188", help="ComfyUI's address (default: %(default)s)"
    )
    parser.add_argument("--output", type=Path, help="(default: output/evaluation-WORKFLOW)")
    parser.add_argument("--dino", choices=DINOS, default=DINOS[0])
    parser.add_argument("--limit", type=int, help="stop after this many cases")
    arguments = parser.parse_args()
    name = Path(arguments.workflow).stem
    output, client = (
        arguments.output or Path("output", f"evaluation-{name}"),
        Client(arguments.url.rstrip("/")),
    )
    rows: list[report.Row] = []
    stopped = None
    try:
        prompts = CasePrompts(_workflow(arguments.workflow), client, arguments.dino)
        cases = cases_in(arguments.data)[: arguments.limit]
        scorers = _scorers(client, arguments.dino)
        for case in cases:
            rows.append(_result(case, prompts, client, output, scorers))
            print(f"{len(rows)}/{len(cases)} {case.name} {rows[-1].get('error', '')}", flush=True)
    except KeyboardInterrupt:
        stopped = "Stopped. Run the same command to go on."
    except (urllib.error.URLError, ConnectionError) as error:
        stopped = f"ComfyUI does not answer at {client.url} ({error}). Start it, and run the same command."
    except (MagicInsertError, RefusedError, OSError) as error:
        stopped = str(error)
    if rows:
        report.write_csv(rows, output / "scores.csv")
        report.write_page(rows, f"{name} on {arguments.data.resolve().name}", output / "index.html")
        print(*(f"{metric}: {value:.3f}" for metric, value in report.means(rows).items()), sep="\n")
        print(f"{report.CAVEAT}\nWrote {output / 'index.html'} and scores.csv")
    failed = sum("error" in row for row in rows)
    sys.exit(stopped or (f"{failed} cases failed. The same command tries them again." if failed else None))


def _workflow(name: str) -> workflows.Prompt:
    if name in workflows.names():
        return workflows.api_workflow(name)
    try:
        return dict(json.loads(Path(name).read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise MagicInsertError(
            f"{name} is not one of the pack's workflows, nor a JSON file ({error})."
        ) from error


def _scorers(client: Client, dino: str) -> list[str]:
    """Those that the server has. What it lacks is said now, and not after hours of work."""
    present = {name.replace("\\", "/") for name in client.request(f"/models/{SCORE_FOLDER}")}
    wanted = [name for name in SCORERS if name == dino or name not in DINOS]
    found = [name for name in wanted if all(file.name in present for file in SCORERS[name])]
    if missing := " ".join(name for name in wanted if name not in found):
        print(f"Some metrics will be missing. To have them, stop and run: {fetch_command(missing)}")
    return found


def _result(case: Case, prompts: CasePrompts, client: Client, output: Path, scorers: list[str]) -> report.Row:
    prompt, row = prompts.prompt(case), {"subject": case.subject, "scene": case.scene.stem}
    # The pictures are named by their content, so this changes with the data as well as with the workflow.
    key = key_of(case.name, json.dumps([VERSION, prompt, scorers], sort_keys=True))
    stem = f"{safe_stem(case.name, 'case')}-{key}"
    record, picture = output / "results" / f"{stem}.json", output / "results" / f"{stem}.png"
    if record.exists() and picture.exists():
        return json.loads(record.read_bytes())
    started = time.monotonic()
    try:
        outputs = client.run(prompt)["outputs"]
    except RefusedError:  # a missing model or node fails every case alike
        raise
    except PromptError as error:
        return row | {"error": str(error)}
    found = {
        "version": VERSION,
        "picture": picture.relative_to(output).as_posix(),
        "seconds": round(time.monotonic() - started, 2),
        "scores": json.loads(outputs[SCORE]["text"][0])[0],
    }
    for path, content in (
        (picture, client.view(outputs[RESULT]["images"][0])),
        (record, json.dumps(row | found).encode()),
    ):
        with atomic(path) as partial:
            partial.write_bytes(content)
    return row | found
