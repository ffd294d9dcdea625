"""Photos of an object as ObjectStitch takes them, with MureObjectStitch's augmentations (section 2.2)."""

from __future__ import annotations

import random
from dataclasses import dataclass

import torch
from torch import Tensor
from torchvision import transforms
from torchvision.transforms.functional import perspective

from ...common.files import key_of
from ...compositing.cutout import cut_out
from ...compositing.cutout.masks import Polarity
from ...compositing.filters import on_white, premultiply, resize
from ...compositing.geometry import Bounds, Extent
from ...compositing.images import to_bytes
from ...compositing.layer import Layer
from .stitch import Patch

# The figures here are the authors'.
LONGEST = 1024  # a larger photo is scaled down
MARGIN = 10  # pixels round the object's box
CLIP = Extent(224, 224)
LARGEST_SHARE = 0.8  # of a random crop that the box may take, on either axis
COLOUR_JITTER = transforms.ColorJitter(brightness=0.3, contrast=0.3, saturation=0.3, hue=0.05)
FLIP_AND_ROTATE = transforms.Compose(
    [transforms.RandomHorizontalFlip(), transforms.RandomRotation(20, transforms.InterpolationMode.BILINEAR)]
)
PERSPECTIVE_CHANCE = 0.5
CORNER_SPREAD = (0.01, 0.1)  # the range of the deviation with which corners move in, as a share of the side
CORNER_LIMIT = 0.32


@dataclass(frozen=True)
class Reference:
    photo: Tensor
    box: Bounds
    rgba: Tensor  # the object in `box`
    key: str

    @staticmethod
    def of(picture: Tensor, mask: Tensor | None, marks: Polarity) -> Reference:
        cutout, whole = cut_out(picture, mask, marks), Extent.of(picture)
        extent = whole.within(LONGEST)
        zoom = extent.width / whole.width
        box = cutout.bounds.padded(MARGIN / zoom) & whole.bounds
        small = box.scaled(zoom) & extent.bounds
        # The mask is scaled with its picture, so that the two stay aligned.
        rgba = resize(Layer(cutout.bounds, cutout.rgba, 0).over(box)[3:], small.extent)
        photo = resize(picture if len(picture) == 3 else on_white(picture, picture[3:]), extent).clamp(0, 1)
        rgba = torch.cat([small.crop(photo), rgba])
        return Reference(photo, small, rgba, key_of(repr((extent, small)), to_bytes(photo), to_bytes(rgba)))

    def pixels(self) -> Tensor:
        """On black, stretched to CLIP's square."""
        return resize(premultiply(self.rgba)[:3], CLIP)

    def augmented(self, draw: random.Random) -> Tensor:
        rgba = resize(self.rgba, self.box.extent.within(2 * CLIP.width))
        with torch.random.fork_rng(devices=[]):  # torchvision draws from the global generator
            torch.default_generator.manual_seed(draw.getrandbits(32))
            picture = FLIP_AND_ROTATE(COLOUR_JITTER(rgba[:3]) * rgba[3:])
        if draw.random() < PERSPECTIVE_CHANCE:
            picture = _perspective(picture, draw)
        return resize(picture, CLIP)

    def target(self, resolution: int, draw: random.Random | None = None) -> Patch:
        """The photo to paint the object back into: whole, or with `draw`, cropped at random round the box."""
        whole = Extent.of(self.photo)
        if draw is None:
            return Patch.of(self.photo, self.box, whole.bounds, resolution)
        edges = list(whole.bounds)
        for axis in (0, 1):
            spare = max(0.0, whole[axis] - self.box.extent[axis] / LARGEST_SHARE) / 2
            edges[axis] += int(draw.random() * min(spare, self.box[axis]))
            edges[axis + 2] -= int(draw.random() * min(spare, whole[axis] - self.box[axis + 2]))
        return Patch.of(self.photo, self.box, Bounds(*edges), resolution)


def _perspective(picture: Tensor, draw: random.Random) -> Tensor:
    """Stretch an inner quadrilateral over the frame. torchvision's RandomPerspective shrinks the picture."""
    spread, corners = draw.uniform(*CORNER_SPREAD), [(0, 0), (1, 0), (1, 1), (0, 1)]
    inner = [[abs(edge - abs(draw.gauss(0, spread)) % CORNER_LIMIT) for edge in corner] for corner in corners]
    width, height = Extent.of(picture)
    start, end = ([[x * width, y * height] for x, y in points] for points in (inner, corners))
    return perspective(picture, start, end)
