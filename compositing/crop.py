"""The part of a picture that a model works on."""

from dataclasses import dataclass

from torch import Tensor

from .filters import resize
from .geometry import Bounds, Extent


@dataclass(frozen=True)
class Crop:
    bounds: Bounds  # in the full picture
    extent: Extent  # the size at which the model sees it

    def in_scene(self, box: Bounds) -> Bounds:
        """A box of the model's picture in the full one, as far as it is inside the crop."""
        zooms = (self.bounds.width / self.extent.width, self.bounds.height / self.extent.height) * 2
        box = Bounds.enclosing(*(edge * zoom for edge, zoom in zip(box, zooms, strict=True)))
        return box.moved(self.bounds.left, self.bounds.top) & self.bounds

    def take(self, picture: Tensor, mode: str = "bilinear") -> Tensor:
        """This part of a full picture, at the model's size."""
        return resize(self.bounds.crop(picture), self.extent, mode)
