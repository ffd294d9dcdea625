"""What Bootstrapped Insert and Restyle share: a model paints over each composite, and the node reports."""

from collections.abc import Callable, Sequence
from typing import Any

from comfy_api.latest import io

from ..compositing.composite import Composite
from ..models.host.family import Role
from ..models.host.sampling import Sampling
from ..models.insertion.carry import Outcome
from ..models.insertion.editor import Editor
from .base import Node, composite_input, number, sampler_inputs, seed
from .outcomes import reported


class RepaintNode(Node):
    plain_denoise: float  # what `auto_denoise` gives a plain checkpoint

    @classmethod
    def execute(cls, **given: Any) -> io.NodeOutput:
        # A prompt that leaves `auto_denoise` out means the `denoise` that it sets, unless that is 0.
        return super().execute(**{"auto_denoise": not given.get("denoise")} | given)

    @classmethod
    def model_inputs(cls, *, model: str, describes: str, varies: str, denoise: str) -> list[Any]:
        return [
            composite_input(),
            io.Model.Input("model", tooltip=model),
            io.Vae.Input("vae", tooltip="The model's VAE."),
            io.Conditioning.Input(
                "positive", tooltip=f"For an edit model, an instruction. Otherwise describe {describes}."
            ),
            io.Conditioning.Input("negative", optional=True, tooltip="Without it there is no guidance."),
            seed(f"Another seed gives another {varies}."),
            *sampler_inputs(20, 4),
            number("denoise", 1, 0, 1, f"As in KSampler. {denoise} Changing it turns `auto_denoise` off."),
        ]

    @classmethod
    def auto_denoise_input(cls) -> Any:
        tooltip = f"In place of `denoise`: {cls.plain_denoise} for a plain checkpoint, and 1 for the others."
        return io.Boolean.Input("auto_denoise", optional=True, default=True, tooltip=tooltip)

    @classmethod
    def repaint(
        cls,
        composites: Sequence[Composite],
        paint: Callable[[Composite, Sampling], Outcome],
        editor: Editor,
        resolution: int,
        *,
        denoise: float,
        auto_denoise: bool,
        **settings: Any,
    ) -> io.NodeOutput:
        if auto_denoise:
            denoise = cls.plain_denoise if editor.role is Role.PLAIN else 1.0
        if not denoise:
            return reported([Outcome(each) for each in composites], "`denoise` is 0, so nothing was painted.")
        outcomes = [paint(each, Sampling(**settings, denoise=denoise)) for each in composites]
        return reported(outcomes, f"Painted at {resolution} px, with denoise {denoise:g}.")
