from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..common.errors import MagicInsertError, MismatchError
from ..models.host import folders
from ..models.style.aligned import align_style
from ..models.style.injection import BLOCKS, inject_style
from ..models.style.ip_adapter import Adapter
from .base import Menu, Node, advanced, choice, integer, missing_file, number, resolution, schema
from .batches import pictures


class StyleInject(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "MagicInsertStyleInject",
            "Style Inject",
            Menu.SUBJECT,
            "Makes a model paint in the style of a picture, through an IP-Adapter in the UNet's style block.",
            [
                io.Model.Input("model", tooltip="SDXL or SD1.5, usually from Personalize Subject."),
                io.ClipVision.Input(
                    "clip_vision", tooltip="The encoder that the adapter was made for; mostly ViT-H."
                ),
                io.Combo.Input(
                    "adapter",
                    folders.names("ipadapter"),
                    tooltip="A basic or Plus IP-Adapter in models/ipadapter.",
                ),
                io.Image.Input("style", tooltip="The scene. All of a wide or tall one is used."),
                number(
                    "strength", 1, 0, 3, "More gives more of the style and less of the subject's own colours."
                ),
                advanced(
                    choice("blocks", list(BLOCKS), "More blocks carry more of the picture's content across.")
                ),
                advanced(
                    number("start", 0, 0, 1, "The fraction of sampling at which the style starts to act.")
                ),
                advanced(number("end", 1, 0, 1, "The fraction of sampling at which it stops.")),
            ],
            [io.Model.Output(display_name="model", tooltip="For any sampler.")],
        )

    @classmethod
    def validate_inputs(cls, adapter: str | None) -> bool | str:
        return missing_file("ipadapter", adapter, Adapter.load)

    @classmethod
    def run(
        cls,
        model: Any,
        clip_vision: Any,
        adapter: str,
        style: Tensor,
        strength: float,
        blocks: str,
        start: float,
        end: float,
    ) -> io.NodeOutput:
        if start >= end:
            raise MagicInsertError(f"`start` ({start:g}) must be less than `end` ({end:g}).")
        weights, styles = Adapter.load(folders.locate("ipadapter", adapter)), pictures("style", style)
        return io.NodeOutput(inject_style(model, clip_vision, weights, styles, strength, blocks, start, end))


class StyleAligned(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "MagicInsertStyleAligned",
            "StyleAligned",
            Menu.SUBJECT,
            "Makes a model paint in the style of a picture, by sharing attention with it. Needs no adapter.",
            [
                io.Model.Input("model", tooltip="SDXL or SD1.5."),
                io.Vae.Input("vae", tooltip="The model's own."),
                io.Image.Input("style", tooltip="One picture, of any shape."),
                io.Conditioning.Input("positive", tooltip="Describes `style`, not what is to be painted."),
                io.Conditioning.Input("negative", tooltip="Empty, or the sampler's own."),
                number("strength", 2, 0.1, 10, "The weight of `style` in attention; the new picture's is 1."),
                advanced(integer("steps", 50, 2, 200, "Steps of inversion. The sampler's may differ.")),
                advanced(number("cfg", 2, 0, 10, "Guidance during inversion.", 0.1)),
                resolution(
                    0, "`style` is read at about this many pixels squared; 0 is the model's own size."
                ),
            ],
            [io.Model.Output(display_name="model", tooltip="For any sampler.")],
        )

    @classmethod
    def run(cls, style: Tensor, **inputs: Any) -> io.NodeOutput:
        if len(style) != 1:
            raise MismatchError(f"`style` takes one picture, but a batch of {len(style)} is wired to it.")
        return io.NodeOutput(align_style(style=pictures("style", style)[0], **inputs))
