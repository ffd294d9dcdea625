"""A case as a job with Score added, and its stored result."""

import json
from pathlib import Path
from typing import Any

from ...common.files import atomic, key_of, safe_stem
from ..case_prompt import PASTE, CasePrompts
from ..cases import Case
from ..running.jobs import Job
from ..running.station import Result
from ..workflows import Prompt, upstream
from .datasets import note_for
from .report import Row

VERSION = 1  # of a result's record, which is reused only by the same version
FOLDER = "magic-insert-evaluation"
SCORE, RESULT = "evaluation score", "evaluation result"
REPAINTERS = ("MagicInsertRestyle", "MagicInsertLayersFromEdit")


def score_nodes(prompts: CasePrompts, case: Case, dino: str) -> Prompt:
    subject = prompts.subject
    own = [key for key in prompts.selections if prompts.workflow[key]["inputs"]["image"] == [subject, 0]]
    scored = {
        "image": prompts.result,
        "subject": [subject, 0],
        "subject_mask": [own[0], 0] if own else [subject, 1],
        "scene": [prompts.scene, 0],
        "description": f"a {case.noun}",
        "detailed_description": note_for(case.photos[0].picture),
        "style_description": note_for(case.scene),
        "dino": dino,
    }
    return {
        SCORE: {"class_type": "MagicInsertScore", "inputs": scored | _outline(prompts)},
        RESULT: {"class_type": "PreviewImage", "inputs": {"images": prompts.result}},
    }


def _outline(prompts: CasePrompts) -> dict[str, Any]:
    """Score's input for where the subject is: as it was last repainted, or else as it was placed."""
    if not prompts.placers:
        return {}
    for key in upstream(workflow := prompts.workflow, prompts.result[0]):
        if workflow[key]["class_type"] in REPAINTERS:
            pastes = (each for each in upstream(workflow, key) if workflow[each]["class_type"] == PASTE)
            if next(pastes, None) == prompts.placers[0]:  # and not a second subject's
                return {"composite": [key, 1]}
    return {"mask": [prompts.placers[0], 1]}


def job_for(
    case: Case, prompts: CasePrompts, row: Row, output: Path, dino: str, scorers: list[str]
) -> Job | None:
    """The job that fills in `row`, or None if a stored result has."""
    prompt, uploads = prompts.fitted(case)
    prompt |= score_nodes(prompts, case, dino)
    # The pictures are named by their content, so this changes with the data as well as with the workflow.
    key = key_of(case.name, json.dumps([VERSION, prompt, scorers], sort_keys=True))
    stem = f"{safe_stem(case.name, 'case')}-{key}"
    record, picture = output / "results" / f"{stem}.json", output / "results" / f"{stem}.png"
    if record.exists() and picture.exists():
        row |= json.loads(record.read_bytes()) | row
        return None

    def keep(result: Result) -> str:
        found = {
            "version": VERSION,
            "picture": picture.relative_to(output).as_posix(),
            "seconds": result["seconds"],
            "scores": json.loads(result["outputs"][SCORE]["text"][0])[0],
        }
        for path, content in (
            (picture, result["files"][RESULT][0]),
            (record, json.dumps(row | found).encode()),
        ):
            with atomic(path) as partial:
                partial.write_bytes(content)
        row.update(found)
        return ""

    name = f"{case.name}, {row['method']}" if "method" in row else case.name
    return Job(name, case.subject, prompt, uploads, [RESULT], keep, lambda reason: row.update(error=reason))
