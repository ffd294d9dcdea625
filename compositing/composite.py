"""A scene and the subjects that stand in it, kept as layers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import takewhile
from operator import or_
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from .cutout import Cutout
from .filters import quantize, resize, sample
from .geometry import Bounds, Extent, Placement
from .lighting import Light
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


class CoarseLayer(Layer):
    """A smooth multiply layer that is seldom needed, and so is kept small and stretched over its box."""

    def over(self, bounds: Bounds) -> Tensor:
        return Layer(self.bounds, quantize(resize(self.pixels, self.bounds.extent)), 1).over(bounds)

    def scaled(self, strength: float) -> Layer:
        return replace(self, pixels=self.pixels**strength)


def around(layers: Iterable[Layer]) -> Bounds:
    return reduce(or_, (layer.bounds for layer in layers), NOWHERE)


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

Order = Literal["by feet", "in front", "behind"]


@dataclass(frozen=True)
class Composite:
    """The subject that was pasted last, and `others` that stand in the same scene.

    The picture is `scene` multiplied by each `shadow` and screened with each `light`, under each
    `visible_subject`. All but `scene` and `others` describes the last subject, which the nodes work on.
    """

    scene: Tensor  # with no subject in it
    cutout: Cutout
    placement: Placement
    foreground: Foreground
    whole_subject: Layer  # RGBA with straight alpha, as far as it is inside the scene
    shadow: Layer = NO_SHADOW
    light: Layer = NO_LIGHT
    shading: Shading | None = None
    # Two factors of `shadow`, where they are known, for a file that keeps them apart. `shadow` may
    # have been lifted since, so neither counts for more than it.
    contact: Layer = NO_SHADOW
    mirror: Layer = NO_SHADOW  # with `light`, it makes the reflection
    ungraded: Layer | None = None  # `whole_subject` as it was pasted
    sun: Light | None = None  # that cast `shadow`
    pixel_art: bool = False
    name: str = ""
    order: Order = "by feet"
    follows: bool = False  # it is the next frame of a clip, after the composite before it in its batch
    others: tuple[Composite, ...] = ()  # in the order of pasting, each with no others of its own

    @cached_property
    def unshaded_subject(self) -> Layer:
        """The subject, less what the foreground hides."""
        bounds, pixels = self.whole_subject.bounds, self.whole_subject.pixels
        if self.foreground.empty or not (hidden := quantize(self.foreground.over(bounds))).any():
            return self.whole_subject
        return Layer.of(bounds, torch.cat([pixels[:3], pixels[3:] * (1 - hidden)]), 0)

    @cached_property
    def visible_subject(self) -> Layer:
        """The same with its shading. Other subjects may still cover it."""
        plain = self.unshaded_subject
        if self.shading is None or plain.bounds.empty:
            return plain
        lit = plain.bounds.inside(self.whole_subject.bounds).crop(self.lit_colours())
        return replace(plain, pixels=torch.cat([lit * (plain.pixels[3:] > 0), plain.pixels[3:]]))

    def lit_colours(self) -> Tensor:
        """The colours of `whole_subject`, with its shading."""
        bounds, colours = self.whole_subject.bounds, self.whole_subject.pixels[:3]
        return colours if self.shading is None else quantize(self.shading.on(colours, bounds))

    @property
    def extent(self) -> Extent:
        return Extent.of(self.scene)

    @property
    def subject_bounds(self) -> Bounds:
        """The box round the whole subject, with any part that is outside the scene."""
        return self.placement.bounds(Extent.of(self.cutout.rgba), self.extent)

    @property
    def effect_bounds(self) -> Bounds:
        """The box round every subject's shadow and light."""
        return around(layer for each in self.subjects for layer in (each.shadow, each.light))

    @property
    def changed_bounds(self) -> Bounds:
        """Outside this box the picture is the scene."""
        return around(each.unshaded_subject for each in self.subjects) | self.effect_bounds

    @property
    def subjects(self) -> list[Composite]:
        """Every subject, from the farthest to the nearest. `web/stack.js` sorts them in the same way."""

        def nearness(entry: tuple[int, Composite]) -> tuple[int, float]:
            turn, each = entry
            rank = {"behind": -1, "by feet": 0, "in front": 1}[each.order]
            return rank, rank * turn if rank else each.placement.y

        return [each for _, each in sorted(enumerate((*self.others, self)), key=nearness)]

    def onto(self, earlier: Composite) -> Composite:
        """This subject among those of `earlier`."""
        return replace(self, others=(*earlier.others, replace(earlier, others=())))

    def for_each(self, change: Callable[[Composite], Composite]) -> Composite:
        """With every subject changed, and not only the last."""
        return replace(change(self), others=tuple(map(change, self.others)))

    def without_effects(self) -> Composite:
        return replace(
            self, shadow=NO_SHADOW, light=NO_LIGHT, shading=None, contact=NO_SHADOW, mirror=NO_SHADOW
        )

    def with_effects(
        self,
        bounds: Bounds,
        shadow: Tensor,
        light: Layer = NO_LIGHT,
        contact: Layer = NO_SHADOW,
        mirror: Layer = NO_SHADOW,
    ) -> Composite:
        """New effect layers in place of the old, kept off whatever stands in front."""

        def behind(layer: Layer) -> Layer:
            pixels = layer.pixels
            if not (self.foreground.empty or layer.bounds.empty):
                pixels = pixels.lerp(torch.tensor(float(layer.blank)), self.foreground.over(layer.bounds))
            return Layer.of(layer.bounds, pixels, layer.blank)

        whole, light, mirror = map(behind, (Layer(bounds, shadow, 1), light, mirror))
        return replace(self, shadow=whole, light=light, contact=contact, mirror=mirror)

    def cast_over(self, bounds: Bounds) -> Tensor:
        """`shadow` less its `contact` and `mirror`, across a box."""
        known = self.contact.over(bounds) * self.mirror.over(bounds)
        return torch.where(known > 0, self.shadow.over(bounds) / known, 1).clamp_(max=1)

    def render(self, bounds: Bounds | None = None) -> Tensor:
        """The picture, or one box of it. Pixels that no layer touches are the scene's, bit for bit."""
        bounds, subjects = bounds or self.extent.bounds, self.subjects
        picture = bounds.crop(self.scene).clone()
        for band in (self.changed_bounds & bounds).bands():
            scene = band.inside(bounds).crop(picture)
            blended = scene.clone()
            # The floor comes first, so that no subject's shadow lies on another's face.
            for each in subjects:
                if not (part := each.shadow.bounds & band).empty:
                    part.inside(band).crop(blended).mul_(each.shadow.over(part))
                if not (part := each.light.bounds & band).empty:
                    part.inside(band).crop(blended).lerp_(torch.ones(()), each.light.over(part))
            for each in subjects:
                if not (part := each.visible_subject.bounds & band).empty:
                    part.inside(band).crop(blended).lerp_(*each.visible_subject.over(part).split(3))
            torch.where(blended == scene, scene, quantize(blended), out=scene)
        return picture

    @cached_property
    def picture(self) -> Tensor:
        """The whole render, kept so that two nodes that give it share one copy."""
        return self.render()

    def mask(self) -> Tensor:
        """1 on what shows of the last subject, at the scene's size."""
        bounds, alpha = self.unshaded_subject.bounds, self.unshaded_subject.pixels[3:]
        for nearer in takewhile(lambda each: each is not self, reversed(self.subjects)):
            alpha = alpha * (1 - nearer.unshaded_subject.over(bounds)[3:])
        return Layer(bounds, alpha, 0).over(self.extent.bounds)

    def effect_mask(self) -> Tensor:
        """How strongly the shadows and the light change each pixel of the scene."""
        used = self.effect_bounds
        kept = torch.ones(1, used.height, used.width)
        for each in self.subjects:
            kept *= torch.minimum(each.shadow.over(used), 1 - each.light.over(used)).amin(0, keepdim=True)
        return Layer(used, 1 - kept, 0).over(self.extent.bounds)
