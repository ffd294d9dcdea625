"""Pixels in one box of a scene."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from .device import band_pixels, for_drawing
from .filters import quantize, stretched
from .geometry import Bounds

NOWHERE = Bounds(0, 0, 0, 0)


def canvas(*shape: int) -> Tensor:
    """Zeros from NumPy, which take no memory until they are written and are then quicker to fill."""
    return torch.from_numpy(np.zeros(shape, "float32"))


@dataclass(frozen=True)
class Layer:
    """Outside its box a layer is `blank`, which changes nothing.

    Values are those of an 8-bit file, so that a paint program rebuilds the same picture from them.
    """

    bounds: Bounds
    pixels: Tensor
    blank: Literal[0, 1]

    @staticmethod
    def of(bounds: Bounds, pixels: Tensor, blank: Literal[0, 1]) -> Layer:
        return Layer.drawn(bounds, len(pixels), blank, lambda band: band.inside(bounds).crop(pixels))

    @staticmethod
    def drawn(
        bounds: Bounds, channels: int, blank: Literal[0, 1], draw: Callable[[Bounds], Tensor], rows: int = 1
    ) -> Layer:
        """`draw` gives it a band at a time, each at least `rows` high, and may work on any device."""
        pixels, used = canvas(channels, bounds.height, bounds.width), NOWHERE
        for band in bounds.bands(max(band_pixels(), rows * bounds.width)):
            part = band.inside(bounds).crop(pixels).copy_(quantize(draw(band)))
            marked = (part.amin(0) if blank else part.amax(0)).numpy() != blank
            used |= Bounds.around(torch.from_numpy(marked)).moved(band.left, band.top)
        used = NOWHERE.moved(*bounds[:2]) if used.empty else used
        return Layer(used, used.inside(bounds).crop(pixels), blank)

    def over(self, bounds: Bounds) -> Tensor:
        """The layer across any box."""
        pixels = canvas(len(self.pixels), bounds.height, bounds.width)
        return self._onto(pixels.fill_(1) if self.blank else pixels, bounds)

    def part(self, bounds: Bounds) -> Tensor:
        """The same, but a view where it can be, so it must not be changed."""
        return self._inside(bounds) if self.bounds & bounds == bounds else self.over(bounds)

    def _inside(self, bounds: Bounds) -> Tensor:
        return bounds.inside(self.bounds).crop(self.pixels)

    def _onto(self, pixels: Tensor, bounds: Bounds) -> Tensor:
        if not (shared := self.bounds & bounds).empty:
            shared.inside(bounds).crop(pixels).copy_(self._inside(shared))
        return pixels

    def scaled(self, strength: float) -> Layer:
        """The same effect, weaker or stronger. 1 leaves it as it is."""
        if strength == 1:
            return self
        if self.blank:
            # A power, so that a doubled shadow is two shadows and never clips.
            return Layer.of(self.bounds, self.pixels**strength, 1)
        return Layer.of(self.bounds, 1 - (1 - self.pixels) ** strength, 0)

    def every(self, step: int) -> Layer:
        """As it lies on every `step`th row and column of the scene."""
        left, top = self.bounds[:2]
        pixels = self.pixels[:, -top % step :: step, -left % step :: step]
        return Layer(Bounds(*(-(-edge // step) for edge in self.bounds)), pixels, self.blank)


class CoarseLayer(Layer):
    """A smooth multiply layer that is kept small, and stretched over its box."""

    def smooth(self, bounds: Bounds) -> Tensor:
        """A box inside it, not yet rounded, on the device that draws."""
        return stretched(for_drawing(self.pixels), self.bounds.extent, bounds.inside(self.bounds))

    def _inside(self, bounds: Bounds) -> Tensor:
        return quantize(self.smooth(bounds)).cpu()

    def scaled(self, strength: float) -> Layer:
        return replace(self, pixels=self.pixels**strength)


NO_SHADOW = Layer(NOWHERE, torch.ones(3, 0, 0), 1)
NO_LIGHT = Layer(NOWHERE, torch.zeros(3, 0, 0), 0)


def around(layers: Iterable[Layer]) -> Bounds:
    return reduce(or_, (layer.bounds for layer in layers), NOWHERE)


def batch_over(layers: Sequence[Layer], bounds: Bounds) -> Tensor:
    """Layers of one kind across a box, as (count, height, width, channels)."""
    batch = canvas(len(layers), bounds.height, bounds.width, len(layers[0].pixels))
    for layer, picture in zip(layers, batch.movedim(-1, 1), strict=True):
        layer._onto(picture.fill_(1) if layer.blank else picture, bounds)
    return batch


def blend(picture: Tensor, bounds: Bounds, layers: Sequence[Layer]) -> Tensor:
    """Lays RGBA layers over a box of a scene, multiplies it by white ones and screens it with black ones.

    It works in place. Pixels that no layer touches keep every bit.
    """
    for row in (around(layers) & bounds).bands():
        parts = [(layer, part) for layer in layers if not (part := layer.bounds & row).empty]
        band = reduce(or_, (part for _, part in parts), NOWHERE)
        target = band.inside(bounds).crop(picture)
        before = target.contiguous()
        after = before.clone()
        for layer, part in parts:
            pixels, below = layer.part(part), part.inside(band).crop(after)
            if layer.blank:
                below.mul_(pixels)
            else:
                below.lerp_(*(pixels.split(3) if len(pixels) == 4 else (torch.ones(()), pixels)))
        target.copy_(before.lerp(quantize(after), after.sub_(before).sign_().abs_()))
    return picture
