from collections.abc import Iterator
from pathlib import Path
from typing import Any

import folder_paths
import torch
from comfy_api.latest import io
from torch import Tensor

from ..common.errors import NoSubjectError, PairError
from ..common.files import MAX_STEM, key_of, safe_stem
from ..compositing.cutout.masks import Polarity, subject_alpha
from ..compositing.images import from_pil
from ..models.bootstrap.adaptation import PAIR_RESOLUTION
from ..models.bootstrap.contact_sheet import Review, contact_sheets
from ..models.bootstrap.faults import judge
from ..models.bootstrap.filtering import advice, overrules
from ..models.bootstrap.pairs import FOLDER_PREFIX, Original, Pair, stored_pairs
from ..models.bootstrap.prompts import pair_prompts
from ..models.bootstrap.removal import make_pairs
from ..models.host import progress
from ..models.host.sampling import Sampling
from ..models.insertion.editor import Editor
from .base import (
    Menu,
    Node,
    advanced,
    integer,
    mask_marks,
    number,
    resolution,
    sampler_inputs,
    schema,
    seed,
    text,
    with_preview,
)
from .batches import MAX_LIST, image_batch, masked_list
from .load_pictures import folder_fingerprint
from .previews import for_canvas, preview
from .sources import about, folder_of, name_of

PAIRS = io.Custom("MAGIC_INSERT_PAIRS")  # a tuple of Pair


def pair_folder(name: str) -> Path:
    return Path(folder_paths.get_output_directory(), "magic-insert", FOLDER_PREFIX + safe_stem(name, "style"))


def _name() -> Any:
    return text("name", "style", "The pairs are kept in output/magic-insert/pairs-NAME.")


class PairPrompts(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "MagicInsertPairPrompts",
            "Pair Prompts",
            Menu.BOOTSTRAP,
            "A varied list of prompts for stylised subjects with shadows and reflections.",
            [
                integer("count", 100, 1, MAX_LIST, "The filter rejects some, and about 50 should be left."),
                text("style", "", "One style for all, such as oil painting. Empty mixes many."),
                seed("Another seed gives other prompts."),
            ],
            [
                io.String.Output(display_name="prompts", tooltip="For a text encoder.", is_output_list=True),
                io.Int.Output(display_name="seeds", tooltip="One for each prompt.", is_output_list=True),
                io.String.Output(display_name="name", tooltip="For Make Pairs: a folder for each style."),
            ],
        )

    @classmethod
    def run(cls, count: int, style: str, seed: int) -> io.NodeOutput:
        seeds = [(seed * MAX_LIST + index) % 2**64 for index in range(count)]
        name, key = style.strip(), key_of(style.strip())
        if len(name) > MAX_STEM:  # two long styles may begin alike
            name = f"{name[: MAX_STEM - len(key) - 1]} {key}"
        return io.NodeOutput(pair_prompts(count, seed, style), seeds, name)


class MakePairs(Node):
    marked = "masks"
    lists = ("images", "masks")

    @classmethod
    def define_schema(cls) -> io.Schema:
        node = schema(
            "MagicInsertMakePairs",
            "Make Pairs",
            Menu.BOOTSTRAP,
            "Has a model take each subject's shadow away, and stores the pictures with and without it.",
            [
                io.Model.Input("model", tooltip="An edit or inpainting model."),
                io.Vae.Input("vae", tooltip="The model's VAE."),
                io.Conditioning.Input(
                    "positive", tooltip="Asks for the subject and its effects to be removed."
                ),
                io.Image.Input(
                    "images", tooltip="A batch or a list of stylised pictures, each of one subject."
                ),
                io.Mask.Input("masks", tooltip="Each picture's subject, without its shadow."),
                io.Conditioning.Input("negative", optional=True, tooltip="Without it there is no guidance."),
                _name(),
                seed("Another seed makes every pair again."),
                *sampler_inputs(20, 4),
                resolution(PAIR_RESOLUTION, "Of the stored crops, and so of training."),
                advanced(
                    io.Boolean.Input(
                        "erase",
                        optional=True,
                        default=True,
                        tooltip="For inpainting models: grey out the subject and its ground first. "
                        "Turn it off for a model that was trained to remove what it sees.",
                    )
                ),
                mask_marks(),
            ],
            [PAIRS.Output(display_name="pairs", tooltip="For Filter Pairs.")],
            is_input_list=True,
        )
        return with_preview(node)

    @classmethod
    def fingerprint_inputs(cls, **_: object) -> str:
        """So that a deleted or retouched pair is noticed. A `name` that is wired in is not known yet."""
        return repr(
            [folder_fingerprint(each) for each in sorted(pair_folder("").parent.glob(f"{FOLDER_PREFIX}*"))]
        )

    @classmethod
    def run(
        cls,
        model: Any,
        vae: Any,
        positive: Any,
        negative: Any,
        images: list[Tensor],
        masks: list[Tensor],
        name: str,
        resolution: int,
        erase: bool,
        mask_marks: Polarity,
        **settings: Any,
    ) -> io.NodeOutput:
        editor = Editor("Make Pairs", model, vae, positive=positive, negative=negative)
        jobs, empty = masked_list("images", images, "masks", masks, MAX_LIST), []

        def originals() -> Iterator[Original]:
            for index, (picture, mask) in enumerate(jobs):
                progress.show(index, len(jobs), f"Picture {index + 1} of {len(jobs)}")
                try:
                    with about(images, index, "masks"):
                        if (alpha := subject_alpha(picture, mask, mask_marks)) is None:
                            raise NoSubjectError("there is no mask")
                        original = Original.of(picture, alpha, resolution)
                except NoSubjectError:  # one dud among generated pictures should not stop the rest
                    empty.append(name_of(images, index))
                else:
                    yield original

        folder = pair_folder(name.strip() or folder_of(images))
        made = dict.fromkeys(
            make_pairs(originals(), editor, positive, negative, Sampling(**settings), erase, folder)
        )
        if not made:
            raise PairError(
                "No subject was found in any picture. Mark each one in Select Subject, for `masks`."
            )
        if not (pairs := tuple(pair for pair in made if pair.is_whole)):
            raise PairError(f"All of these pairs were deleted. To make them again, delete {folder} too.")
        lines = [f"{len(pairs)} pairs in output/magic-insert/{folder.name}"]
        lines += [f"{len(made) - len(pairs)} that you deleted stay out."] * (len(made) > len(pairs))
        lines += [f"No subject in {', '.join(empty)}."] * bool(empty)
        return io.NodeOutput(pairs, ui=for_canvas({"note": "\n".join(lines), "doubtful": bool(empty)}))


