from typing import Any

from comfy_api.latest import io

from ..compositing.composite import Composite
from ..models.bootstrap.adaptation import trained_resolution
from ..models.host.family import native_resolution
from ..models.host.sampling import Sampling
from ..models.insertion.carry import Outcome
from ..models.insertion.editor import Editor
from ..models.insertion.insert import PLAIN_DENOISE, insert
from .base import Menu, number, resolution
from .outcomes import noted_schema
from .repaint import RepaintNode


class BootstrappedInsert(RepaintNode):
    plain_denoise = PLAIN_DENOISE

    @classmethod
    def define_schema(cls) -> io.Schema:
        return noted_schema(
            "MagicInsertBootstrappedInsert",
            "Bootstrapped Insert",
            Menu.LIGHT,
            "Has a model paint the subject's shadow and reflection, and keeps only the change in light.",
            [
                *cls.model_inputs(
                    model="An edit model such as FLUX.2 klein, an inpainting model, or SDXL or SD1.5.",
                    describes="the result",
                    varies="shadow",
                    denoise="Below 1 it starts from Cast Shadow's effect.",
                ),
                resolution(0, "Of the crop that the model sees. 0 is its adapted LoRA's, or else its own."),
                number("relight", 0, 0, 1, "How much of the model's change in light the subject takes too."),
                cls.auto_denoise_input(),
            ],
        )

    @classmethod
    def run(
        cls,
        composite: tuple[Composite, ...],
        model: Any,
        vae: Any,
        positive: Any,
        negative: Any,
        resolution: int,
        relight: float,
        **settings: Any,
    ) -> io.NodeOutput:
        prompts = {"positive": positive, "negative": negative}
        editor = Editor("Bootstrapped Insert", model, vae, allow_plain=True, **prompts)
        resolution = resolution or trained_resolution(model) or native_resolution(model)

        def paint(each: Composite, sampling: Sampling) -> Outcome:
            return insert(each, editor, positive, negative, sampling, resolution, relight)

        return cls.repaint(composite, paint, editor, resolution, **settings)
