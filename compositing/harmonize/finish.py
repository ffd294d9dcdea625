"""Sharpness and grain: measuring a scene's, and giving them to a subject."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from ..filters import blur, erode, luma, premultiply, unpremultiply
from ..geometry import Extent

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


def match_finish(rgba: Tensor, ground: Tensor, scene: Tensor, amount: float) -> Tensor:
    """The subject softened like `ground`, a patch round its feet, and grained like `scene`."""
    extent = Extent.of(rgba)
    patch = extent.bounds.centred(PATCH, extent).crop(rgba)
    solid = erode(patch[3:] > 0.99, 3)
    if not amount or solid.sum() < BLOCK**2 or min(*ground.shape[1:], *extent) <= BLOCK:
        return rgba
    theirs = luma(ground)
    everywhere = torch.ones_like(theirs, dtype=torch.bool)
    # A subject with no markings reads as soft, though its outline is not.
    gap = _softness(theirs, everywhere) ** 2 - min(_softness(luma(patch), solid), 2 * CRISP) ** 2
    sigma = min(SOFTNESS_MATCH * math.sqrt(max(gap, 0)), extent.height * MOST_BLUR) * amount
    if sigma > VISIBLE_BLUR:
        rgba = unpremultiply(blur(premultiply(rgba), sigma))
    own = _grain(luma(extent.bounds.centred(PATCH, extent).crop(rgba)), solid)
    missing = (
        min(
            math.sqrt(max(min(_grain(theirs, everywhere), _grain_overall(scene)) ** 2 - own**2, 0)),
            MOST_GRAIN,
        )
        * amount
    )
    if missing > 0.5 / 255:
        noise = torch.randn(extent[::-1], generator=torch.Generator().manual_seed(0))
        rgba[:3].add_(noise, alpha=missing)
    return rgba


def _softness(grey: Tensor, where: Tensor) -> float:
    """The blur of the strongest edges, from how much a further blur weakens them (Zhuo and Sim, 2011)."""

    def slope(picture: Tensor) -> Tensor:
        return torch.hypot(*torch.gradient(picture[0]))[where[0]]

    denoised = blur(grey, PROBE / 2)
    before, after = slope(denoised), slope(blur(denoised, PROBE))
    strongest = before.topk(max(1, len(before) // 50), sorted=False)
    if strongest.values.min() < FAINT:
        return CRISP  # no edges, so no evidence of softness
    ratio = float((strongest.values / after[strongest.indices].clamp(min=1e-5)).median())
    return PROBE / math.sqrt(max(ratio**2 - 1, 1e-2))


def _grain_overall(scene: Tensor) -> float:
    """The grain of the scene's smoother parts, since a ground may be gravel all over."""
    extent = Extent.of(scene)
    lefts, tops = (torch.linspace(0, max(0, side - TILE), TILES).int().tolist() for side in extent)
    tiles = [luma(scene[:, top : top + TILE, left : left + TILE]) for top in tops for left in lefts]
    grains = torch.tensor([_grain(tile, torch.ones_like(tile, dtype=torch.bool)) for tile in tiles])
    return float(grains.quantile(SMOOTHEST))


def _grain(grey: Tensor, where: Tensor) -> float:
    """The deviation of pixel noise. The difference in both directions cancels shading and most edges."""
    residual = F.avg_pool2d(grey.diff(dim=1).diff(dim=2).square(), BLOCK).sqrt() / 2
    blocks = residual[F.avg_pool2d(where[:, 1:, 1:].float(), BLOCK) == 1]
    return float(blocks.quantile(SMOOTHEST)) if len(blocks) else 0.0
