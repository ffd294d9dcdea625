"""Sizes, boxes and placements. The origin is the top left corner, and y points down."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

BAND_PIXELS = 1 << 17


class Extent(NamedTuple):
    width: int
    height: int

    @staticmethod
    def of(picture: Tensor) -> Extent:
        return Extent(picture.shape[-1], picture.shape[-2])

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def bounds(self) -> Bounds:
        return Bounds(0, 0, self.width, self.height)

    def scaled(self, factor: float, multiple: int = 1) -> Extent:
        return Extent(*(max(1, round(side * factor / multiple)) * multiple for side in self))

    def at_resolution(self, resolution: int, multiple: int) -> Extent:
        """The same shape with about `resolution` squared pixels."""
        return self.scaled(resolution / math.sqrt(self.area), multiple)

    def within(self, side: int) -> Extent:
        """Shrunk, never enlarged, so that the longer side is at most `side`."""
        return self.scaled(min(1.0, side / max(self)))


class Bounds(NamedTuple):
    """A box of whole pixels. `right` and `bottom` are the first column and row outside it."""

    left: int
    top: int
    right: int
    bottom: int

    @staticmethod
    def around(mask: Tensor) -> Bounds:
        """The tightest box round the true pixels of a boolean mask; empty if there are none."""
        plane = mask.reshape(mask.shape[-2:]).numpy()
        columns, rows = np.flatnonzero(plane.any(0)), np.flatnonzero(plane.any(1))
        if not len(rows):
            return Bounds(0, 0, 0, 0)
        return Bounds(int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1)

    @staticmethod
    def enclosing(left: float, top: float, right: float, bottom: float) -> Bounds:
        return Bounds(math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom))

    @property
    def width(self) -> int:
        return max(0, self.right - self.left)

    @property
    def height(self) -> int:
        return max(0, self.bottom - self.top)

    @property
    def extent(self) -> Extent:
        return Extent(self.width, self.height)

    @property
    def empty(self) -> bool:
        return self.extent.area == 0

    def __and__(self, other: Bounds) -> Bounds:
        return Bounds(*map(max, self[:2], other[:2]), *map(min, self[2:], other[2:]))

    def __or__(self, other: Bounds) -> Bounds:
        if self.empty or other.empty:
            return other if self.empty else self
        return Bounds(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))

    def moved(self, x: int, y: int) -> Bounds:
        return Bounds(self.left + x, self.top + y, self.right + x, self.bottom + y)

    def inside(self, frame: Bounds) -> Bounds:
        """The same box, measured from the corner of `frame`."""
        return self.moved(-frame.left, -frame.top)

    def padded(self, margin: float) -> Bounds:
        left, top, right, bottom = self
        return Bounds.enclosing(left - margin, top - margin, right + margin, bottom + margin)

    def centred(self, extent: Extent, scene: Extent | None = None) -> Bounds:
        """A box of `extent` about the same centre. With `scene` it is slid inside that, and cut to fit."""
        left, top = (
            (self.left + self.right - extent.width) // 2,
            (self.top + self.bottom - extent.height) // 2,
        )
        if scene is None:
            return extent.bounds.moved(left, top)
        left, top = (
            max(0, min(left, scene.width - extent.width)),
            max(0, min(top, scene.height - extent.height)),
        )
        return extent.bounds.moved(left, top) & scene.bounds

    def scaled(self, factor: float) -> Bounds:
        return Bounds.enclosing(*(edge * factor for edge in self))

    def bands(self, pixels: int = BAND_PIXELS) -> list[Bounds]:
        """Strips that fill the box. Work on one stays in the cache, which is far quicker."""
        rows = max(1, pixels // max(self.width, 1))
        tops = () if self.empty else range(self.top, self.bottom, rows)
        return [Bounds(self.left, top, self.right, min(top + rows, self.bottom)) for top in tops]

    def crop(self, picture: Tensor) -> Tensor:
        """A view of this box of `picture`, which must contain it."""
        return picture[..., self.top : self.top + self.height, self.left : self.left + self.width]

    def centres(self) -> tuple[Tensor, Tensor]:
        """x and y of the pixel centres, shaped (1, width) and (height, 1) to broadcast."""
        x, y = torch.arange(self.width) + self.left, torch.arange(self.height) + self.top
        return x[None] + 0.5, y[:, None] + 0.5

    def grid(self, cells: Extent) -> tuple[Tensor, Tensor]:
        """The same for the centres of larger or smaller cells that fill the box."""
        x, y = cells.bounds.centres()
        return self.left + x * (self.width / cells.width), self.top + y * (self.height / cells.height)


@dataclass(frozen=True)
class Placement:
    """Where a cut-out goes, whatever the size of the pictures.

    `x`, `y`: its feet (bottom centre), as fractions of the scene's width and height.
    `size`: its height as a fraction of the scene's. `rotation`: degrees clockwise about the feet.
    """

    x: float = 0.5
    y: float = 0.88
    size: float = 0.45
    rotation: float = 0.0
    flip: bool = False

    def frame(self, cutout: Extent, scene: Extent) -> Bounds:
        """The cut-out's box before rotation, on whole pixels so that an upright subject stays crisp."""
        extent = cutout.scaled(self.size * scene.height / cutout.height)
        left = math.floor(self.x * scene.width - extent.width / 2 + 0.5)
        return extent.bounds.moved(left, round(self.y * scene.height) - extent.height)

    def turn(self, x: Tensor, y: Tensor, frame: Bounds, *, back: bool = False) -> tuple[Tensor, Tensor]:
        """Scene points rotated about the feet of `frame`."""
        angle = math.radians(-self.rotation if back else self.rotation)
        cos, sin = round(math.cos(angle), 12), round(math.sin(angle), 12)
        feet_x, feet_y = (frame.left + frame.right) / 2, frame.bottom
        x, y = x - feet_x, y - feet_y
        return feet_x + x * cos - y * sin, feet_y + x * sin + y * cos

    def locate(self, across: Tensor, down: Tensor, cutout: Extent, scene: Extent) -> tuple[Tensor, Tensor]:
        """Where points of the cut-out, in fractions from its top left, are in the scene."""
        frame = self.frame(cutout, scene)
        across = 1 - across if self.flip else across
        return self.turn(frame.left + across * frame.width, frame.top + down * frame.height, frame)

    def fractions(self, x: Tensor, y: Tensor, cutout: Extent, scene: Extent) -> tuple[Tensor, Tensor]:
        """The reverse of `locate`."""
        frame = self.frame(cutout, scene)
        x, y = self.turn(x, y, frame, back=True)
        across = (x - frame.left) / frame.width
        return 1 - across if self.flip else across, (y - frame.top) / frame.height

    def bounds(self, cutout: Extent, scene: Extent) -> Bounds:
        """The box round the rotated cut-out. It may reach outside the scene."""
        frame = self.frame(cutout, scene)
        x, y = self.turn(torch.tensor([frame[::2]]), torch.tensor([frame[1::2]]).T, frame)
        return Bounds.enclosing(float(x.min()), float(y.min()), float(x.max()), float(y.max()))
