"""A scene with one subject in it, kept as layers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from .cutout import Cutout
from .filters import quantize
from .geometry import Bounds, Extent, Placement
from .occlusion import Foreground


@dataclass(frozen=True)
class Layer:
    """Pixels in one box of the scene. Outside it the layer is `blank`, which changes nothing.

    Values are those of an 8-bit file, so that a paint program rebuilds the same picture from them.
    """

    bounds: Bounds
    pixels: Tensor
    blank: Literal[0, 1]

    @staticmethod
    def of(bounds: Bounds, pixels: Tensor, blank: Literal[0, 1]) -> Layer:
        pixels = quantize(pixels)
        used = Bounds.around((pixels != blank).any(0))
        return Layer(used.moved(bounds.left, bounds.top), used.crop(pixels), blank)

    def over(self, bounds: Bounds) -> Tensor:
        """The layer across any box, in ComfyUI's memory order."""
        return batch_over([self], bounds)[0].permute(2, 0, 1)

    def scaled(self, strength: float) -> Layer:
        """The same effect, weaker or stronger. 1 leaves it as it is."""
        if self.blank:
            # A power, so that a doubled shadow is two shadows and never clips.
            return Layer.of(self.bounds, self.pixels**strength, 1)
        return Layer.of(self.bounds, 1 - (1 - self.pixels) ** strength, 0)


def batch_over(layers: Sequence[Layer], bounds: Bounds) -> Tensor:
    """Layers of one kind across a box, as (count, height, width, channels)."""
    # Zeros from NumPy take no memory until they are written, which matters at 8K.
    shape = (len(layers), bounds.height, bounds.width, len(layers[0].pixels))
    batch = torch.from_numpy((np.ones if layers[0].blank else np.zeros)(shape, "float32"))
    for layer, picture in zip(layers, batch.movedim(-1, 1), strict=True):
        if not (shared := layer.bounds & bounds).empty:
            shared.inside(bounds).crop(picture).copy_(shared.inside(layer.bounds).crop(layer.pixels))
    return batch


NOWHERE = Bounds(0, 0, 0, 0)
NO_SHADOW = Layer(NOWHERE, torch.ones(3, 0, 0), 1)
NO_LIGHT = Layer(NOWHERE, torch.zeros(3, 0, 0), 0)


@dataclass(frozen=True)
class Composite:
    """The picture is `scene` multiplied by `shadow`, screened with `light`, under `visible_subject`."""

    scene: Tensor
    cutout: Cutout
    placement: Placement
    foreground: Foreground
    whole_subject: Layer  # RGBA with straight alpha, as far as it is inside the scene
    shadow: Layer = NO_SHADOW
    light: Layer = NO_LIGHT
    earlier: Composite | None = None  # if `scene` is the picture of an earlier insert

    @cached_property
    def visible_subject(self) -> Layer:
        """The subject, less what the foreground hides."""
        bounds, pixels = self.whole_subject.bounds, self.whole_subject.pixels
        hidden = self.foreground.over(bounds)
        if not hidden.any():
            return self.whole_subject
        return Layer.of(bounds, torch.cat([pixels[:3], pixels[3:] * (1 - hidden)]), 0)

    @property
    def extent(self) -> Extent:
        return Extent.of(self.scene)

    @property
    def subject_bounds(self) -> Bounds:
        """The box round the whole subject, with any part that is outside the scene."""
        return self.placement.bounds(Extent.of(self.cutout.rgba), self.extent)

    def without_effects(self) -> Composite:
        return replace(self, shadow=NO_SHADOW, light=NO_LIGHT)

    def with_effects(self, bounds: Bounds, shadow: Tensor, light: Tensor) -> Composite:
        """New effect layers in place of the old, kept off whatever stands in front."""
        visible = 1 - self.foreground.over(bounds)
        return replace(
            self,
            shadow=Layer.of(bounds, 1 + (shadow - 1) * visible, 1),
            light=Layer.of(bounds, light * visible, 0),
        )

    def render(self, bounds: Bounds | None = None) -> Tensor:
        """The picture, or one box of it. Pixels that no layer touches are the scene's, bit for bit."""
        bounds = bounds or self.extent.bounds
        picture = bounds.crop(self.scene).clone()
        used = (self.visible_subject.bounds | self.shadow.bounds | self.light.bounds) & bounds
        if used.empty:
            return picture
        scene, subject = used.inside(bounds).crop(picture), self.visible_subject.over(used)
        ground = scene * self.shadow.over(used)
        ground += self.light.over(used) * (1 - ground)
        blended = torch.lerp(ground, subject[:3], subject[3:])
        scene.copy_(torch.where(blended == scene, scene, quantize(blended)))
        return picture

    def stack(self) -> list[tuple[str, str, Layer]]:
        """Name, blend mode and pixels of each layer that has any, from the bottom up, for every subject."""
        inserts = [self]
        while inserts[0].earlier is not None:
            inserts.insert(0, inserts[0].earlier)
        layers = [("Scene", "normal", Layer(self.extent.bounds, inserts[0].scene, 0))]
        for number, each in enumerate(inserts, 1):
            suffix = f" {number}" * (number > 1)
            layers += [
                (f"Shadow{suffix}", "multiply", each.shadow),
                (f"Light{suffix}", "screen", each.light),
                (f"Subject{suffix}", "normal", each.visible_subject),
            ]
        return [entry for entry in layers if not entry[2].bounds.empty]

    def mask(self) -> Tensor:
        """1 on the visible subject, at the scene's size."""
        return replace(self.visible_subject, pixels=self.visible_subject.pixels[3:]).over(self.extent.bounds)

    def effect_mask(self) -> Tensor:
        """How strongly the shadow and the light change each pixel of the scene."""
        used = self.shadow.bounds | self.light.bounds
        change = torch.maximum(1 - self.shadow.over(used), self.light.over(used)).amax(0, keepdim=True)
        return Layer(used, change, 0).over(self.extent.bounds)
