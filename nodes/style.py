from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..common.errors import MagicInsertError
from ..models.host import folders
from ..models.style.injection import BLOCKS, inject_style
from ..models.style.ip_adapter import Adapter
from .base import Menu, Node, advanced, choice, missing_file, number, schema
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
