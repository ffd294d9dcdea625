from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, get_args

from comfy_api.latest import io
from torch import Tensor

from ..compositing.cutout.edge import adjust_edge
from ..compositing.cutout.masks import Polarity
from ..models.catalog import DINO, SAM
from ..models.host import progress
from ..models.selection.networks import Networks, what_is_missing
from ..models.selection.picks import Picks, fingerprint, parse, picks_for
from ..models.selection.selector import ForegroundSelector, MaskUse, Selection, SubjectSelector
from .base import Menu, Node, advanced, choice, integer, mask_marks, number, schema, text, with_preview
from .batches import MAX_BATCH, MAX_LIST, as_selection, mask_batch, masked_list
from .previews import for_canvas, outline_preview, preview
from .sources import about, name_of

Selector = SubjectSelector | ForegroundSelector
MAX_CHOKE, MAX_FEATHER = 32, 64  # pixels


def _inputs(image: str, mask: str) -> list[Any]:
    return [
        io.Image.Input("image", tooltip=image),
        io.Mask.Input("mask", optional=True, tooltip=mask),
        advanced(
            text("picks", "", "The clicks and the box from the picture below, as JSON. Empty for none.")
        ),
        integer("choke", 0, -MAX_CHOKE, MAX_CHOKE, "Pixels to shrink the selection by. Below 0 grows it."),
        number("feather", 0, 0, MAX_FEATHER, "Pixels over which its edge fades.", 0.5),
    ]


def _outputs(mask: str) -> list[Any]:
    return [
        io.Mask.Output(display_name="mask", tooltip=mask, is_output_list=True),
        io.String.Output(display_name="note", tooltip="What was done, and any doubt about it."),
    ]


class SelectNode(Node):
    lists = ("image", "mask")

    @classmethod
    def fingerprint_inputs(cls, **_: Any) -> str:
        """So that it runs again once the model files have arrived."""
        return what_is_missing(SAM, DINO)


class SelectSubject(SelectNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        use = "`auto` keeps a true alpha or an exact mask, and snaps a roughly painted one to the subject."
        return with_preview(
            schema(
                "MagicInsertSelectSubject",
                "Select Subject",
                Menu.PLACE,
                "Finds the main subject of any picture, and mattes it. Click on the picture to correct it.",
                [
                    *_inputs(
                        "Any picture, or a batch or a list of them.",
                        "The file's transparency, a painted mask or another model's. Either way round.",
                    ),
                    advanced(choice("mask_use", list(get_args(MaskUse)), use)),
                    mask_marks(),
                ],
                _outputs("1 on the subject, at the picture's size."),
                is_input_list=True,
            )
        )

    @classmethod
    def run(cls, mask_use: MaskUse, mask_marks: Polarity, **inputs: Any) -> io.NodeOutput:
        return _select(
            lambda picture, mask: SubjectSelector(Networks(), picture, mask, mask_marks, mask_use), **inputs
        )


class SelectForeground(SelectNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return with_preview(
            schema(
                "MagicInsertSelectForeground",
                "Select Foreground",
                Menu.PLACE,
                "Click the things in a scene that stand in front of the subject.",
                _inputs("The scene.", "White on what is in front, as painted in the scene's mask editor."),
                _outputs("1 on what is in front. For Deshadow Paste's `occlusion`."),
                is_input_list=True,
            )
        )

    @classmethod
    def run(cls, **inputs: Any) -> io.NodeOutput:
        return _select(lambda picture, mask: ForegroundSelector(Networks(), picture, mask), **inputs)


def select_one(selector: Selector, picks: Picks, *, stray: bool, sketch: bool = False) -> Selection:
    """`stray` is whether the node has picks that fit none of its pictures."""
    selection = selector.select(picks, sketch=sketch)
    return (
        selection.doubting("The picks were made on another picture, and are not used.")
        if stray
        else selection
    )


def _select(
    selector: Callable[[Tensor, Tensor | None], Selector],
    image: list[Tensor],
    mask: list[Tensor] | None,
    picks: str,
    choke: int,
    feather: float,
) -> io.NodeOutput:
    photos, entries = masked_list("image", image, "mask", mask, MAX_LIST), parse(picks)
    prints = [fingerprint(picture) for picture, _ in photos]
    own = [picks_for(each, entries) for each in prints]
    alphas, notes, shown = [], [], []
    for place, (picture, given) in enumerate(photos):
        progress.show(place, len(photos))
        name = name_of(image, place) * (len(photos) > 1)
        with about(image, place, "mask") if name else nullcontext():
            selection = select_one(selector(picture, given), own[place], stray=any(entries) and not any(own))
        alphas.append(adjust_edge(selection.alpha, choke, feather))
        notes.append(f"{name}: " * bool(name) + selection.note)
        if place < MAX_BATCH:
            key = own[place].picture or prints[place]
            shown.append({"scene": preview(picture[:3]), **described(selection, alphas[-1], key)})
    return io.NodeOutput(
        [as_selection(mask_batch(group)) for group in _grouped(alphas, image)],
        "\n".join(notes),
        ui=for_canvas({"pictures": shown, "values": {"picks": picks}}),
    )


def described(selection: Selection, alpha: Tensor, picture: bytes) -> dict[str, Any]:
    """For `web/select.js`."""
    outline = outline_preview(alpha)
    return {
        "outline": outline,
        "note": selection.note,
        "doubtful": selection.doubtful,
        "picture": picture.hex(),
    }


def _grouped(alphas: Sequence[Tensor], images: Sequence[Tensor]) -> list[Sequence[Tensor]]:
    """One batch of masks for each batch of pictures that came in."""
    if len(images) == 1:  # one picture may have come with several masks
        return [alphas]
    rest = iter(alphas)
    return [[next(rest) for _ in batch] for batch in images]
