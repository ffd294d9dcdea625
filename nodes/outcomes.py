"""The outputs of a node that takes a model's picture back, and the note that `web/note.js` shows on it."""

from collections.abc import Sequence
from typing import Any

from comfy_api.latest import io

from ..models.insertion.carry import Outcome
from .base import Menu, picture_outputs, schema, with_preview
from .batches import rendered
from .previews import for_canvas


def noted_schema(node_id: str, name: str, menu: Menu, description: str, inputs: list[Any]) -> io.Schema:
    note = io.String.Output(display_name="note", tooltip="What was done, and any doubt about it.")
    return with_preview(schema(node_id, name, menu, description, inputs, [*picture_outputs(), note]))


def reported(outcomes: Sequence[Outcome], done: str) -> io.NodeOutput:
    doubts = [
        f"Picture {place}: " * (len(outcomes) > 1) + " ".join(each.doubts)
        for place, each in enumerate(outcomes, 1)
        if each.doubts
    ]
    composites, note = tuple(each.composite for each in outcomes), "\n".join([*doubts, done])
    shown = {"note": note, "doubtful": bool(doubts), "values": {}}
    return io.NodeOutput(rendered(composites), composites, note, ui=for_canvas(shown))
