"""Sharpness and grain: measuring a scene's, and giving them to a subject."""

import math

import torch
from torch import Tensor

from ..filters import blur, erode, luma, premultiply, unpremultiply

CRISP = 1.0  # what `_softness` reads on a clean edge
PROBE = 1.5  # the blur, in pixels, whose effect on an edge tells how soft that edge was


def match_finish(rgba: Tensor, scene: Tensor, strength: float) -> Tensor:
    """The subject softened and grained like `scene`, a patch from around its feet. Never sharpened."""
    solid = erode(rgba[3:] > 0.99, 3)
    everywhere = torch.ones_like(scene[:1], dtype=torch.bool)
    if solid.sum() < 64 or min(scene.shape[1:]) < 8:
        return rgba
    own, theirs = luma(rgba), luma(scene)
    gap = _softness(theirs, everywhere) ** 2 - min(_softness(own, solid), 2 * CRISP) ** 2
    # The subject is what the picture is of, so it may stay a little sharper than the ground.
    sigma = min(0.5 * math.sqrt(max(gap, 0)), rgba.shape[1] / 550) * strength**0.5
    rgba = unpremultiply(blur(premultiply(rgba), sigma))
    missing = _grain(theirs, everywhere) ** 2 - _grain(luma(rgba), solid) ** 2
    noise = torch.randn(own.shape, generator=torch.Generator().manual_seed(0))
    rgba[:3] += noise * (min(math.sqrt(max(missing, 0)), 0.05) * strength**0.5)
    return rgba


def _softness(grey: Tensor, where: Tensor) -> float:
    """The blur of the strongest edges, from how much a further blur weakens them (Zhuo and Sim, 2011)."""

    def slope(picture: Tensor) -> Tensor:
        return torch.hypot(*torch.gradient(picture[0]))[where[0]]

    before, after = slope(blur(grey, 0.7)), slope(blur(grey, math.hypot(0.7, PROBE)))
    strongest = before.topk(max(1, len(before) // 50))
    if strongest.values[-1] < 0.004:
        return CRISP  # no edges, so no evidence of softness
    ratio = float((strongest.values / after[strongest.indices].clamp(min=1e-5)).median())
    return PROBE / math.sqrt(max(ratio**2 - 1, 0.05))


def _grain(grey: Tensor, where: Tensor) -> float:
    """The deviation of pixel noise. The difference in both directions cancels shading and most edges."""
    residual = grey[0].diff(dim=0).diff(dim=1)[where[0, 1:, 1:]].abs()
    return float(residual.median()) / (2 * 0.6745) if len(residual) else 0.0
