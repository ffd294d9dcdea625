from typing import Any

from comfy_api.latest import io

from ..compositing.composite import Composite
from ..models.bootstrap.adaptation import trained_resolution
from ..models.host.family import native_resolution
from ..models.host.sampling import Sampling
from ..models.insertion.editor import Editor
from ..models.insertion.insert import PLAIN_DENOISE, insert
from .base import (
    Menu,
    Node,
    composite_input,
    number,
    resolution,
    sampler_inputs,
    seed,
)
from .outcomes import noted_schema, reported


class BootstrappedInsert(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return noted_schema(
            "MagicInsertBootstrappedInsert",
            "Bootstrapped Insert",
            Menu.LIGHT,
            "Has a model paint the subject's shadow and reflection, and keeps only the change in light.",
            [
                composite_input(),
                io.Model.Input(
                    "model",
                    tooltip="An edit model such as FLUX.2 klein, an inpainting model, or SDXL or SD1.5.",
                ),
                io.Vae.Input("vae", tooltip="The model's VAE."),
                io.Conditioning.Input(
                    "positive", tooltip="For an edit model, an instruction. Otherwise describe the result."
                ),
                io.Conditioning.Input("negative", optional=True, tooltip="Without it there is no guidance."),
                seed("Another seed gives another shadow."),
                *sampler_inputs(20, 4),
                number(
                    "denoise",
                    0,
                    0,
                    1,
                    "Below 1 it starts from Cast Shadow's effect. "
                    f"0 is {PLAIN_DENOISE} for a plain checkpoint, and 1 for the others.",
                ),
                resolution(0, "Of the crop that the model sees. 0 is its adapted LoRA's, or else its own."),
                number("relight", 0, 0, 1, "How much of the model's change in light the subject takes too."),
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
        outcomes = [
            insert(each, editor, positive, negative, Sampling(**settings), resolution, relight)
            for each in composite
        ]
        return reported(outcomes, f"Painted at {resolution} px.")
