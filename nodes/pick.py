from typing import Any

import torch
from comfy_api.latest import io
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from ..common.errors import LimitError, MismatchError, ModelFileError, NoSubjectError
from ..compositing.cutout.masks import Polarity
from ..compositing.filters import thumbnail
from ..models.catalog import DINO, SAM
from ..models.host import progress
from ..models.ranking.candidate import Candidate, Look
from ..models.ranking.ranking import Verdict, judge
from ..models.selection.networks import Networks, what_is_missing
from ..models.selection.picks import Picks
from ..models.selection.selector import SubjectSelector
from .base import Menu, Node, integer, mask_marks, schema, with_preview
from .batches import as_selection, image_batch, mask_batch, masks, naming, pictures
from .previews import for_canvas, preview

MAX_CANDIDATES = 16
SHOWN_SIDE = 320
VEIL = 0.55  # over what is not selected

# ComfyUI's cache hands over the same batch when only `choice` changes. An entry dies with its batch.
_SEEN = WeakIdKeyDictionary()


class PickBest(Node):
    marked = "subject_mask"

    @classmethod
    def define_schema(cls) -> io.Schema:
        return with_preview(
            schema(
                "MagicInsertPickBest",
                "Pick Best",
                Menu.SUBJECT,
                "Ranks a batch of painted subjects, and passes on the best or the one that you click.",
                [
                    io.Image.Input("candidates", tooltip="A batch of pictures of the subject, from a model."),
                    io.Image.Input("subject", tooltip="The original, which they should be like."),
                    io.Image.Input("scene", tooltip="Whose colours they should have."),
                    integer("choice", 0, 0, MAX_CANDIDATES, "0 is the best. Otherwise a place in the batch."),
                    io.Mask.Input(
                        "subject_mask", optional=True, tooltip="From Select Subject, for `subject`."
                    ),
                    mask_marks(),
                ],
                [
                    io.Image.Output(display_name="image", tooltip="The chosen picture."),
                    io.Mask.Output(display_name="mask", tooltip="1 on its subject."),
                    io.String.Output(display_name="note", tooltip="The ranking, with reasons."),
                ],
            )
        )

    @classmethod
    def run(
        cls,
        candidates: Tensor,
        subject: Tensor,
        scene: Tensor,
        choice: int,
        subject_mask: Tensor | None,
        mask_marks: Polarity,
    ) -> io.NodeOutput:
        _check(len(candidates), choice, subject=subject, scene=scene)
        painted, original = pictures("candidates", candidates), pictures("subject", subject)[0]
        with naming("`subject`", "subject_mask"):
            given = masks("subject_mask", subject_mask)[0]
            use: Any = "keep" if mask_marks == "subject" else "auto"
            alpha = SubjectSelector(Networks(), original, given, mask_marks, use).select(Picks()).alpha
            wanted = Look.of(original, alpha)
        if candidates not in _SEEN:
            found = []
            for done, picture in enumerate(painted):
                progress.show(done, len(painted))
                found.append(Candidate.of(picture))
            _SEEN[candidates] = found
        seen = _SEEN[candidates]
        verdicts = judge(seen, wanted, pictures("scene", scene)[0])
        order = sorted(range(len(seen)), key=lambda index: -verdicts[index].score)
        chosen = choice - 1 if choice else order[0]
        if seen[chosen].look is None:
            raise NoSubjectError(
                f"candidate {choice} shows none" if choice else "no candidate shows one",
                "Set `choice` to 0." if choice else "Try another seed or prompt.",
            )
        shown = [_described(index, painted[index], seen[index], verdicts[index]) for index in order]
        return io.NodeOutput(
            image_batch([painted[chosen]]),
            as_selection(mask_batch([seen[chosen].alpha])),
            "\n".join(
                f"{each['place']}: {each['scores']}. {'. '.join(each['reasons'])}".strip() for each in shown
            ),
            ui=for_canvas({"candidates": shown, "values": {"choice": choice}}),
        )


def _check(count: int, choice: int, **single: Tensor) -> None:
    if count > MAX_CANDIDATES:
        raise LimitError(f"`candidates` has {count} pictures. The limit is {MAX_CANDIDATES}.")
    if choice > count:
        raise MismatchError(f"`choice` is {choice}, but `candidates` has {count}. Set it to 0 for the best.")
    for name, batch in single.items():
        if len(batch) > 1:
            raise MismatchError(f"`{name}` takes one picture, but a batch of {len(batch)} is wired to it.")
    if missing := what_is_missing(SAM, DINO):
        raise ModelFileError(f"Pick Best needs the selection model. {missing}")


def _described(index: int, picture: Tensor, candidate: Candidate, verdict: Verdict) -> dict[str, Any]:
    """For `web/pick.js`."""
    small, alpha = (thumbnail(each, SHOWN_SIDE) for each in (picture[:3], candidate.alpha))
    return {
        "place": index + 1,
        "picture": preview(torch.lerp(small, torch.tensor(0.1), VEIL * (1 - alpha))),
        "scores": f"likeness {verdict.likeness:.0%}, colours {verdict.style:.0%}",
        "reasons": verdict.reasons,
    }
