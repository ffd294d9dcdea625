import json

from comfy_api.latest import io
from torch import Tensor

from ..common.errors import BusyBackdropError, UnclearOutlineError
from ..compositing.composite import Composite
from ..compositing.cutout.masks import Polarity
from ..models.catalog import DINOS
from ..models.scores.metrics import ScoreInputs, Texts, installed, score
from ..models.subject.photos import Photo
from .base import COMPOSITE, Menu, Node, choice, mask_marks, schema, text
from .batches import masks, paired, pictures

SIDE = 256  # of a subject's portrait: what DINO scales a picture to


class Score(Node):
    marked = "subject_mask"

    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "MagicInsertScore",
            "Score",
            Menu.EVALUATE,
            "Gives the paper's metrics for subject, style and preference, "
            "and how much of the scene is untouched.",
            [
                io.Image.Input("image", tooltip="The result."),
                io.Image.Input("subject", tooltip="The original subject."),
                io.Image.Input("scene", tooltip="The original scene."),
                io.Mask.Input(
                    "mask", optional=True, tooltip="1 on the subject in `image`, so that it is scored alone."
                ),
                io.Mask.Input(
                    "subject_mask", optional=True, tooltip="The original subject's, either way round."
                ),
                text("description", "", "Such as: a robot. For CLIP-T simple and ImageReward."),
                text("detailed_description", "", "Of the subject, for CLIP-T detailed."),
                text("style_description", "", "Of the scene's style, for style CLIP-T."),
                choice("dino", DINOS, "DINOv2's scores cannot be compared with the paper's DINO."),
                mask_marks(),
                COMPOSITE.Input(
                    "composite",
                    optional=True,
                    tooltip="In place of `mask`: its last subject, also a repainted one.",
                ),
            ],
            [
                io.String.Output(
                    display_name="scores", tooltip="JSON: a list with an object for each picture."
                )
            ],
            is_output_node=True,
        )

    @classmethod
    def fingerprint_inputs(cls, **_: object) -> str:
        return repr(installed())  # so that it runs again once missing weights are there

    @classmethod
    def run(
        cls,
        image: Tensor,
        subject: Tensor,
        scene: Tensor,
        mask: Tensor | None,
        subject_mask: Tensor | None,
        dino: str,
        mask_marks: Polarity,
        composite: tuple[Composite, ...] | None,
        **texts: str,
    ) -> io.NodeOutput:
        results = []
        for picture, matte, original, original_matte, backdrop in paired(
            image=pictures("image", image),
            mask=[each.mask() for each in composite] if composite else masks("mask", mask),
            subject=pictures("subject", subject),
            subject_mask=masks("subject_mask", subject_mask),
            scene=pictures("scene", scene),
        ):
            inserted = picture if matte is None else Photo.of(picture, matte, "subject").portrait(SIDE)[0]
            portrait = _original(original, original_matte, mask_marks).portrait(SIDE)[0]
            results.append(score(ScoreInputs(picture, inserted, portrait, backdrop), Texts(**texts), dino))
        report = json.dumps(results, indent=1)
        return io.NodeOutput(report, ui={"text": [report]})


def _original(picture: Tensor, mask: Tensor | None, marks: Polarity) -> Photo:
    """A picture that cannot be cut out is compared whole."""
    try:
        return Photo.of(picture, mask, marks)
    except (BusyBackdropError, UnclearOutlineError):
        return Photo.of(picture, picture.new_ones(1, *picture.shape[1:]), "subject")
