"""Where a scene's light comes from, as far as its pixels tell."""

import math
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from ..filters import ramp, thumbnail
from ..geometry import Extent
from ..images import to_bytes
from .reading import read
from .shadows import read_shadows
from .sources import bright_source, clear_sky

SIDE, SMALL = 208, 128  # of the copies that the network and the rules read
SMALLEST = 16  # the least side that shows anything
BLANK = 0.02  # a scene whose broad tones vary less is a backdrop, on which the network could only guess
# Each pair runs from what any picture gives to a plain case.
SURE, SUNNY, INDOORS, PLAIN = (0.1, 0.45), (0.68, 0.92), (0.3, 0.6), (0.38, 0.72)
SAME_WAY = 60  # degrees
HIGH = 66  # the elevation of a light that is not known: a short shadow is never far wrong
OVERCAST, WINDOW, SUN = 0.76, 0.5, 0.16  # softness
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
    elevation: float = HIGH
    softness: float = OVERCAST

    def light(self, softness: float = 0.5) -> Light:
        """`softness` scales the softness that was read: 0.5 leaves it as it is."""
        return Light(self.direction, self.elevation, min(1.0, 2 * softness * self.softness))


def estimate_light(scene: Tensor) -> Estimate:
    small = thumbnail(scene[:3], SIDE).clamp(0, 1)
    return _estimate(to_bytes(small), Extent.of(small))


@lru_cache(maxsize=64)  # by its pixels, so that moving the subject does not read the scene again
def _estimate(pixels: bytes, extent: Extent) -> Estimate:
    picture = torch.frombuffer(bytearray(pixels), dtype=torch.uint8).view(3, *extent[::-1]) / 255
    if min(extent.within(SMALL)) < SMALLEST or thumbnail(picture, SMALLEST).std((1, 2)).max() < BLANK:
        return Estimate(FRONT, 0)
    found, small = read(picture), thumbnail(picture, SMALL)
    direction, elevation, sure = found.direction, found.elevation, _rising(found.agreement, *SURE)
    sun = max(_rising(found.sun, *SUNNY), clear_sky(small))
    window = _rising(found.window, *INDOORS) * (1 - sun)
    # The network is vague about where a window is, but one that is in the picture shows that itself.
    side, glow = bright_source(small)
    if (glow := glow * (1 - sun)) > 1 / 2:
        direction, sure, window = side, glow, max(window, glow)
    # A dark streak may be a kerb or a skirting board, so it counts only if it points the same way.
    shadows = read_shadows(small)
    plain = _rising(shadows.evidence, *PLAIN)
    if plain > 1 / 2 and abs((shadows.direction - direction + 180) % 360 - 180) < SAME_WAY:
        direction, elevation = shadows.direction, shadows.elevation
        sure, sun = max(sure, plain), max(sun, plain)
    if not (sure := sure * max(sun, window)):
        direction = math.copysign(FRONT, direction)
    softness = _mixed(_mixed(OVERCAST, WINDOW, window * sure), SUN, sun)
    return Estimate(direction, sure, _mixed(HIGH, elevation, sure), softness)


def _rising(value: float, start: float, end: float) -> float:
    return float(ramp(torch.tensor(value), start, end))


def _mixed(start: float, end: float, share: float) -> float:
    return start + (end - start) * share
