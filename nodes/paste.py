import weakref
from dataclasses import asdict, replace
from typing import Any, get_args

from comfy_api.latest import io
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from ..compositing.clips.framing import Frame, framed, same_subject
from ..compositing.clips.motion import Batch, continues, joined, shots
from ..compositing.composite import Composite, Order
from ..compositing.cutout import Cutout, cut_out
from ..compositing.cutout.masks import Polarity
from ..compositing.geometry import Extent, Placement
from ..compositing.painted import painted_part
from ..compositing.paste import check_scene, paste
from .base import (
    COMPOSITE,
    Menu,
    Node,
    advanced,
    batch_kind,
    choice,
    mask_marks,
    number,
    picture_outputs,
    placement_inputs,
    schema,
    text,
    with_preview,
)
from .batches import check_size, counted, is_selection, layer_output, masks, paired, pictures, rendered
from .paste_canvas import placement_view
from .previews import for_canvas

PIXEL_ART = {"auto": None, "smooth": False, "pixel art": True}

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
                    io.Image.Input("scene", tooltip="The picture that the subject goes into."),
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
                    COMPOSITE.Input(
                        "composite",
                        optional=True,
                        tooltip="The subjects that stand in `scene` already. This one joins them.",
                    ),
                    advanced(
                        choice(
                            "order",
                            list(get_args(Order)),
                            "Among the other subjects. `by feet` puts lower feet in front.",
                        )
                    ),
                    advanced(
                        choice(
                            "scaling",
                            list(PIXEL_ART),
                            "`pixel art` enlarges pixels to squares. `auto` knows a sprite.",
                        )
                    ),
                    advanced(text("layer_name", "", "The name of the subject's group in a PSD file.")),
                    batch_kind("A clip keeps one scale and anchor, and a steady light."),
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
        composite: tuple[Composite, ...] | None,
        order: Order,
        scaling: str,
        layer_name: str,
        batch: Batch,
        **where: Any,
    ) -> io.NodeOutput:
        scenes, placement = pictures("scene", scene), Placement(**where)
        cutouts, extent = _cutouts(subject, mask, mask_marks), Extent.of(scenes[0])
        parts = shots(joined(cutouts, same_subject, batch))
        jobs = paired(
            subject=[
                each
                for shot in parts
                for each in framed(cutouts[shot], placement, extent, PIXEL_ART[scaling])
            ],
            scene=scenes,
            depth=[None] if depth is None else pictures("depth", depth),
            occlusion=masks("occlusion", occlusion),
            composite=composite or [None],
            continued=joined([each[:3] for each in scenes], continues, batch),
        )
        check_size("scene", extent, len(jobs))

        def placed(
            frame: Frame,
            back: Tensor,
            far: Tensor | None,
            front: Tensor | None,
            earlier: Composite | None,
            continued: bool,
        ) -> Composite:
            if earlier:
                check_scene(earlier, back)
                back = earlier.scene
            front = front if is_selection(occlusion) else painted_part(back, front, "occlusion")
            if earlier:  # what is not wired is as the subject before had it
                front = earlier.foreground.painted if occlusion is None else front
                far = earlier.foreground.depth.picture if far is None and earlier.foreground.depth else far
            alone = paste(
                frame.cutout,
                back,
                frame.placement,
                depth=far,
                occlusion=front,
                pixel_art=frame.pixel_art,
                may_leave=frame.later,
            )
            follows = continued and (frame.later or len(cutouts) == 1)
            alone = replace(alone, order=order, name=layer_name.strip(), follows=follows)
            return alone.onto(earlier) if earlier else alone

        composites = tuple(placed(*job) for job in counted(jobs))
        shown = placement_view(replace(composites[0], cutout=cutouts[0]))
        steady = parts if len(cutouts) > 1 else shots([each.follows for each in composites])
        return io.NodeOutput(
            rendered(composites),
            layer_output(composites, Composite.visible_alpha),
            composites,
            ui=for_canvas(shown | {"values": asdict(placement), "batch": _assumed(steady)}),
        )


def _assumed(parts: list[slice]) -> str:
    count = parts[-1].stop
    if len(parts) == count:
        return f"{count} separate pictures" * (count > 1)
    return f"One clip of {count} frames" if len(parts) == 1 else f"{len(parts)} shots in {count} frames"


def _cutouts(subject: Tensor, mask: Tensor | None, marks: Polarity) -> list[Cutout]:
    partner = subject if mask is None else mask
    cached = _CUTOUTS.get(subject)
    if cached is None or cached[0]() is not partner or cached[1] != marks:
        pairs = paired(subject=pictures("subject", subject), mask=masks("mask", mask))
        cached = _CUTOUTS[subject] = (
            weakref.ref(partner),
            marks,
            [cut_out(picture, matte, marks) for picture, matte in counted(pairs)],
        )
    return cached[2]
