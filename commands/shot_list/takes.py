"""A shot as a job, and what came of it."""

import json
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ...common.files import key_of
from ..case_prompt import LAYER_SAVER, PICTURE_SAVERS, CasePrompts
from ..running.jobs import Job
from ..running.station import Result
from ..workflows import Prompt, of_class
from .doubts import Doubts
from .folder import Folder, Record
from .reading import Shot, ShotList

FOLDER = "magic-insert-shots"  # in a server's input and output folders


@dataclass
class Take:
    """A shot that is done has a record, and one that failed has an error."""

    shot: Shot
    record: Record | None = None
    error: str = ""


def check_fit(listed: ShotList, prompts: CasePrompts) -> None:
    """Add the faults and notes that depend on the workflow. One list may serve several workflows."""
    workflow, cases = prompts.workflow, [shot.case for shot in listed.shots]
    widgets = {name for key in prompts.placers for name in workflow[key]["inputs"]}
    usable = {
        "picks": bool(prompts.selections),
        "prompt": bool(prompts.encoder),
        "seed": bool(prompts.samplers),
        "rotation": "rotation" in widgets,
        "flip": "flip" in widgets,
    }
    given = {name for case in cases for name, value in {**vars(case), **case.placement}.items() if value}
    if unused := [name for name, used in usable.items() if name in given and not used]:
        listed.notes.append(f"This workflow has no use for: {', '.join(unused)}.")
    if not prompts.placers and any(case.placement for case in cases):
        listed.notes.append("This workflow does not place the subject, so the placement is not used.")
    if prompts.encoder and of_class(workflow, "MagicInsertPersonalizeSubject"):
        for shot in listed.shots:
            names = ("<subject>", f"<{shot.case.subject}>".casefold())
            if shot.case.prompt and not any(name in shot.case.prompt.casefold() for name in names):
                listed.faults.append(
                    (shot.row, "the prompt needs <subject>, as in: a <subject> sitting down")
                )


def in_cache_order(takes: list[Take]) -> list[Take]:
    """ComfyUI keeps the last prompt's work. So what is slowest to do again changes least often."""
    first: dict[object, int] = {}

    def rank(take: Take) -> list[int]:
        case = take.shot.case
        causes = case.photos, case.picks, case.noun, case.scene, case.prompt, case.seed
        return [first.setdefault(causes[:depth], len(first)) for depth in range(1, len(causes) + 1)]

    return sorted(takes, key=rank)


def job_for(take: Take, prompts: CasePrompts, folder: Folder, doubts: Doubts, *, again: bool) -> Job | None:
    """The job that fills in `take`, or None if the folder has it already."""
    shot, workflow = take.shot, prompts.workflow
    # The last saver of each kind has the shot's plain name.
    suffixes = dict.fromkeys(reversed(of_class(workflow, *PICTURE_SAVERS)), ".png")
    suffixes |= dict.fromkeys(reversed(of_class(workflow, LAYER_SAVER)), ".psd")
    prompt, uploads = prompts.fitted(shot.case)
    key = key_of(json.dumps(_nodes(prompt | _savers(workflow, suffixes, "")), sort_keys=True))
    take.record = None if again else folder.find(shot.stem, key)
    if take.record:
        return None
    # Under a new name, or the server would answer from its cache with a file that may be gone.
    prompt |= _savers(workflow, suffixes, f"{FOLDER}/{uuid.uuid4().hex[:12]}")

    def keep(result: Result) -> str:
        files: dict[str, list[bytes]] = {}
        for name, suffix in suffixes.items():
            files.setdefault(suffix, []).extend(result["files"][name])
        notes = doubts.about(prompt, result["outputs"])
        take.record = folder.store(shot.stem, key, files, result["seconds"], notes)
        return " ".join(notes)

    def fail(reason: str) -> None:
        take.error = reason

    return Job(shot.label, shot.case.subject, prompt, uploads, list(suffixes), keep, fail)


def _savers(workflow: Prompt, keys: Iterable[str], prefix: str) -> Prompt:
    return {
        key: workflow[key] | {"inputs": workflow[key]["inputs"] | {"filename_prefix": prefix}} for key in keys
    }


def _nodes(prompt: Prompt) -> dict[str, Any]:
    """Without their titles, which change no picture."""
    return {key: [node["class_type"], node["inputs"]] for key, node in prompt.items()}
