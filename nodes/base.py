"""What every node shares."""

from collections.abc import Callable
from enum import Enum
from pathlib import Path
from typing import Any, get_args

from comfy.samplers import KSampler
from comfy_api.latest import io

from ..common.boxes import MIN_SIZE
from ..common.errors import LimitError, MagicInsertError, MismatchError
from ..compositing.clips.motion import Batch
from ..compositing.cutout.masks import Polarity
from ..compositing.geometry import Placement
from ..models.host import folders
from ..models.host.sampling import OWN_SCHEDULER
from .batches import is_selection

COMPOSITE = io.Custom("MAGIC_INSERT_COMPOSITE")  # a tuple of Composite, one for each picture of a batch


class Menu(Enum):
    """The submenus of Add Node, by what the artist is doing."""

    FILES = "load and save"
    PLACE = "select and place"
    LIGHT = "light and shadow"
    SUBJECT = "restyle and repose"
    OBJECT = "paint an object from photos"
    BOOTSTRAP = "adapt an insert model"
    EVALUATE = "score"


class Node(io.ComfyNode):
    """Subclasses define `run`, which gets every input: an API prompt may leave any widget at its default."""

    run: Any
    lists: tuple[str, ...] = ()  # with `is_input_list`, the inputs that `run` takes as lists
    marked = "mask"  # the input that `mask_marks` is about

    @classmethod
    def execute(cls, **given: Any) -> io.NodeOutput:
        values, node = {}, cls.define_schema()
        if node.is_input_list:
            given = {name: each if name in cls.lists else _only(name, each) for name, each in given.items()}
        for field in node.inputs:
            default = getattr(field, "default", None)
            listed = field.id in cls.lists and default is not None
            value = values[field.id] = given.get(field.id, [default] if listed else default)
            # The server checks a widget's range, but not that of a number wired into it.
            if getattr(field, "max", None) is not None and not field.min <= value <= field.max:
                raise LimitError(f"`{field.id}` is {value}; it must be from {field.min} to {field.max}.")
        if values.get("mask_marks") == "auto" and is_selection(values[cls.marked]):
            values["mask_marks"] = "subject"
        return cls.run(**values)


def _only(name: str, values: list[Any]) -> Any:
    if len(values) != 1:
        raise MismatchError(f"`{name}` takes one value, but a list of {len(values)} is wired to it.")
    return values[0]


def missing_file(kind: str, name: str | None, check: Callable[[Path], object] = Path.stat) -> bool | str:
    """For `validate_inputs`, which runs when a prompt is queued, and so before any training."""
    try:
        if name is not None:
            check(folders.locate(kind, name))
    except MagicInsertError as error:
        return str(error)
    return True


def schema(
    node_id: str,
    name: str,
    menu: Menu,
    description: str,
    inputs: list[Any],
    outputs: list[Any],
    **options: Any,
) -> io.Schema:
    """Saved workflows hold `node_id`, so it never changes. The name and the menu may."""
    category = f"Magic Insert/{menu.value}"
    return io.Schema(
        node_id, name, category, inputs=inputs, outputs=outputs, description=description, **options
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


def sampler_inputs(
    steps: int, cfg: float, sampler: str = "euler", scheduler: str = OWN_SCHEDULER
) -> list[Any]:
    schedulers = [OWN_SCHEDULER, *KSampler.SCHEDULERS]
    return [
        integer("steps", steps, 1, 200, "Sampling steps."),
        number("cfg", cfg, 0, 30, "Guidance, as in KSampler.", 0.1),
        advanced(choice("sampler_name", KSampler.SAMPLERS, "As in KSampler.", sampler)),
        advanced(choice("scheduler", schedulers, "`auto` is FLUX.2's own, or else `simple`.", scheduler)),
    ]


def automatic(field: Any) -> Any:
    """For a count or a size, which cannot really be 0. The label says what 0 stands for."""
    field.display_name = f"{field.id} (0 = auto)"
    return field


def resolution(default: int, tooltip: str, step: int = 32) -> Any:
    field = advanced(integer("resolution", default, 64 if default else 0, 2048, tooltip, step))
    return field if default else automatic(field)


def loss_output() -> Any:
    return io.LossMap.Output(display_name="loss", tooltip="For ComfyUI's Plot Loss Graph.")


def mask_marks() -> Any:
    tooltip = (
        "What the white of `mask` is: the subject (RemoveBackground) or the backdrop (LoadImage). "
        "`auto` tells from the picture's edges."
    )
    return advanced(choice("mask_marks", list(get_args(Polarity)), tooltip))


def batch_kind(as_clip: str) -> Any:
    tooltip = (
        f"Whether a batch is a clip or separate pictures. {as_clip} `auto` tells from how alike they are."
    )
    return advanced(choice("batch", list(get_args(Batch)), tooltip))


def placement_inputs() -> list[Any]:
    start = Placement()
    return [
        number("x", start.x, -2, 3, "Where the feet go: 0 is the left edge, 1 the right.", 0.0001),
        number("y", start.y, -2, 5, "Where the feet go: 0 is the top edge, 1 the bottom.", 0.0001),
        number("size", start.size, MIN_SIZE, 4, "The subject's height as a fraction of the scene's.", 0.0001),
    ]


def placement_outputs(**options: Any) -> list[Any]:
    return [
        io.Float.Output(display_name=name, tooltip="For Deshadow Paste.", **options)
        for name in ("x", "y", "size")
    ]


def composite_input() -> Any:
    return COMPOSITE.Input("composite", tooltip="From Deshadow Paste, or from any node after it.")


def picture_outputs() -> list[Any]:
    return [
        io.Image.Output(display_name="image", tooltip="The finished picture, at the scene's size."),
        COMPOSITE.Output(display_name="composite", tooltip="The picture as layers, for the next node."),
    ]
