from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..common.boxes import edges_of, placement_in
from ..compositing.cutout.masks import Polarity
from ..compositing.geometry import Extent
from ..models.catalog import OBJECTSTITCH
from ..models.host import folders
from ..models.host.sampling import Sampling
from ..models.murestitch import inference
from ..models.murestitch.finetune import RECIPES, finetune
from ..models.murestitch.references import Reference
from ..models.murestitch.stitch import Patch, box_at, box_round
from .base import (
    Menu,
    Node,
    advanced,
    automatic,
    choice,
    integer,
    mask_marks,
    missing_file,
    number,
    placement_outputs,
    resolution,
    sampler_inputs,
    schema,
    seed,
    text,
    with_preview,
)
from .batches import MAX_BATCH, check_list, image_batch, mask_batch, masked_list
from .previews import for_canvas, preview
from .sources import about, folder_of
from .training_display import TrainingDisplay, fine_tune_outputs, fine_tune_result

ENCODER = io.Custom("MURESTITCH_ENCODER")
EDGES = {"left": 0.35, "top": 0.55, "right": 0.65, "bottom": 0.88}
CLOSE_UP = 1024


def _shared_inputs() -> list[Any]:
    return [
        io.Model.Input("model", tooltip="From Load MureStitch, or from MureStitch Finetune."),
        io.Vae.Input("vae", tooltip="From Load MureStitch."),
        ENCODER.Input("encoder", tooltip="From Load MureStitch."),
        io.Image.Input(
            "references", tooltip="1 to 10 photos of one object: a batch, or a list of any sizes."
        ),
        io.Mask.Input("reference_masks", optional=True, tooltip="From Select Subject. Either way round."),
    ]


def _references(images: list[Tensor], masks: list[Tensor] | None, marks: Polarity) -> list[Reference]:
    """Sorted by content, so that the order in which they are wired changes nothing."""
    found, photos = [], masked_list("references", images, "reference_masks", masks, inference.MAX_REFERENCES)
    for index, (picture, mask) in enumerate(photos):
        with about(images, index, "reference_masks", "Reference"):
            found.append(Reference.of(picture, mask, marks))
    return sorted(found, key=lambda reference: reference.key)


class LoadMureStitch(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "MagicInsertLoadMureStitch",
            "Load MureStitch",
            Menu.OBJECT,
            "Loads the ObjectStitch checkpoint that MureObjectStitch builds on.",
            [
                io.Combo.Input(
                    "checkpoint",
                    folders.names("checkpoints"),
                    tooltip=f"{OBJECTSTITCH.name} in models/checkpoints, or a safetensors copy.",
                ),
                io.ClipVision.Input(
                    "clip_vision", optional=True, tooltip="CLIP ViT-L/14, needed only if the file holds none."
                ),
            ],
            [
                io.Model.Output(display_name="model", tooltip="The UNet. It takes LoRAs as any MODEL does."),
                io.Vae.Output(display_name="vae", tooltip="Its VAE."),
                ENCODER.Output(
                    display_name="encoder", tooltip="CLIP and the adaptor, which read the references."
                ),
            ],
        )

    @classmethod
    def validate_inputs(cls, checkpoint: str | None) -> bool | str:
        return missing_file("checkpoints", checkpoint)

    @classmethod
    def run(cls, checkpoint: str, clip_vision: Any) -> io.NodeOutput:
        return io.NodeOutput(*inference.load(folders.locate("checkpoints", checkpoint), clip_vision))


class MureStitchFinetune(Node):
    lists = ("references", "reference_masks")
    marked = "reference_masks"

    @classmethod
    def define_schema(cls) -> io.Schema:
        node = schema(
            "MagicInsertMureStitchFinetune",
            "MureStitch Finetune",
            Menu.OBJECT,
            "Learns an object's details from its photos, and saves the result.",
            [
                *_shared_inputs(),
                text("name", "", "What the saved file is called. Empty is the name of the photos' folder."),
                choice(
                    "recipe",
                    list(RECIPES),
                    "`paper` trains the whole UNet, in 15 GB. `lora` is light, and unmeasured.",
                ),
                automatic(integer("steps", 0, 0, 5000, "0 is 150 for each photo.")),
                resolution(512, "The model was trained at 512."),
                advanced(seed("Another seed trains again.")),
                mask_marks(),
            ],
            fine_tune_outputs(),
            is_input_list=True,
        )
        return with_preview(node)

    @classmethod
    def run(
        cls,
        model: Any,
        vae: Any,
        encoder: Any,
        references: list[Tensor],
        reference_masks: list[Tensor] | None,
        mask_marks: Polarity,
        name: str,
        **settings: Any,
    ) -> io.NodeOutput:
        inference.check_model("MureStitch Finetune", model, vae)
        photos = _references(references, reference_masks, mask_marks)
        name, display = name.strip() or folder_of(references), TrainingDisplay()
        trained = finetune(model, vae, encoder, photos, display, name=name, **settings)
        return fine_tune_result(model, trained, display)


