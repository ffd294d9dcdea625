from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import chain, takewhile
from typing import Any, get_args

from comfy_api.latest import io
from torch import Tensor

from ..compositing.clips.motion import Batch
from ..compositing.cutout.edge import adjust_edge
from ..compositing.cutout.masks import Polarity
from ..models.catalog import DINO, SAM
from ..models.host import progress
from ..models.selection.networks import Networks, what_is_missing
from ..models.selection.picks import Picks, fingerprint, parse, picked_on, picks_for
from ..models.selection.selector import FOLLOWED, ForegroundSelector, MaskUse, Selection, SubjectSelector
from ..models.selection.tracking import Track
from .base import (
    Menu,
    Node,
    advanced,
    batch_kind,
    choice,
    integer,
    mask_marks,
    number,
    schema,
    text,
    with_preview,
)
from .batches import MAX_BATCH, MAX_FRAMES, MAX_LIST, as_selection, mask_batch, masked_list
from .previews import for_canvas, outline_preview, preview
from .sources import about, name_of

Selector = SubjectSelector | ForegroundSelector
MAX_CHOKE, MAX_FEATHER = 32, 64  # pixels
AS_CLIP = "In a clip, the selection is followed from frame to frame."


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
                    batch_kind(AS_CLIP),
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
                [
                    *_inputs(
                        "The scene.", "White on what is in front, as painted in the scene's mask editor."
                    ),
                    batch_kind(AS_CLIP),
                ],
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


@dataclass
class _Job:
    """The pictures of one run, and the order in which they are selected."""

    selector: Callable[[Tensor, Tensor | None], Selector]
    image: list[Tensor]
    photos: list[tuple[Tensor, Tensor | None]]
    entries: list[Picks]
    batch: Batch

    def __post_init__(self) -> None:
        self.prints = [fingerprint(picture) for picture, _ in self.photos]
        self.picks = [picks_for(each, self.entries) for each in self.prints]
        self._keyframes = picked_on(self.prints, self.entries)
        self._taken, self._lost = set(self._keyframes), set[int]()

    def __iter__(self) -> Iterator[tuple[int, Selection]]:
        """A clip is followed both ways from each frame that has picks, or else from its first."""
        count, stray = len(self.photos), any(self.entries) and not any(self.picks)
        for start in chain(self._keyframes, (each for each in range(count) if each not in self._taken)):
            self._taken.add(start)
            with about(self.image, start, "mask") if count > 1 else nullcontext():
                first = select_one(self.selector(*self.photos[start]), self.picks[start], stray=stray)
            yield (
                start,
                first.doubting("Lost it here, and selected afresh.") if start in self._lost else first,
            )
            if first.segments and self.batch != "separate":
                yield from self._followed(first, start, range(start + 1, count))
                yield from self._followed(first, start, range(start - 1, -1, -1))

    def _followed(self, first: Selection, start: int, places: range) -> Iterator[tuple[int, Selection]]:
        picture, mask = self.photos[start]
        tracks = [Track(picture[:3], each, surely=self.batch == "clip") for each in first.segments]
        for place in takewhile(lambda each: each not in self._taken, places):
            with about(self.image, place, "mask"):
                found = self.selector(*self.photos[place]).follow(tracks, mask)
            if found is None:
                if place != places[0]:
                    self._lost.add(place)
                return
            self._taken.add(place)
            yield place, found


def _select(
    selector: Callable[[Tensor, Tensor | None], Selector],
    image: list[Tensor],
    mask: list[Tensor] | None,
    picks: str,
    choke: int,
    feather: float,
    batch: Batch,
) -> io.NodeOutput:
    photos = masked_list("image", image, "mask", mask, MAX_FRAMES if len(image) == 1 else MAX_LIST)
    # A list is a folder of photos, however alike they are.
    job = _Job(
        selector, image, photos, parse(picks), "separate" if batch == "auto" and len(image) > 1 else batch
    )
    results: list[Any] = [None] * len(photos)
    progress.show(0, len(photos))
    for done, (place, selection) in enumerate(job, 1):
        alpha, name, shown = (
            adjust_edge(selection.alpha, choke, feather),
            name_of(image, place) * (len(photos) > 1),
            None,
        )
        if place < MAX_BATCH:
            key = job.picks[place].picture or job.prints[place]
            shown = {"scene": preview(photos[place][0][:3]), **described(selection, alpha, key)}
        results[place] = alpha, f"{name}: " * bool(name) + selection.note, shown
        progress.show(done, len(photos))
    alphas, notes, pages = zip(*results, strict=True)
    clip = any(note.endswith(FOLLOWED) for note in notes)
    return io.NodeOutput(
        [as_selection(mask_batch(group)) for group in _grouped(alphas, image)],
        "\n".join(notes),
        ui=for_canvas({"pictures": pages[:MAX_BATCH], "values": {"picks": picks}, "clip": clip}),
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
