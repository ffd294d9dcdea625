from comfy_api.latest import io
from torch import Tensor

from ..compositing.composite import Composite
from ..compositing.cutout.masks import check_shape
from ..compositing.geometry import Extent
from ..models.insertion.from_edit import layers_from_edit
from ..models.insertion.retake import check_can_select
from .base import Menu, Node, composite_input
from .batches import check_size, masks, paired, pictures
from .outcomes import noted_schema, reported


class LayersFromEdit(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return noted_schema(
            "MagicInsertLayersFromEdit",
            "Layers From Edit",
            Menu.LIGHT,
            "Turns any editor's version of the picture back into layers, at the scene's full size.",
            [
                composite_input(),
                io.Image.Input(
                    "edited", tooltip="The whole picture as the editor gave it back, at any size."
                ),
                io.Boolean.Input(
                    "take_subject",
                    optional=True,
                    default=False,
                    tooltip="Take the editor's subject too, in place of the pasted one.",
                ),
                io.Mask.Input(
                    "mask", optional=True, tooltip="1 on the subject in `edited`, to take it by that outline."
                ),
            ],
        )

    @classmethod
    def run(
        cls, composite: tuple[Composite, ...], edited: Tensor, take_subject: bool, mask: Tensor | None
    ) -> io.NodeOutput:
        jobs = paired(composite=composite, edited=pictures("edited", edited), mask=masks("mask", mask))
        check_size("edited", composite[0].extent, len(jobs))
        if mask is not None:
            check_shape(mask, Extent.of(jobs[0][1]), "mask")
        elif take_subject:
            check_can_select("`take_subject`")
        outcomes = [layers_from_edit(*job, take_subject=take_subject) for job in jobs]
        return reported(outcomes, "Compared the edit with the scene.")
