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
from .filters import quantize, resize, sample
from .geometry import Bounds, Extent, Placement
from .occlusion import Foreground

SCREEN_GAIN = 1.5  # with this, a screen brightens a dark middle tone as much as the gain would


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


@dataclass(frozen=True)
class Shading:
    """Light on the subject, which is smooth and so is kept small: its colours times `gain`, plus `sheen`."""

    box: Bounds  # in the scene's pixels times `zoom`
    zoom: float
    gain: Tensor
    sheen: Tensor

    def scaled(self, strength: float) -> Shading:
        return replace(self, gain=self.gain**strength, sheen=self.sheen * strength)

    def on(self, colours: Tensor, bounds: Bounds) -> Tensor:
        """The colours of a box of the scene, lit."""
        # Cutting the box out at about the maps' size leaves only a plain enlargement, which is quick.
        x, y = bounds.grid(bounds.extent.within(2 * max(self.box.extent)))
        x, y = x * self.zoom - self.box.left, y * self.zoom - self.box.top
        small = sample(torch.cat([self.gain, self.sheen]), x, y, outside="border")
        gain, sheen = resize(small, bounds.extent).split(3)
        # Gain above 1 is a screen by the colour itself, so that white stays white and keeps its detail.
        sheen.addcmul_((gain - 1).clamp_(min=0), colours, value=SCREEN_GAIN)
        colours = colours * gain.clamp_(max=1)
        return colours.lerp_(torch.ones(()), sheen.clamp_(max=1))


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
    shading: Shading | None = None
    earlier: Composite | None = None  # if `scene` is the picture of an earlier insert

    @cached_property
    def unshaded_subject(self) -> Layer:
        """The subject, less what the foreground hides."""
        bounds, pixels = self.whole_subject.bounds, self.whole_subject.pixels
        if self.foreground.empty or not (hidden := self.foreground.over(bounds)).any():
            return self.whole_subject
        return Layer.of(bounds, torch.cat([pixels[:3], pixels[3:] * (1 - hidden)]), 0)

    @cached_property
    def visible_subject(self) -> Layer:
        """The subject as it shows in the picture, with its shading."""
        plain = self.unshaded_subject
        if self.shading is None or plain.bounds.empty:
            return plain
        lit = quantize(self.shading.on(plain.pixels[:3], plain.bounds)).mul_(plain.pixels[3:] > 0)
        return replace(plain, pixels=torch.cat([lit, plain.pixels[3:]]))

    @property
    def extent(self) -> Extent:
        return Extent.of(self.scene)

    @property
    def subject_bounds(self) -> Bounds:
        """The box round the whole subject, with any part that is outside the scene."""
        return self.placement.bounds(Extent.of(self.cutout.rgba), self.extent)

    def without_effects(self) -> Composite:
        return replace(self, shadow=NO_SHADOW, light=NO_LIGHT, shading=None)

    def with_effects(self, bounds: Bounds, shadow: Tensor, light: Layer = NO_LIGHT) -> Composite:
        """New effect layers in place of the old, kept off whatever stands in front."""

        def behind(bounds: Bounds, pixels: Tensor, blank: Literal[0, 1]) -> Layer:
            if not (self.foreground.empty or bounds.empty):
                pixels = pixels.lerp(torch.tensor(float(blank)), self.foreground.over(bounds))
            return Layer.of(bounds, pixels, blank)

        return replace(self, shadow=behind(bounds, shadow, 1), light=behind(light.bounds, light.pixels, 0))

    def shading_layers(self) -> tuple[Layer, Layer]:
        """Multiply and screen layers that give the picture when they lie over the unshaded subject."""
        bounds = self.unshaded_subject.bounds
        if self.shading is None or bounds.empty:
            return NO_SHADOW, NO_LIGHT
        # From the two pictures, so that a soft edge needs no clipping mask.
        before, after = replace(self, shading=None).render(bounds), self.render(bounds)
        darker = torch.where(after < before, after / before, 1)
        lighter = torch.where(after > before, (after - before) / (1 - before), 0)
        return Layer.of(bounds, darker, 1), Layer.of(bounds, lighter, 0)

    def render(self, bounds: Bounds | None = None) -> Tensor:
        """The picture, or one box of it. Pixels that no layer touches are the scene's, bit for bit."""
        bounds = bounds or self.extent.bounds
        picture = bounds.crop(self.scene).clone()
        used = (self.visible_subject.bounds | self.shadow.bounds | self.light.bounds) & bounds
        for band in used.bands():
            scene = band.inside(bounds).crop(picture)
            blended = scene * self.shadow.over(band)
            if not (part := self.light.bounds & band).empty:
                part.inside(band).crop(blended).lerp_(torch.ones(()), self.light.over(part))
            if not (part := self.visible_subject.bounds & band).empty:
                part.inside(band).crop(blended).lerp_(*self.visible_subject.over(part).split(3))
            torch.where(blended == scene, scene, quantize(blended), out=scene)
        return picture

    def stack(self, *, shaded: bool = False) -> list[tuple[str, str, Layer]]:
        """Name, blend mode and pixels of each layer that has any, from the bottom up, for every subject.

        With `shaded`, each subject's shading is part of its layer.
        """
        inserts = [self]
        while inserts[0].earlier is not None:
            inserts.insert(0, inserts[0].earlier)
        layers = [("Scene", "normal", Layer(self.extent.bounds, inserts[0].scene, 0))]
        for number, each in enumerate(inserts, 1):
            suffix = f" {number}" * (number > 1)
            darker, lighter = (NO_SHADOW, NO_LIGHT) if shaded else each.shading_layers()
            layers += [
                (f"Shadow{suffix}", "multiply", each.shadow),
                (f"Light{suffix}", "screen", each.light),
                (f"Subject{suffix}", "normal", each.visible_subject if shaded else each.unshaded_subject),
                (f"Shading{suffix}", "multiply", darker),
                (f"Highlights{suffix}", "screen", lighter),
            ]
        return [entry for entry in layers if not entry[2].bounds.empty]

    def mask(self) -> Tensor:
        """1 on the visible subject, at the scene's size."""
        return replace(self.unshaded_subject, pixels=self.unshaded_subject.pixels[3:]).over(
            self.extent.bounds
        )

    def effect_mask(self) -> Tensor:
        """How strongly the shadow and the light change each pixel of the scene."""
        used = self.shadow.bounds | self.light.bounds
        change = torch.maximum(1 - self.shadow.over(used), self.light.over(used)).amax(0, keepdim=True)
        return Layer(used, change, 0).over(self.extent.bounds)
