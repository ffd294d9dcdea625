"""The notes that nodes would show as warnings in the editor."""

import json
from collections.abc import Iterator
from typing import Any

from ...common.files import key_of
from ..workflows import Prompt, upstream


class Doubts:
    """ComfyUI 0.3.75 shows nothing for a node that it has cached, so each note is remembered by its cause."""

    def __init__(self) -> None:
        self._seen: dict[str, list[str]] = {}

    def about(self, prompt: Prompt, outputs: dict[str, Any]) -> list[str]:
        found = []
        for key in prompt:
            cause = key_of(json.dumps([prompt[each] for each in upstream(prompt, key)]))
            if key in outputs:
                self._seen[cause] = list(_notes(outputs[key]))
            found += self._seen.get(cause, [])
        return list(dict.fromkeys(found))


def _notes(output: dict[str, Any]) -> Iterator[str]:
    for shown in map(json.loads, output.get("magic_insert", ())):
        yield from (each["note"] for each in (shown, *shown.get("pictures", ())) if each.get("doubtful"))