class LoadPairs(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "MagicInsertLoadPairs",
            "Load Pairs",
            Menu.BOOTSTRAP,
            "All the pairs that Make Pairs has stored under a name, with any retouching.",
            [_name()],
            [PAIRS.Output(display_name="pairs", tooltip="For Filter Pairs.")],
        )

    @classmethod
    def fingerprint_inputs(cls, name: str | None = "style") -> str | float:
        return folder_fingerprint(None if name is None else pair_folder(name))

    @classmethod
    def run(cls, name: str) -> io.NodeOutput:
        if not (pairs := stored_pairs(pair_folder(name))):
            raise PairError(f"There are no pairs in {pair_folder(name)}. Run Make Pairs with this `name`.")
        for pair in pairs:
            pair.erased()  # checks its version
        return io.NodeOutput(tuple(pairs))


class FilterPairs(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "MagicInsertFilterPairs",
            "Filter Pairs",
            Menu.BOOTSTRAP,
            "Rejects failed removals, and shows every pair. Click one to overrule it.",
            [
                PAIRS.Input("pairs", tooltip="From Make Pairs or Load Pairs."),
                number("strictness", 1, 0, 3, "Scales every score. A score over 1 rejects; 0 keeps all."),
                text("keep", "", "Pairs to keep anyway, such as 3, 7, 10-12. A click fills it in."),
                text("reject", "", "Pairs to reject anyway. A click fills it in."),
            ],
            [
                PAIRS.Output(display_name="pairs", tooltip="Those that were kept."),
                io.Image.Output(display_name="sheet", tooltip="The contact sheet, 24 pairs to a page."),
            ],
            is_output_node=True,  # so that it can be run and read before any training
        )

    @classmethod
    def run(cls, pairs: tuple[Pair, ...], strictness: float, keep: str, reject: str) -> io.NodeOutput:
        if not pairs:
            raise PairError("`pairs` is empty: the filter before this one kept none.")
        decided, reviews = overrules(pairs, keep, reject), []
        for done, pair in enumerate(pairs):
            progress.show(done, len(pairs))
            verdict = judge(pair.original(), pair.picture("removed"), strictness)
            reviews.append(Review(pair, verdict, decided.get(pair.number)))
        sheet = image_batch([from_pil(page) for page in contact_sheets(reviews)])
        shown = {
            "pairs": [_card(review) for review in reviews],
            "style": pairs[0].style,
            "note": advice(reviews),
            "doubtful": True,
            "values": {"keep": keep, "reject": reject},
        }
        return io.NodeOutput(
            tuple(review.pair for review in reviews if review.kept), sheet, ui=for_canvas(shown)
        )


def _card(review: Review) -> dict[str, Any]:
    """For `web/pairs.js`."""
    picture = preview(torch.cat([review.pair.picture(part) for part in ("target", "removed")], -1))
    return {
        "number": review.pair.number,
        "picture": picture,
        "faults": review.verdict.faults,
        "scores": review.scores,
    }
