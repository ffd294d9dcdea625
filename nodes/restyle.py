from typing import Any

from comfy_api.latest import io

from ..compositing.composite import Composite
from ..models.host.family import native_resolution
from ..models.host.sampling import Sampling
from ..models.insertion.carry import Outcome
from ..models.insertion.editor import Editor
from ..models.insertion.restyle import RESTYLE_DENOISE, restyle
from ..models.insertion.retake import check_can_select
from .base import Menu, resolution
from .outcomes import noted_schema
from .repaint import RepaintNode


class Restyle(RepaintNode):
    plain_denoise = RESTYLE_DENOISE

    @classmethod
    def define_schema(cls) -> io.Schema:
        return noted_schema(
            "MagicInsertRestyle",
            "Restyle",
            Menu.SUBJECT,
            "Has a model repaint the pasted subject in the scene's style, with its shadow, where it stands.",
            [
                *cls.model_inputs(
                    model="An edit model such as FLUX.2 klein, or SDXL from Style Inject.",
                    describes="the subject",
                    varies="painting",
                    denoise="Less keeps more of the pasted subject.",
                ),
                cls.auto_denoise_input(),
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

        def paint(each: Composite, sampling: Sampling) -> Outcome:
            return restyle(each, editor, positive, negative, sampling, resolution)

        return cls.repaint(composite, paint, editor, resolution, **settings)
