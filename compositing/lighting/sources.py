"""The light itself, where the picture shows it: a window or a glow, or a clear sky."""

import math

import torch
from torch import Tensor

from ..filters import blur, luma, ramp
from ..geometry import Extent

ABOVE = 0.65  # of the height; lower down, a bright patch is lit ground
SPOT = 2.0  # the blur, in pixels of the small copy, that a glint does not survive
STANDS_OUT = (0.2, 0.4)  # above the picture's upper middle tone: a pale wall, and a window
CLIPS = (0.72, 0.9)  # its strongest channel: a lamp reaches the top of the range, and white paint does not
CORE = 0.6  # a source is what is this share of the way from that tone to the brightest
OPEN_SKY = (0.12, 0.3)  # the share of the top edge that is as bright, in a room and under the sky
SIDEWAYS = 75  # degrees for a source at the picture's edge, which is on a side wall more often than not
TOP = 0.25  # of the height, where the sky is sought
BLUE = (0.14, 0.27)  # blue less red, in a grey sky and a clear one
DAY = (0.45, 0.62)  # blue, at dusk and by day
CLEAR = (0.08, 0.25)  # the share of the top that is blue, from a gap in the clouds to a sunny day


def bright_source(small: Tensor) -> tuple[float, float]:
    """The direction of a window, a doorway or a glow, and how much it stands out, from 0 to 1."""
    grey, strongest = blur(torch.stack([luma(small)[0], small.amax(0)]), SPOT)[
        :, : math.ceil(ABOVE * small.shape[1])
    ]
    usual, peak = grey.quantile(2 / 3), grey.max()
    source = ramp(grey, torch.lerp(usual, peak, CORE), peak + 1e-3)
    side = (source * torch.linspace(-1, 1, grey.shape[1])).sum() / source.sum().clamp(min=1e-6)
    sky = ramp((source[0] > 0).float().mean(), *OPEN_SKY)
    return SIDEWAYS * float(side), float(
        ramp(peak - usual, *STANDS_OUT) * ramp(strongest.max(), *CLIPS) * (1 - sky)
    )


def clear_sky(small: Tensor) -> float:
    """From 0 to 1: whether the top of the picture is a blue sky, with ground of another colour under it."""
    red, green, blue = small
    sky = ramp(blue - red, *BLUE) * ramp(blue, *DAY) * (blue > green) * (green > red)
    rows = math.ceil(TOP * Extent.of(small).height)
    return float(ramp(sky[:rows].mean() - sky[-rows:].mean(), *CLEAR))
