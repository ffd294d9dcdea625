"""What every node shares."""

from typing import Any, get_args

from comfy_api.latest import io

from ..compositing.errors import LimitError
from ..compositing.masks import Polarity

COMPOSITE = io.Custom("MAGIC_INSERT_COMPOSITE")  # a tuple of Composite, one for each picture of a batch


class Node(io.ComfyNode):
    """Subclasses define `run`, which gets every input: an API prompt may leave any widget at its default."""

    run: Any

    @classmethod
    def execute(cls, **given: Any) -> io.NodeOutput:
        values = {}
        for field in cls.define_schema().inputs:
            value = values[field.id] = given.get(field.id, getattr(field, "default", None))
            # The server checks a widget's range, but not that of a number wired into it.
            if getattr(field, "max", None) is not None and not field.min <= value <= field.max:
                raise LimitError(f"`{field.id}` is {value}; it must be from {field.min} to {field.max}.")
        return cls.run(**values)


def schema(name: str, description: str, inputs: list[Any], outputs: list[Any], **options: Any) -> io.Schema:
    node_id = "MagicInsert" + name.replace(" ", "")
    return io.Schema(
        node_id, name, "Magic Insert", inputs=inputs, outputs=outputs, description=description, **options
    )


def with_preview(node: io.Schema) -> io.Schema:
    """Have the host send the node's preview again when it comes from the cache, if it can."""
    node.has_intermediate_output = True
    return node


def advanced(field: Any) -> Any:
    field.advanced = True  # not an argument, since older hosts reject it
    return field


def number(name: str, default: float, low: float, high: float, tooltip: str, step: float = 0.01) -> Any:
    return io.Float.Input(
        name, optional=True, tooltip=tooltip, default=default, min=low, max=high, step=step, round=step
    )


def integer(name: str, default: int, low: int, high: int, tooltip: str, step: int = 1) -> Any:
    return io.Int.Input(name, optional=True, tooltip=tooltip, default=default, min=low, max=high, step=step)


def choice(name: str, options: list[str], tooltip: str, default: str | None = None) -> Any:
    return io.Combo.Input(name, options, optional=True, tooltip=tooltip, default=default or options[0])


def text(name: str, default: str, tooltip: str) -> Any:
    return io.String.Input(name, optional=True, tooltip=tooltip, default=default)


def seed(tooltip: str) -> Any:
    field = integer("seed", 0, 0, 2**64 - 1, tooltip)
    field.control_after_generate = False  # the default draws a new seed, and so runs again, on every queue
    return field


def mask_marks() -> Any:
    tooltip = (
        "What the white of `mask` is: the subject (RemoveBackground) or the backdrop (LoadImage). "
        "`auto` tells from the picture's edges."
    )
    return advanced(choice("mask_marks", list(get_args(Polarity)), tooltip))


def composite_input() -> Any:
    return COMPOSITE.Input("composite", tooltip="From Deshadow Paste, or from any node after it.")


def picture_outputs() -> list[Any]:
    return [
        io.Image.Output(display_name="image", tooltip="The finished picture, at the scene's size."),
        COMPOSITE.Output(display_name="composite", tooltip="The picture as layers, for the next node."),
    ]
