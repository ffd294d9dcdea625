"""The level and colour of the light on a picture, told apart from the colours of the things in it.

Values are gamma-encoded. A gain on them is a gain on linear light too, so nothing is converted.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from ..filters import blur, luma, quantiles, ramp, thumbnail
from ..geometry import Extent

BLACK = 0.02  # added before a logarithm, since the darkest pixels hold only noise
HIGHLIGHTS, SHADOWS = 0.993, 0.01  # quantiles that pass over a lamp, a glint or a speck
EDGE = (0.01, 0.04)  # local contrast, in log units, on a flat fill and on a lit surface
NEUTRAL = 0.12  # a backdrop with less colour than this is white or grey
DETAILED = (0.02, 0.25)  # shares of such pixels between which a scene goes from a backdrop to a place
PALE = 0.08  # a surface that is this much more saturated than another is e times less likely to be white
BRIGHT = 4  # the power of brightness in that likelihood: white things are the brightest under any light
# The share of the light that has the scene's average colour: by day it has only bounced off things, but in
# a dark scene what shows at all is a lamp or is lit by one. LOW_KEY is the middle tone over the highlights.
AMBIENT, LOW_KEY = (0.25, 0.9), (0.5, 0.28)
GREEN_LIGHT = 0.25  # how far a green cast is believed: leaves are common and green lamps are rare
GREEN = torch.tensor([-1.0, 2.0, -1.0]) / 6**0.5
GREENISH = (0.35, 0.65)  # cosines with that hue: yellow lamps are below, and sunlit grass above
AMBER = torch.tensor([0.65, 0.1, -0.75])
# A subject's palest parts are paint and not a cast once they are this saturated, or this far from that axis.
OWN_CAST, OWN_TINT = 0.3, 0.09


@dataclass(frozen=True)
class Illumination:
    highlight: float
    middle: float
    black: float
    cast: Tensor  # (3,): the log of the light's colour, with a mean of 0
    evidence: float = 1.0  # 0 for a plain backdrop, which says nothing of its light
    neutral: float = 0.0  # 1 where its palest parts have no colour, and so the light has none

    @staticmethod
    def of_scene(scene: Tensor, nearness: Tensor) -> Illumination:
        """`nearness` is a small map that weighs each part of the scene."""
        small = Extent.of(nearness)
        x, y = small.bounds.centres()
        # Levels come from single pixels, since averaging would turn a drawing's black lines into haze.
        pixels = scene[
            :, (y * scene.shape[1] / small.height).long(), (x * scene.shape[2] / small.width).long()
        ]
        scene = thumbnail(scene, max(small))
        tone = (luma(scene) + BLACK).log()
        # A wall, a sky or a backdrop is one colour however large it is, so only edges vote.
        detail = ramp(blur((tone - blur(tone, 1.5)).abs(), 1), *EDGE)
        evidence = float(ramp(detail.mean(), *DETAILED))
        votes = (detail + 1e-3) * nearness
        bounced = _mean_chroma(scene, votes * scene.amax(0))
        white = _white(scene, votes)
        neutral = float(ramp(white.norm(), NEUTRAL, 0))
        highlight, middle, black = _levels(pixels, nearness)
        dark = float(ramp(torch.tensor(middle / (highlight + BLACK)), *LOW_KEY))
        cast = torch.lerp(
            white, bounced / (1 + bounced.norm()), AMBIENT[0] + (AMBIENT[1] - AMBIENT[0]) * dark
        )
        cast *= 1 - (1 - GREEN_LIGHT) * ramp(torch.cosine_similarity(cast, GREEN, 0), *GREENISH)
        return Illumination(highlight, middle, black, cast * evidence, evidence, neutral)

    @staticmethod
    def of_subject(rgba: Tensor) -> Illumination:
        """From a small copy with straight alpha."""
        # The outline may still hold some of the old backdrop.
        solid = (rgba[3:] * blur(rgba[3:], 1)) ** 4 + 1e-9
        cast = _white(rgba[:3], solid)
        # Daylight and lamps run from blue to amber. Off that line, a pale pink is more likely to be paint.
        off_line = cast - (cast @ AMBER) * AMBER
        doubt = (cast.norm() / OWN_CAST) ** 4 + (off_line.norm() / OWN_TINT) ** 4
        return Illumination(*_levels(rgba[:3], solid), cast * torch.exp(-doubt))


def chroma(picture: Tensor) -> Tensor:
    """Log colour less its mean, which does not change with brightness."""
    tone = (picture + BLACK).log()
    return tone - tone.mean(0)


def _mean_chroma(picture: Tensor, weight: Tensor) -> Tensor:
    return (chroma(picture) * weight).sum((1, 2)) / weight.sum().clamp(min=1e-30)


def _white(picture: Tensor, weight: Tensor) -> Tensor:
    """The colour of the palest bright surfaces. If even they are red, the light is."""
    odds = (
        weight.log()
        + BRIGHT * (picture.amax(0) + BLACK).log()
        - chroma(picture).square().sum(0).sqrt() / PALE
    )
    return _mean_chroma(picture, (odds - odds.max()).exp())


def _levels(picture: Tensor, weight: Tensor) -> tuple[float, float, float]:
    # By the strongest channel, so that a well-lit blue or red thing does not count as dark.
    highlight, middle = quantiles(picture.amax(0), weight, HIGHLIGHTS, 0.5)
    return highlight, middle, quantiles(luma(picture), weight, SHADOWS)[0]
