"""A subject mirrored in a glossy floor or in water."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..composite import Composite
from ..filters import blur, premultiply, ramp, resize, sample, stretched
from ..geometry import Bounds, Extent
from ..layer import Layer
from .solid import Solid

LEVELS = 4  # blurs to blend between, from the feet to the far end
BLUR = (0.002, 0.04)  # at those two, at full roughness, as shares of the subject's height
SMEAR = 2  # a rough floor smears a reflection towards the viewer this much more than sideways
FADE = 5  # at full falloff the head has e to the minus this of the feet's brightness
SIDE = 768  # the most pixels that a reflection is drawn with, unless the floor is a perfect mirror
SWAY = 0.035  # of the height: how far full ripples move the head
WAVES = (
    (17.0, 1.3, 0.5),
    (29.0, -2.9, 0.3),
    (47.0, 4.7, 0.2),
)  # crests down and across a height, and their weights


@dataclass(frozen=True)
class Gloss:
    amount: float = 0.0  # the reflection's opacity at the feet
    roughness: float = 0.3
    falloff: float = 0.5
    ripples: float = 0.0
    puddles: Tensor | None = None  # (1, H, W) with the scene's shape: 1 where the floor reflects


def reflection_area(composite: Composite, solid: Solid) -> Bounds:
    figure, ground = composite.subject_bounds, solid.ground / solid.zoom
    area = Bounds.enclosing(
        figure.left, float(solid.underfoot.min()) / solid.zoom, figure.right, 2 * ground - figure.top
    )
    return area.padded((3 * BLUR[1] + SWAY) * figure.height) & composite.extent.bounds


def reflect(composite: Composite, solid: Solid, area: Bounds, gloss: Gloss) -> tuple[Tensor, Layer]:
    """What to multiply `area` by, and the layer to screen it with. What is hidden is not mirrored."""
    subject, size = composite.visible_subject, composite.subject_bounds.height
    zoom = min(1.0, SIDE / size) if gloss.roughness else 1.0
    grid = area.extent.scaled(zoom)
    x, y = area.grid(grid)
    floor = sample(
        solid.underfoot[None, None], x * solid.zoom - solid.box.left, torch.zeros(1, 1), outside="border"
    )
    floor = floor[0] / solid.zoom
    distance = ((y - floor) / size).clamp(0, 1)
    fade = gloss.amount * torch.exp(-FADE * gloss.falloff * distance) * ramp(y - floor, -size / 100 - 1, 0)
    if gloss.ripples:
        # Crests are evenly spaced on the water, so they crowd towards the horizon.
        drop = 1 / (solid.pixel * solid.zoom)
        along = drop**2 / size / (y - solid.camera.horizon / solid.zoom).clamp(min=drop / 4)
        wave = sum(
            weight * torch.sin(2 * math.pi * (down * along + across * x / size))
            for down, across, weight in WAVES
        )
        sway = wave * distance.sqrt() * (gloss.ripples * SWAY * size)
        x, y = x + sway, y + sway / 2
    pixels = resize(premultiply(subject.pixels), subject.bounds.extent.scaled(zoom))
    zoom_x, zoom_y = (
        small / whole for small, whole in zip(Extent.of(pixels), subject.bounds.extent, strict=True)
    )
    # Mirroring each column about its own ground keeps every foot on its reflection.
    mirrored = sample(
        pixels, (x - subject.bounds.left) * zoom_x, (2 * floor - y - subject.bounds.top) * zoom_y
    )
    level, image = distance.sqrt() * (LEVELS - 1), torch.zeros_like(mirrored)
    for index in range(LEVELS):
        sigma = gloss.roughness * size * zoom * (BLUR[0] + BLUR[1] * (index / (LEVELS - 1)) ** 1.5)
        image.addcmul_(blur(mirrored, sigma, SMEAR * sigma), (1 - (level - index).abs()).clamp_(min=0))
    image = resize(image * fade, area.extent)
    if gloss.puddles is not None:
        image *= stretched(gloss.puddles, composite.extent, area).clamp(0, 1)
    # screen(scene * m, c) = scene * (1 - a) + c, a normal blend, when m = (1 - a) / (1 - c).
    return (1 - image[3:]) / (1 - image[:3]).clamp(min=1e-3), Layer(area, image[:3], 0)
