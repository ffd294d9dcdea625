"""Workflows in the API's format, and the model files that they name."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..common.errors import MagicInsertError
from ..models.catalog import DINOS, MODELS, NODE_MODELS, SCORERS, ModelFile

Prompt = dict[str, Any]
FOLDER = Path(__file__).parents[1] / "workflows" / "api"
LOADERS = ("MagicInsertLoadPicture", "LoadImage")
TRAINERS = ("MagicInsertPersonalizeSubject", "MagicInsertMureStitchFinetune", "MagicInsertAdaptInsertModel")


def names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.json"))


def api_workflow(name: str) -> Prompt:
    return json.loads((FOLDER / f"{name}.json").read_bytes())


def load(name: str) -> Prompt:
    """One of the pack's workflows, or a file from Export (API)."""
    if name in names():
        return api_workflow(name)
    try:
        found = dict(json.loads(Path(name).read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise MagicInsertError(
            f"{name} is not one of the pack's workflows, nor a JSON file ({error})."
        ) from error
    if not all(isinstance(node, dict) and {"class_type", "inputs"} <= node.keys() for node in found.values()):
        raise MagicInsertError("That workflow is not in the API's format. In ComfyUI, use Export (API).")
    links = [value for node in found.values() for value in node["inputs"].values() if isinstance(value, list)]
    if broken := [
        link for link in links if len(link) != 2 or str(link[0]) != link[0] or link[0] not in found
    ]:
        raise MagicInsertError(
            f"{name} has a wire from {broken[0]}, which is no node of it. Export it again."
        )
    return found


def files_of(prompt: Prompt) -> list[ModelFile]:
    values = [value for node in prompt.values() for value in node["inputs"].values()]
    values += [name for node in prompt.values() for name in NODE_MODELS.get(node["class_type"], ())]
    return [file for name, files in MODELS.items() if name in values for file in files]


def downloads() -> dict[str, list[ModelFile]]:
    """Whatever `--models` can name."""
    scores = [file for name, files in SCORERS.items() if name not in DINOS[1:] for file in files]
    single = {name: list(files) for name, files in MODELS.items()}
    return {name: files_of(api_workflow(name)) for name in names()} | {"scores": scores} | single


def titled(prompt: Prompt, title: str) -> str | None:
    """The id of the first node with this title."""
    return next((key for key, node in prompt.items() if node.get("_meta", {}).get("title") == title), None)


def of_class(prompt: Prompt, *classes: str) -> list[str]:
    return [key for key, node in prompt.items() if node["class_type"] in classes]


def trains(prompt: Prompt) -> bool:
    return bool(of_class(prompt, *TRAINERS))


def inputs_of(prompt: Prompt, title: str) -> dict[str, Any]:
    """The inputs of the node with this title, to change in place."""
    return prompt[titled(prompt, title) or title]["inputs"]


def upstream(prompt: Prompt, start: str) -> Iterator[str]:
    """The ids of a node and of all that feeds it, nearest first."""
    queue = [start]
    for key in queue:
        yield key
        links = (value[0] for value in prompt[key]["inputs"].values() if isinstance(value, list))
        queue += [link for link in dict.fromkeys(links) if link not in queue]


def bypass(prompt: Prompt, kind: str, passed: Sequence[str]) -> None:
    """Take out each node of a class. `passed` names the input that stands in for each of its outputs."""
    for key in of_class(prompt, kind):
        own = prompt.pop(key)["inputs"]
        for inputs in (node["inputs"] for node in prompt.values()):
            links = {name: value for name, value in inputs.items() if isinstance(value, list)}
            inputs |= {name: own[passed[output]] for name, (source, output) in links.items() if source == key}
