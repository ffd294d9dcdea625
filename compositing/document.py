"""A composite as a retoucher would have built it: a group for each subject, and a layer for each effect."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from .composite import Composite
from .filters import premultiply, quantize
from .geometry import Bounds
from .layer import NO_LIGHT, Layer, canvas
from .merged import difference


@dataclass(frozen=True)
class Sheet:
    """A layer of a paint program."""

    name: str
    mode: Literal["normal", "multiply", "screen"]
    layer: Layer
    visible: bool = True
    clipped: bool = False  # to the layer beneath
    mask: Tensor | None = None  # at the scene's size: 0 where the scene stands in front


@dataclass(frozen=True)
class Group:
    """One subject. Both lists run from the bottom up."""

    name: str
    effects: list[Sheet]  # on the ground
    figure: list[Sheet]  # the whole subject, hidden parts and all


def names(composite: Composite) -> list[str]:
    """Of `composite.subjects`. One with no name is numbered by when it was pasted."""
    numbers = {id(each): number for number, each in enumerate((*composite.others, composite), 1)}
    return [each.name or f"Subject {numbers[id(each)]}".removesuffix(" 1") for each in composite.subjects]


def groups(composite: Composite) -> Iterator[Group]:
    """From the bottom up. Over the scene, they give the composite's picture."""
    subjects = composite.subjects
    for index, (name, each) in enumerate(zip(names(composite), subjects, strict=True)):
        area = each.shadow.bounds | each.light.bounds
        ground, cover = _backdrop(composite.scene, subjects[:index], area)
        effects = _effects(each, ground, area)
        if index and cover.any():
            effects = _beneath(cover, ground, area, effects)
        yield Group(name, _used(effects), _used(_figure(each)))


def _used(sheets: list[Sheet]) -> list[Sheet]:
    return [sheet for sheet in sheets if not sheet.layer.bounds.empty]


def _figure(subject: Composite) -> list[Sheet]:
    whole, front = subject.whole_subject, subject.foreground
    mask = (
        None
        if front.empty
        else torch.cat([1 - quantize(front.over(band)) for band in subject.extent.bounds.bands()], 1)
    )
    lit = subject.lit_subject()

    def shading(blank: Literal[0, 1]) -> Layer:
        def draw(band: Bounds) -> Tensor:
            colours, alpha = whole.part(band).split(3)
            return difference(colours, colours.lerp(lit.part(band)[:3], alpha.sign()))[1 - blank]

        return Layer.drawn(whole.bounds, 3, blank, draw)

    return [
        Sheet("Ungraded", "normal", subject.ungraded or NO_LIGHT, visible=False, mask=mask),
        Sheet("Subject", "normal", whole, mask=mask),
        Sheet("Shading", "multiply", shading(1), clipped=True),
        Sheet("Highlights", "screen", shading(0), clipped=True),
    ]


def _backdrop(scene: Tensor, farther: list[Composite], bounds: Bounds) -> tuple[Tensor, Tensor]:
    """The scene with the effects of farther subjects, and those subjects as premultiplied RGBA."""
    ground, cover = bounds.crop(scene), canvas(4, bounds.height, bounds.width)
    for each in farther:
        ground = _screened(ground * each.shadow.over(bounds), each.light.over(bounds))
        pixels = each.visible_subject.over(bounds)
        cover = cover * (1 - pixels[3:]) + premultiply(pixels)
    return ground, cover


def _screened(ground: Tensor, light: Tensor) -> Tensor:
    return ground.lerp(torch.ones(()), light)


def _effects(subject: Composite, ground: Tensor, bounds: Bounds) -> list[Sheet]:
    def shadow(band: Bounds) -> Tensor:
        whole = subject.shadow.part(band)
        return whole if subject.mirror.bounds.empty else _without(whole, mirror(band))

    def mirror(band: Bounds) -> Tensor:
        return torch.maximum(subject.mirror.part(band), subject.shadow.part(band))

    contact = Layer.drawn(bounds, 3, 1, lambda band: torch.maximum(subject.contact.part(band), shadow(band)))
    cast = Layer.drawn(bounds, 3, 1, lambda band: _without(shadow(band), contact.part(band)))
    shadows = [
        Sheet("Shadow" if subject.contact.bounds.empty else "Cast shadow", "multiply", cast),
        Sheet("Contact shadow", "multiply", contact),
    ]
    if subject.mirror.bounds.empty:
        return [*shadows, Sheet("Light", "screen", subject.light)]
    whole, light = subject.shadow.over(bounds), subject.light.over(bounds)
    # Its multiply and its screen become one normal layer, which can be faded or painted on as a whole.
    # The colour is solved for, so that it also takes up the rounding of the layers beneath.
    alpha = quantize(1 - (mirror(bounds) * (1 - light)).amin(0, keepdim=True))
    before, after = ground * cast.over(bounds) * contact.over(bounds), _screened(ground * whole, light)
    colour = torch.where(alpha > 0, before + (after - before) / alpha, 0)
    return [*shadows, Sheet("Reflection", "normal", Layer.of(bounds, torch.cat([colour, alpha]), 0))]


def _without(product: Tensor, factor: Tensor) -> Tensor:
    return (product / factor).nan_to_num_(1).clamp_(max=1)


def _beneath(cover: Tensor, ground: Tensor, bounds: Bounds, effects: list[Sheet]) -> list[Sheet]:
    """Effects that lie above farther subjects in the file, changed to act as if they lay beneath them."""
    colour, clear, changed = cover[:3], 1 - cover[3:], []
    for sheet in effects:
        pixels, before = sheet.layer.over(bounds), colour + clear * ground
        if sheet.mode == "normal":
            ground = ground.lerp(pixels[:3], pixels[3:])
            beneath = torch.cat([colour + clear * pixels[:3], pixels[3:]]) * (clear * pixels[3:] > 0)
        else:
            ground = ground * pixels if sheet.mode == "multiply" else _screened(ground, pixels)
            beneath = difference(before, colour + clear * ground)[sheet.mode == "screen"]
        layer = Layer.of(bounds, torch.where(clear < 1, beneath, pixels), sheet.layer.blank)
        changed.append(replace(sheet, layer=layer))
    return changed
