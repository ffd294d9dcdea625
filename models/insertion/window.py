"""The crop of a composite that a model works on."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from ...common.errors import OutsideSceneError
from ...compositing.composite import Composite
from ...compositing.crop import Crop
from ...compositing.filters import ramp, resize
from ...compositing.geometry import Bounds, Extent
from ...compositing.registration import align

MULTIPLE = 32  # of a model's picture, so that no VAE or UNet crops or pads it

# Distances round a subject, in units of its longer side. A pair of them is a fade from 1 to 0.
MIN_SIDE = 16  # pixels
CROP_BESIDE, CROP_ABOVE, CROP_BELOW = 0.9, 0.2, 1.0  # room for a low sun's shadow and a whole reflection
GROUND_BESIDE, GROUND_BELOW = (0.5, 0.8), (0.7, 0.92)
GROUND_BEHIND = (0.35, 0.6)  # up from the feet, in units of the subject's height
EDGE_FADE = 0.45  # of the room between the subject and the crop's edge


def crop_around(subject: Bounds, scene: Extent, resolution: int, reach: float = 1) -> Crop:
    """The crop that holds a subject and its ground. `reach` widens its margins."""
    side = reach * max(*subject.extent, MIN_SIDE)
    bounds = scene.bounds & Bounds.enclosing(
        subject.left - CROP_BESIDE * side,
        subject.top - CROP_ABOVE * side,
        subject.right + CROP_BESIDE * side,
        subject.bottom + CROP_BELOW * side,
    )
    return Crop(bounds, bounds.extent.at_resolution(resolution, MULTIPLE))


def ground_around(subject: Bounds, crop: Crop) -> Tensor:
    """1 where a subject's shadow or reflection most often falls, across `crop`."""
    bounds, extent = crop.bounds, crop.extent
    side, (x, y) = max(*subject.extent, MIN_SIDE), extent.bounds.centres()
    x, y = bounds.left + x * bounds.width / extent.width, bounds.top + y * bounds.height / extent.height
    beside = ramp(torch.maximum(subject.left - x, x - subject.right) / side, *GROUND_BESIDE[::-1])
    below = ramp((y - subject.bottom) / side, *GROUND_BELOW[::-1])
    near, far = (subject.bottom - share * subject.height for share in GROUND_BEHIND)
    return (beside * below * ramp(y, far, near))[None]


@dataclass(frozen=True)
class Window(Crop):
    """A crop of a composite, with what the model is shown."""

    composite: Composite
    picture: Tensor
    alpha: Tensor  # of what shows of the last subject
    others: Tensor  # the alpha of the other subjects
    ground: Tensor  # 1 where a shadow or reflection most often falls

    @staticmethod
    def around(composite: Composite, resolution: int, reach: float = 1) -> Window:
        subject = composite.subject_bounds & composite.extent.bounds
        if subject.empty:
            raise OutsideSceneError("The subject has left the scene in a frame of the clip. Trim the clip.")
        return Window.of(composite, crop_around(subject, composite.extent, resolution, reach))

    @staticmethod
    def of(composite: Composite, crop: Crop) -> Window:
        picture = resize(composite.render(crop.bounds), crop.extent)
        alpha, others = torch.zeros(2, 1, *crop.extent[::-1])
        for each in composite.subjects:  # from the farthest
            own = resize(each.visible_subject.over(crop.bounds)[3:], crop.extent)
            alpha, others = (
                (own, others) if each is composite else (alpha * (1 - own), torch.maximum(others, own))
            )
        ground = ground_around(composite.subject_bounds & composite.extent.bounds, crop)
        return Window(crop.bounds, crop.extent, composite, picture, alpha, others, ground)

    def aligned(self, output: Tensor) -> Tensor:
        """A model's output at the size, position and colour balance of `picture`."""
        return align(output, self.picture, self.ground, self.alpha)

    def interior(self) -> Tensor:
        """1, falling to 0 at each edge of the crop beyond which the scene goes on."""
        scene, (x, y) = self.composite.extent.bounds, self.bounds.grid(self.extent)
        subject, weight = self.composite.subject_bounds & scene, torch.ones_like(self.alpha)
        for edge, limit, own, position in zip(self.bounds, scene, subject, (x, y, x, y), strict=True):
            if edge != limit:
                weight *= ramp((position - edge).abs(), 0, max(EDGE_FADE * abs(own - edge), 1))
        return weight
