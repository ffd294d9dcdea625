from typing import Any

from comfy_api.latest import io

from ..compositing.composite import Composite
from ..models.host.family import native_resolution
from ..models.host.sampling import Sampling
from ..models.insertion.editor import Editor
from ..models.insertion.restyle import RESTYLE_DENOISE, restyle
from ..models.insertion.retake import check_can_select
from .base import Menu, Node, composite_input, number, resolution, sampler_inputs, seed
from .outcomes import noted_schema, reported


class Restyle(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return noted_schema(
            "MagicInsertRestyle",
            "Restyle",
            Menu.SUBJECT,
            "Has a model repaint the pasted subject in the scene's style, with its shadow, where it stands.",
            [
                composite_input(),
                io.Model.Input(
                    "model", tooltip="An edit model such as FLUX.2 klein, or SDXL from Style Inject."
                ),
                io.Vae.Input("vae", tooltip="The model's VAE."),
                io.Conditioning.Input(
                    "positive", tooltip="For an edit model, an instruction. Otherwise describe the subject."
                ),
                io.Conditioning.Input("negative", optional=True, tooltip="Without it there is no guidance."),
                seed("Another seed gives another painting."),
                *sampler_inputs(20, 4),
                number(
                    "denoise",
                    0,
                    0,
                    1,
                    f"How much may change. 0 is {RESTYLE_DENOISE} for SDXL, and 1 for an edit model.",
                ),
                resolution(0, "Of the crop that the model sees. 0 is the model's own."),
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
        **settings: Any,
    ) -> io.NodeOutput:
        editor = Editor("Restyle", model, vae, allow_plain=True, positive=positive, negative=negative)
        check_can_select("Restyle")
        resolution = resolution or native_resolution(model)
        outcomes = [
            restyle(each, editor, positive, negative, Sampling(**settings), resolution) for each in composite
        ]
        return reported(outcomes, f"Painted at {resolution} px.")
