"""A subject mirrored in a glossy floor."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..composite import Composite
from ..filters import blur, premultiply, ramp, sample
from ..geometry import Bounds

LEVELS = 4  # blurs to blend between, from the feet to the far end


@dataclass(frozen=True)
class Gloss:
    amount: float = 0.0  # the reflection's opacity at the feet
    roughness: float = 0.3
    falloff: float = 0.5


def reflect(composite: Composite, bounds: Bounds, floor: Tensor, gloss: Gloss) -> tuple[Tensor, Tensor]:
    """Multiply and screen layers over `bounds`. `floor` is the ground's row under each of its columns."""
    subject, size = composite.whole_subject, composite.subject_bounds.height
    dimming, glow = torch.ones(3, bounds.height, bounds.width), torch.zeros(3, bounds.height, bounds.width)
    area = Bounds(subject.bounds.left, int(floor.min()), subject.bounds.right, bounds.bottom)
    area = area.padded(0.15 * size) & bounds
    if area.empty:
        return dimming, glow
    floor = floor[:, area.left - bounds.left : area.right - bounds.left]
    x, y = area.centres()
    # Mirroring each column about its own ground keeps every foot on its reflection.
    mirrored = sample(
        premultiply(subject.pixels), x - subject.bounds.left, 2 * floor - y - subject.bounds.top
    )
    distance = ((y - floor) / size).clamp(0, 1)
    level = distance.sqrt() * (LEVELS - 1)
    image = torch.zeros_like(mirrored)
    for index in range(LEVELS):
        sigma = gloss.roughness * size * (0.002 + 0.04 * (index / (LEVELS - 1)) ** 1.5)
        # A rough floor smears a reflection towards the viewer more than sideways.
        image.addcmul_(blur(mirrored, sigma, 2 * sigma), (1 - (level - index).abs()).clamp_(min=0))
    image *= gloss.amount * torch.exp(-5 * gloss.falloff * distance) * ramp(y - floor, -0.01 * size - 1, 0)
    # screen(scene * m, c) = scene * (1 - a) + c, a normal blend, when m = (1 - a) / (1 - c).
    area.inside(bounds).crop(glow).copy_(image[:3])
    area.inside(bounds).crop(dimming).copy_((1 - image[3:]) / (1 - image[:3]).clamp(min=1e-3))
    return dimming, glow
