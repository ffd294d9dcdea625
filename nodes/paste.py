import weakref
from dataclasses import asdict, replace
from typing import Any

from comfy_api.latest import io
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from ..compositing.cutout import Cutout, cut_out
from ..compositing.cutout.masks import Polarity
from ..compositing.geometry import Extent, Placement
from ..compositing.painted import painted_part
from ..compositing.paste import paste
from .base import Menu, Node, mask_marks, number, picture_outputs, placement_inputs, schema, with_preview
from .batches import check_size, composites_of, is_selection, mask_batch, masks, paired, pictures, rendered
from .previews import preview

# ComfyUI's cache hands over the same tensors when only the placement changes. An entry dies with its image.
_CUTOUTS = WeakIdKeyDictionary()


class DeshadowPaste(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        image, composite = picture_outputs()
        return with_preview(
            schema(
                "MagicInsertDeshadowPaste",
                "Deshadow Paste",
                Menu.PLACE,
                "Cuts a subject out, leaves its old shadow behind, and pastes it where you drag it.",
                [
                    io.Image.Input(
                        "subject", tooltip="Any picture if `mask` is wired; otherwise on a plain backdrop."
                    ),
                    io.Image.Input("scene", tooltip="Wire an earlier result here to add a second subject."),
                    io.Mask.Input(
                        "mask", optional=True, tooltip="From Select Subject, or any other, either way round."
                    ),
                    io.Image.Input(
                        "depth",
                        optional=True,
                        tooltip="The scene's depth map. What is nearer than the feet hides the subject.",
                    ),
                    io.Mask.Input(
                        "occlusion",
                        optional=True,
                        tooltip="From Select Foreground, or painted: white on what is in front.",
                    ),
                    *placement_inputs(),
                    number("rotation", 0, -180, 180, "Degrees clockwise about the feet.", 0.1),
                    io.Boolean.Input(
                        "flip", optional=True, default=False, tooltip="Mirror the subject left to right."
                    ),
                    mask_marks(),
                ],
                [image, io.Mask.Output(display_name="mask", tooltip="1 on the visible subject."), composite],
            )
        )

    @classmethod
    def run(
        cls,
        subject: Tensor,
        scene: Tensor,
        mask: Tensor | None,
        depth: Tensor | None,
        occlusion: Tensor | None,
        mask_marks: Polarity,
        **where: Any,
    ) -> io.NodeOutput:
        scenes, placement = pictures("scene", scene), Placement(**where)
        jobs = paired(
            subject=_cutouts(subject, mask, mask_marks),
            scene=list(zip(scenes, composites_of(scene), strict=True)),
            depth=[None] if depth is None else pictures("depth", depth),
            occlusion=masks("occlusion", occlusion),
        )
        check_size("scene", Extent.of(scenes[0]), len(jobs))

        def hiding(picture: Tensor, front: Tensor | None) -> Tensor | None:
            return front if is_selection(occlusion) else painted_part(picture, front, "occlusion")

        composites = tuple(
            replace(paste(cut, back, placement, depth=far, occlusion=hiding(back, front)), earlier=earlier)
            for cut, (back, earlier), far, front in jobs
        )
        first = composites[0]
        shown = {
            "scene": preview(first.scene),
            "subject": preview(first.cutout.rgba),
            "values": asdict(placement),
        }
        return io.NodeOutput(
            rendered(composites),
            mask_batch([each.mask() for each in composites]),
            composites,
            ui={"magic_insert": [shown]},
        )


def _cutouts(subject: Tensor, mask: Tensor | None, marks: Polarity) -> list[Cutout]:
    partner = subject if mask is None else mask
    cached = _CUTOUTS.get(subject)
    if cached is None or cached[0]() is not partner or cached[1] != marks:
        pairs = paired(subject=pictures("subject", subject), mask=masks("mask", mask))
        cached = _CUTOUTS[subject] = (
            weakref.ref(partner),
            marks,
            [cut_out(picture, matte, marks) for picture, matte in pairs],
        )
    return cached[2]
