"""Sharpness and grain: measuring a scene's, and giving them to a subject."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from ..device import for_drawing
from ..filters import KERNEL_SIGMAS, blur, erode, luma, premultiply, unpremultiply
from ..geometry import Bounds, Extent
from ..layer import Layer

Drawing = Callable[[Bounds], Tensor]  # gives any box of an RGBA picture

PATCH = Extent(384, 384)  # as much of the subject as is measured
CRISP = 1.0  # what `_softness` reads on a clean edge
PROBE = 1.5  # the blur, in pixels, whose effect on an edge tells how soft that edge was
FAINT = 0.004  # a slope of one 8-bit level a pixel is no edge
SOFTNESS_MATCH = 0.5  # the subject is what the picture is of, so it may stay sharper than the ground
MOST_BLUR = 1 / 550  # of the subject's height; a ground that is softer still is out of focus
VISIBLE_BLUR = 0.35  # pixels
BLOCK = 8  # the side of the squares in which grain is measured
SMOOTHEST = 0.15  # the quantile of those squares that is taken: gravel is in some, and grain is in all
TILES, TILE = 6, 4 * BLOCK + 1  # the scene is sampled in this many tiles each way, of this side
MOST_GRAIN = 0.03  # a deviation above this is the ground's own texture


@dataclass(frozen=True)
class Finish:
    sigma: float = 0.0  # of the blur, in pixels
    grain: float = 0.0

    @staticmethod
    def of(subject: Drawing, bounds: Bounds, ground: Tensor, scene: Tensor, amount: float) -> Finish:
        """What makes a subject as soft as `ground`, a patch round its feet, and as grainy as `scene`."""
        patch = subject(bounds.centred(PATCH) & bounds).cpu()
        solid = erode(patch[3:] > 0.99, 3)
        if not amount or solid.sum() < BLOCK**2 or min(*ground.shape[1:], *bounds.extent) <= BLOCK:
            return Finish()
        own, theirs = luma(patch), luma(ground)
        everywhere = torch.ones_like(theirs, dtype=torch.bool)
        # A subject with no markings reads as soft, though its outline is not.
        gap = _softness(theirs, everywhere) ** 2 - min(_softness(own, solid), 2 * CRISP) ** 2
        sigma = min(SOFTNESS_MATCH * math.sqrt(max(gap, 0)), bounds.height * MOST_BLUR) * amount
        sigma *= sigma > VISIBLE_BLUR
        wanted = min(_grain(theirs, everywhere), _grain_overall(scene))
        missing = (
            min(math.sqrt(max(wanted**2 - _grain(blur(own, sigma), solid) ** 2, 0)), MOST_GRAIN) * amount
        )
        return Finish(sigma, missing * (missing > 0.5 / 255))

    def on(self, subject: Drawing, bounds: Bounds) -> Layer:
        reach = math.ceil(KERNEL_SIGMAS * self.sigma)
        noise = (
            torch.randn(bounds.extent[::-1], generator=torch.Generator().manual_seed(0))
            if self.grain
            else None
        )

        def draw(band: Bounds) -> Tensor:
            wider = band.padded(reach) & bounds
            rgba = subject(wider)
            if self.sigma:
                rgba = unpremultiply(band.inside(wider).crop(blur(premultiply(rgba), self.sigma)))
            if noise is not None:
                rgba[:3].add_(for_drawing(band.inside(bounds).crop(noise)), alpha=self.grain)
            rgba[:3].mul_(rgba[3:].sign())
            return rgba

        return Layer.drawn(bounds, 4, 0, draw, rows=8 * reach)


def _softness(grey: Tensor, where: Tensor) -> float:
    """The blur of the strongest edges, from how much a further blur weakens them (Zhuo and Sim, 2011)."""

    def slope(picture: Tensor) -> NDArray[np.float32]:
        return torch.hypot(*torch.gradient(picture[0])).numpy()[where[0].numpy()]

    denoised = blur(grey, PROBE / 2)
    before, after = slope(denoised), slope(blur(denoised, PROBE))
    count = max(1, len(before) // 50)
    strongest = before.argpartition(-count)[-count:]
    if before[strongest].min() < FAINT:
        return CRISP  # no edges, so no evidence of softness
    ratio = float(np.median(before[strongest] / after[strongest].clip(1e-5)))
    return PROBE / math.sqrt(max(ratio**2 - 1, 1e-2))


def _grain_overall(scene: Tensor) -> float:
    """The grain of the scene's smoother parts, since a ground may be gravel all over."""
    extent = Extent.of(scene)
    lefts, tops = (torch.linspace(0, max(0, side - TILE), TILES).int().tolist() for side in extent)
    tiles = torch.stack([scene[:, top : top + TILE, left : left + TILE] for top in tops for left in lefts], 1)
    return float(_residuals(luma(tiles)[0]).flatten(1).quantile(SMOOTHEST, 1).quantile(SMOOTHEST))


def _grain(grey: Tensor, where: Tensor) -> float:
    """The deviation of pixel noise."""
    blocks = _residuals(grey)[F.avg_pool2d(where[:, 1:, 1:].float(), BLOCK) == 1]
    return float(blocks.quantile(SMOOTHEST)) if len(blocks) else 0.0


def _residuals(grey: Tensor) -> Tensor:
    """By block. The difference in both directions cancels shading and most edges."""
    return F.avg_pool2d(grey.diff(dim=1).diff(dim=2).square(), BLOCK).sqrt() / 2
