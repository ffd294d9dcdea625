from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..compositing.cutout.masks import Polarity
from ..compositing.geometry import Extent
from ..models.host.family import native_resolution
from ..models.subject.personalize import SubjectOptions, check_inputs, personalize
from ..models.subject.photos import Photo
from ..models.subject.recipes import RECIPES
from ..models.subject.trained import SUBJECTS, Subject
from .base import (
    Menu,
    Node,
    advanced,
    automatic,
    choice,
    integer,
    loss_output,
    mask_marks,
    number,
    resolution,
    schema,
    seed,
    text,
    with_preview,
)
from .batches import MAX_BATCH, check_list, image_batch, mask_batch, masks, paired, pictures
from .training_display import TrainingDisplay


def _base_inputs() -> list[Any]:
    return [
        io.Model.Input("model", tooltip="An SDXL or SD1.5 checkpoint. It may already carry LoRAs."),
        io.Clip.Input("clip", tooltip="The same checkpoint's CLIP."),
    ]


def _subject_outputs() -> list[Any]:
    return [
        io.Model.Output(display_name="model", tooltip="With the subject's LoRA."),
        io.Clip.Output(
            display_name="clip", tooltip="Reads <subject>, or the subject's name in < >, in any prompt."
        ),
    ]


class PersonalizeSubject(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        node = schema(
            "MagicInsertPersonalizeSubject",
            "Personalize Subject",
            Menu.SUBJECT,
            "Learns a subject from one picture or a few, as a LoRA and two tokens, and saves it.",
            [
                *_base_inputs(),
                io.Vae.Input("vae", tooltip="The same checkpoint's VAE."),
                io.Image.Input("image", tooltip="One picture of the subject, or a batch."),
                io.Mask.Input("mask", optional=True, tooltip="From Select Subject. Either way round."),
                text("name", "", "What the saved subject is called. Empty calls it by its `noun`."),
                text(
                    "noun", "character", "What it is, such as dog or robot. The tokens start from this word."
                ),
                choice(
                    "recipe",
                    list(RECIPES),
                    "`paper` is as published. `fast` takes shortcuts of unmeasured quality.",
                ),
                automatic(
                    integer(
                        "steps",
                        0,
                        0,
                        5000,
                        "More is closer to the picture and harder to re-pose. 0 is the recipe's.",
                    )
                ),
                resolution(0, "0 is the model's own: 1024 for SDXL, 512 for SD1.5.", 64),
                advanced(seed("Another seed trains the subject again.")),
                mask_marks(),
            ],
            [
                *_subject_outputs(),
                io.Image.Output(display_name="portrait", tooltip="The subject on a white square, for Canny."),
                io.Mask.Output(display_name="mask", tooltip="1 on the subject in `portrait`."),
                loss_output(),
            ],
        )
        return with_preview(node)

    @classmethod
    def run(
        cls,
        model: Any,
        clip: Any,
        vae: Any,
        image: Tensor,
        mask: Tensor | None,
        mask_marks: Polarity,
        **settings: Any,
    ) -> io.NodeOutput:
        options = SubjectOptions(**settings)
        check_inputs(model, clip, options)
        check_list("image", [Extent.of(picture[..., 0]) for picture in image], MAX_BATCH)
        photos = [
            Photo.of(picture, matte, mask_marks)
            for picture, matte in paired(image=pictures("image", image), mask=masks("mask", mask))
        ]
        subject = personalize(model, clip, vae, photos, options, display := TrainingDisplay())
        portrait, alpha = photos[0].portrait(options.resolution or native_resolution(model))
        return io.NodeOutput(
            *subject.apply(model, clip),
            image_batch([portrait]),
            mask_batch([alpha]),
            {"loss": subject.losses},
            ui=display.result(subject, subject.usage),
        )


class LoadSubject(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "MagicInsertLoadSubject",
            "Load Subject",
            Menu.SUBJECT,
            "Applies a subject that Personalize Subject has saved, or a snapshot of its training.",
            [
                *_base_inputs(),
                io.Combo.Input("subject", SUBJECTS.names(), tooltip="A file in models/loras/subjects."),
                number(
                    "strength", 1, 0, 2, "Of the LoRA. Less is easier to restyle and less like the subject."
                ),
            ],
            _subject_outputs(),
        )

    @classmethod
    def run(cls, model: Any, clip: Any, subject: str, strength: float) -> io.NodeOutput:
        return io.NodeOutput(*Subject.load(SUBJECTS.locate(subject)).apply(model, clip, strength))
