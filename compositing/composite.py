"""A scene and the subjects that stand in it, kept as layers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Literal

import torch
from torch import Tensor

from .cutout import Cutout
from .device import for_drawing
from .filters import quantize, resample
from .geometry import Bounds, Extent, Placement
from .layer import NO_LIGHT, NO_SHADOW, CoarseLayer, Layer, around, blend, canvas
from .lighting import Light
from .occlusion import Foreground

SCREEN_GAIN = 1.5  # with this, a screen brightens a dark middle tone as much as the gain would


@dataclass(frozen=True)
class Shading:
    """Light on the subject, which is smooth and so is kept small: its colours times `gain`, plus `sheen`."""

    box: Bounds  # in the scene's pixels times `zoom`
    zoom: float
    gain: Tensor
    sheen: Tensor

    def scaled(self, strength: float) -> Shading:
        return replace(self, gain=self.gain**strength, sheen=self.sheen * strength)

    def on(self, subject: Layer) -> Layer:
        """An RGBA layer, lit."""
        maps = for_drawing(torch.cat([self.gain, self.sheen]))

        def lit(band: Bounds) -> Tensor:
            x, y = band.centres()
            gain, sheen = resample(maps, x * self.zoom - self.box.left, y * self.zoom - self.box.top).split(3)
            colours, alpha = for_drawing(subject.part(band)).split(3)
            # Gain above 1 is a screen by the colour itself, so that white stays white and keeps its detail.
            sheen.addcmul_((gain - 1).clamp_(min=0), colours, value=SCREEN_GAIN).clamp_(max=1)
            colours = gain.clamp_(max=1).mul_(colours).lerp_(sheen.new_ones(()), sheen)
            return torch.cat([colours.mul_(alpha.sign()), alpha])

        return Layer.drawn(subject.bounds, 4, 0, lit)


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
        whole = self.whole_subject
        if self.foreground.empty or not (hidden := quantize(self.foreground.over(whole.bounds))).any():
            return whole
        return Layer.of(whole.bounds, torch.cat([whole.pixels[:3], whole.pixels[3:] * (1 - hidden)]), 0)

    @cached_property
    def visible_subject(self) -> Layer:
        """The same with its shading. Other subjects may still cover it."""
        return self.shading.on(self.unshaded_subject) if self.shading else self.unshaded_subject

    def lit_subject(self) -> Layer:
        """`whole_subject` with its shading."""
        if self.unshaded_subject is self.whole_subject:
            return self.visible_subject
        return self.shading.on(self.whole_subject) if self.shading else self.whole_subject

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
        shadow: Layer,
        light: Layer = NO_LIGHT,
        contact: Layer = NO_SHADOW,
        mirror: Layer = NO_SHADOW,
    ) -> Composite:
        """New effect layers in place of the old, kept off whatever stands in front."""

        def behind(layer: Layer) -> Layer:
            def draw(band: Bounds) -> Tensor:
                pixels = layer.smooth(band) if isinstance(layer, CoarseLayer) else layer.part(band)
                if self.foreground.empty:
                    return pixels
                return pixels.lerp(pixels.new_full((), layer.blank), self.foreground.over(band).to(pixels))

            return Layer.drawn(layer.bounds, 3, layer.blank, draw)

        shadow, light, mirror = map(behind, (shadow, light, mirror))
        return replace(self, shadow=shadow, light=light, contact=contact, mirror=mirror)

    def cast_over(self, bounds: Bounds) -> Tensor:
        """`shadow` less its `contact` and `mirror`, across a box."""
        known = self.contact.over(bounds) * self.mirror.over(bounds)
        return torch.where(known > 0, self.shadow.over(bounds) / known, 1).clamp_(max=1)

    @property
    def layers(self) -> list[Layer]:
        """From the bottom up. The floor comes first, so that no subject's shadow lies on another's face."""
        subjects = self.subjects
        effects = [layer for each in subjects for layer in (each.shadow, each.light)]
        return effects + [each.visible_subject for each in subjects]

    def render(self, bounds: Bounds | None = None, out: Tensor | None = None) -> Tensor:
        """The picture, or one box of it. Pixels that no layer touches are the scene's, bit for bit."""
        bounds = bounds or self.extent.bounds
        if out is None:  # in the scene's own memory order, which makes it a plain copy
            shape = bounds.extent[::-1]
            out = canvas(*shape, 3).movedim(-1, 0) if self.scene.stride(0) == 1 else canvas(3, *shape)
        return blend(out.copy_(bounds.crop(self.scene)), bounds, self.layers)

    def glimpse(self, step: int) -> Tensor:
        """Every `step`th row and column of the picture, without drawing the rest."""
        picture = self.scene[:, ::step, ::step].clone()
        return blend(picture, Extent.of(picture).bounds, [layer.every(step) for layer in self.layers])

    def visible_alpha(self) -> Layer:
        """1 on what shows of the last subject."""
        bounds, alpha = self.unshaded_subject.bounds, self.unshaded_subject.pixels[3:]
        for nearer in takewhile(lambda each: each is not self, reversed(self.subjects)):
            alpha = alpha * (1 - nearer.unshaded_subject.over(bounds)[3:])
        return Layer(bounds, alpha, 0)

    def mask(self) -> Tensor:
        """The same at the scene's size."""
        return self.visible_alpha().over(self.extent.bounds)

    def effect_strength(self) -> Layer:
        """How strongly the shadows and the light change each pixel of the scene."""
        used = self.effect_bounds
        kept = torch.ones(1, used.height, used.width)
        for each in self.subjects:
            kept *= torch.minimum(each.shadow.over(used), 1 - each.light.over(used)).amin(0, keepdim=True)
        return Layer(used, 1 - kept, 0)
