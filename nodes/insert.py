from typing import Any

from comfy.samplers import KSampler
from comfy_api.latest import io

from ..compositing.composite import Composite
from ..models.host.sampling import Sampling
from ..models.insertion import insert
from .base import Node, advanced, choice, composite_input, integer, number, picture_outputs, schema, seed
from .batches import rendered


class BootstrappedInsert(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "Bootstrapped Insert",
            "Has a model repaint the ground round the subject, and keeps only the change in light.",
            [
                composite_input(),
                io.Model.Input(
                    "model", tooltip="An SDXL or SD1.5 checkpoint. It refines what Cast Shadow drew."
                ),
                io.Vae.Input("vae", tooltip="The model's VAE."),
                io.Conditioning.Input(
                    "positive", tooltip="Describe the subject on the ground, with its shadow."
                ),
                io.Conditioning.Input("negative", optional=True, tooltip="Without it there is no guidance."),
                seed("Another seed gives another shadow."),
                integer("steps", 20, 1, 200, "Sampling steps."),
                number("cfg", 4, 0, 30, "Guidance. It needs `negative`.", 0.1),
                advanced(choice("sampler_name", KSampler.SAMPLERS, "As in KSampler.", "euler")),
                advanced(choice("scheduler", KSampler.SCHEDULERS, "As in KSampler.", "simple")),
                number(
                    "denoise", 0.35, 0.01, 1, "How far the model may move from the shadow that it is given."
                ),
                advanced(
                    integer(
                        "resolution", 0, 0, 2048, "Of the crop that the model sees. 0 is the model's own.", 32
                    )
                ),
            ],
            picture_outputs(),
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
        results = tuple(
            insert(each, model, vae, positive, negative, Sampling(**settings), resolution)
            for each in composite
        )
        return io.NodeOutput(rendered(results), results)
