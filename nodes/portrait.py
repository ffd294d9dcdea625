from comfy_api.latest import io
from torch import Tensor

from ..compositing.cutout.masks import Polarity
from ..compositing.filters import erode
from ..models.subject.photos import Photo
from .base import Menu, Node, mask_marks, resolution, schema
from .batches import as_selection, image_batch, mask_batch, masks, paired, pictures


class SubjectPortrait(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "MagicInsertSubjectPortrait",
            "Subject Portrait",
            Menu.SUBJECT,
            "Centres the subject on a white square for Canny, and draws the outline that Canny may miss.",
            [
                io.Image.Input("image", tooltip="A picture of the subject."),
                io.Mask.Input("mask", optional=True, tooltip="From Select Subject."),
                resolution(1024, "The side of the square."),
                mask_marks(),
            ],
            [
                io.Image.Output(display_name="image", tooltip="The subject on a white square."),
                io.Mask.Output(display_name="mask", tooltip="1 on the subject in it."),
                io.Image.Output(
                    display_name="outline", tooltip="White on black. Screen it over Canny's edges."
                ),
            ],
        )

    @classmethod
    def run(cls, image: Tensor, mask: Tensor | None, resolution: int, mask_marks: Polarity) -> io.NodeOutput:
        jobs = paired(image=pictures("image", image), mask=masks("mask", mask))
        photos = (Photo.of(picture, matte, mask_marks) for picture, matte in jobs)
        portraits, alphas = zip(*(photo.portrait(resolution) for photo in photos), strict=True)
        solids = [alpha > alpha.max() / 2 for alpha in alphas]
        outlines = [(solid & ~erode(solid, 1)).float().expand(3, -1, -1) for solid in solids]
        return io.NodeOutput(image_batch(portraits), as_selection(mask_batch(alphas)), image_batch(outlines))
