"""Pictures that show a vision LLM where a subject will stand."""

import torch
from PIL import ImageDraw, ImageOps
from torch import Tensor

from ...common.errors import OutsideSceneError
from ...compositing.filters import thumbnail
from ...compositing.geometry import Extent, Placement
from ...compositing.images import from_pil, to_pil

SIDE = 768
CLOSE_UP_SIDE = 1.8  # of the spot's longer side, to show what the subject could touch
STAND_IN = Extent(55, 100)  # the subject's shape, as the canvas draws it


def spot_pictures(scene: Tensor, placement: Placement) -> Tensor:
    """The whole scene and a close-up, each with the spot boxed in red: (2, 3, SIDE, SIDE)."""
    whole = Extent.of(scene)
    box = placement.frame(STAND_IN, whole) & whole.bounds
    if box.empty:
        raise OutsideSceneError(
            f"The spot is wholly outside the scene at x={placement.x:g}, y={placement.y:g}."
        )
    side, pictures = max(16, round(CLOSE_UP_SIDE * max(box.extent))), []
    for view in (whole.bounds, box.centred(Extent(side, side), whole)):
        extent = view.extent.scaled(SIDE / max(view.extent))
        image = to_pil(thumbnail(view.crop(scene[:3]), SIDE)).resize(extent)
        ImageDraw.Draw(image).rectangle(
            box.inside(view).scaled(SIDE / max(view.extent)), outline="red", width=4
        )
        pictures.append(from_pil(ImageOps.pad(image, (SIDE, SIDE))))  # one size, so that they make a batch
    return torch.stack(pictures)
