"""Where a scene's light comes from, as far as its pixels tell."""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from ..filters import ramp, thumbnail
from ..geometry import Extent
from ..images import to_bytes
from .shadows import read_shadows
from .sources import bright_source, clear_sky

SMALL, SMALLEST = 128, 16  # the side of the copy that is read, and the least that shows anything
PLAIN = (0.38, 0.72)  # the evidence of shadows, from what any clutter gives to a plain case
# Elevation and softness for each kind of light. With no evidence the shadow is a pool under the subject.
UNKNOWN, WINDOW, NOON = (66, 0.76), (35, 0.5), (62, 0.12)
SUNNY = 0.18  # the softness of a light whose shadows could be read
FRONT = 125  # a light that is not seen goes to the front, which flatters, and aside, so its shadow shows
OVERCAST_SUN = 0.1  # what is left of the sun at full softness, so that its direction still counts
CLOUDING = 1.6  # a power on softness: thin haze widens the sun and hardly dims it


@dataclass(frozen=True)
class Light:
    direction: float  # degrees round from behind the subject: 90 is the right, 180 the viewer, -90 the left
    elevation: float  # degrees above the ground
    softness: float  # 0 is a bare sun, 1 an overcast sky

    @property
    def directness(self) -> float:
        """The share of a bare sun's light that still comes from one direction."""
        return 1 - (1 - OVERCAST_SUN) * self.softness**CLOUDING


@dataclass(frozen=True)
class Estimate:
    direction: float
    confidence: float  # in the direction, from 0 to 1
    elevation: float = UNKNOWN[0]
    softness: float = UNKNOWN[1]

    def light(self, softness: float = 0.5) -> Light:
        """`softness` scales the softness that was read: 0.5 leaves it as it is."""
        return Light(self.direction, self.elevation, min(1.0, 2 * softness * self.softness))


def estimate_light(scene: Tensor) -> Estimate:
    small = thumbnail(scene[:3], SMALL).clamp(0, 1)
    return _estimate(to_bytes(small), Extent.of(small))


@lru_cache(maxsize=64)  # by its pixels, so that moving the subject does not read the scene again
def _estimate(pixels: bytes, extent: Extent) -> Estimate:
    if min(extent) < SMALLEST:
        return Estimate(FRONT, 0)
    small = torch.frombuffer(bytearray(pixels), dtype=torch.uint8).view(3, extent.height, extent.width) / 255
    shadows, (side, glow), sunny = read_shadows(small), bright_source(small), clear_sky(small)
    plain = float(ramp(torch.tensor(shadows.evidence), *PLAIN))
    glow *= 1 - sunny  # under a blue sky it is a cloud or a white wall
    # Each kind of evidence overrules the one before, as far as it is sure.
    light = torch.tensor(UNKNOWN)
    for kind, weight in ((WINDOW, glow), (NOON, sunny), ((shadows.elevation, SUNNY), plain)):
        light = torch.lerp(light, torch.tensor(kind), weight)
    if plain > glow * (1 - plain):
        return Estimate(shadows.direction, plain, *light.tolist())
    return Estimate(side if glow > 1 / 4 else FRONT * (1 if side > 0 else -1), glow, *light.tolist())
