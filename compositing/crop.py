"""The part of a picture that a model works on."""

from dataclasses import dataclass

from torch import Tensor

from .filters import resize
from .geometry import Bounds, Extent


@dataclass(frozen=True)
class Crop:
    bounds: Bounds  # in the full picture
    extent: Extent  # the size at which the model sees it

    def take(self, picture: Tensor, mode: str = "bilinear") -> Tensor:
        """This part of a full picture, at the model's size."""
        return resize(self.bounds.crop(picture), self.extent, mode)
