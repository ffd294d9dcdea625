"""Where a scene's light comes from, as far as its pixels tell."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from .filters import blur, luma, ramp, sample, thumbnail
from .geometry import Extent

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
    confidence: float  # 0 to 1

    def light(self, softness: float = 0.5) -> Light:
        """The less sure the direction, the higher and softer the light, until its shadow has no direction."""
        return Light(
            self.direction, 78 - 36 * self.confidence, min(1.0, softness * (1.8 - 1.1 * self.confidence))
        )


def estimate_light(scene: Tensor) -> Estimate:
    grey = luma(thumbnail(scene, 192))
    if min(grey.shape[1:]) < 16:
        return Estimate(0, 0)
    shadows = _side_of_shadows((grey + 0.05).log())
    side, glow = _bright_source(grey)
    # Cues that disagree cancel, which leaves the safe soft shadow.
    right, behind = shadows + 1.6 * side * glow, 0.55 * glow * (1 - abs(side))
    return Estimate(math.degrees(math.atan2(right, behind + 0.1)), min(1.0, math.hypot(right, behind)))


def _side_of_shadows(tone: Tensor) -> float:
    """From -1 to 1: dark streaks on the ground lead to the things that cast them, on their left or right."""
    x, y = Extent.of(tone).bounds.centres()
    tone = blur(tone, 1.2, 0.6)
    closed = -F.max_pool2d(-F.max_pool2d(tone, (13, 1), 1, (6, 0)), (13, 1), 1, (6, 0))
    streaks = ramp(closed - tone, 0.12, 0.4) * ramp(y / tone.shape[1], 0.35, 0.5)
    streaks *= blur(streaks, 4, 1) ** 2  # long ones count most
    down, across = torch.gradient(tone[0])
    uprights = blur((across.abs() - down.abs()).clamp(0, 0.06)[None], 1.5, 3) ** 2
    left, right = (
        sum(sample(uprights, x + sign * step, y - 7) for step in (4, 9, 14, 20, 27)) for sign in (-1, 1)
    )
    lean = float((streaks * (right - left)).sum() / ((streaks * (right + left)).sum() + 0.012))
    # Cobbles, leaves and brushwork make streaks everywhere, and they say nothing.
    clutter = (torch.hypot(down, across) > 0.02)[len(down) // 3 :].float().mean()
    return max(-1.0, min(1.0, 2.2 * lean)) * float(ramp(clutter, 0.36, 0.14))


def _bright_source(grey: Tensor) -> tuple[float, float]:
    """The side, from -1 to 1, of a window or a glow in the sky, and how much it stands out, from 0 to 1."""
    grey = blur(grey, 3)
    upper = grey[:, : int(0.6 * grey.shape[1])]
    weight = (upper - upper.quantile(0.7)).clamp(min=0) ** 2
    side = (weight * torch.linspace(-1, 1, grey.shape[2])).sum() / weight.sum().clamp(min=1e-6)
    return float(side), float(ramp(upper.quantile(0.97) - upper.quantile(0.3), 0.03, 0.4))