class MureStitchMultiRef(Node):
    lists = ("references", "reference_masks", "scene", "box_mask")
    marked = "reference_masks"

    @classmethod
    def define_schema(cls) -> io.Schema:
        outputs = {
            "image": (io.Image, "The scene at its own size, once for each seed."),
            "mask": (io.Mask, "How much each pixel of the scene was repainted."),
            "close_up": (io.Image, f"A {CLOSE_UP} px square round the object, to restyle."),
        }
        return with_preview(
            schema(
                "MagicInsertMureStitchMultiRef",
                "MureStitch Multi-Ref",
                Menu.OBJECT,
                "Paints an object into a box of the scene from several photos, "
                "in a pose that suits the scene.",
                [
                    *_shared_inputs(),
                    io.Image.Input("scene", tooltip="Any size. Only the box and its edge change."),
                    io.Mask.Input(
                        "box_mask", optional=True, tooltip="Its box is used in place of the dragged one."
                    ),
                    *(
                        number(
                            edge, start, -1, 2, f"The box's {edge} edge, as a fraction of the scene.", 0.0001
                        )
                        for edge, start in EDGES.items()
                    ),
                    seed("Of the first picture. The others count up from it."),
                    integer("count", 1, 1, 16, "How many seeds to try."),
                    *sampler_inputs(50, 5, "ddim", "ddim_uniform"),
                    resolution(512, "Of the crop that the model sees. It was trained at 512."),
                    mask_marks(),
                    choice(
                        "crop",
                        ["square", "tight"],
                        "`tight` paints only the box and a narrow margin. It is quicker, and unmeasured.",
                    ),
                ],
                [
                    kind.Output(display_name=name, tooltip=tip, is_output_list=True)
                    for name, (kind, tip) in outputs.items()
                ]
                + placement_outputs(is_output_list=True),
                is_input_list=True,
            )
        )

    @classmethod
    def run(
        cls,
        model: Any,
        vae: Any,
        encoder: Any,
        references: list[Tensor],
        reference_masks: list[Tensor] | None,
        scene: list[Tensor],
        box_mask: list[Tensor] | None,
        count: int,
        resolution: int,
        mask_marks: Polarity,
        crop: str,
        **widgets: Any,
    ) -> io.NodeOutput:
        inference.check_model("MureStitch Multi-Ref", model, vae)
        edges, patches, masked = {edge: widgets.pop(edge) for edge in EDGES}, [], []
        for picture, mask in masked_list("scene", scene, "box_mask", box_mask, MAX_BATCH):
            extent = Extent.of(picture)
            masked.append(box_round(mask, extent))
            patch = Patch.around(picture, masked[-1] or box_at(extent, **edges), resolution)
            patches.append(patch.tight() if crop == "tight" else patch)
        check_list("scene", [Extent.of(patch.scene) for patch in patches] * count, MAX_BATCH)
        model = inference.with_references(
            model, encoder, _references(references, reference_masks, mask_marks)
        )
        results = []
        for patch in patches:
            painted = list(inference.paint(model, vae, encoder, patch, Sampling(**widgets), count))
            blend, where = (
                patch.blend().over(Extent.of(patch.scene).bounds),
                placement_in(patch.box, Extent.of(patch.scene)),
            )
            close_ups = image_batch([patch.close_up(picture, CLOSE_UP) for picture in painted])
            results.append((image_batch(painted), mask_batch([blend]), close_ups, *where.values()))
        first = patches[0]
        box = edges_of(first.box, Extent.of(first.scene))
        shown = {"scene": preview(first.scene), "values": box, "masked": box if masked[0] else None}
        return io.NodeOutput(*map(list, zip(*results, strict=True)), ui=for_canvas(shown))
