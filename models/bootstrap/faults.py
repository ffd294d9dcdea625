"""Scoring a removal with no ground truth: what a careful eye would check."""

from dataclasses import dataclass

import torch
from kornia.color import rgb_to_lab
from torch import Tensor

from ...compositing.filters import blur, dilate, erode, luma, ramp, resize, spread
from ...compositing.geometry import Bounds, Extent
from .pairs import Original

SIDE = 224  # of the copy that is scored

# The most that a good removal scores. `benchmarks/pair_filter.py` chooses them.
LIMITS = {
    "subject remains": 0.11,
    "shadow remains": 0.36,
    "new object": 8.4,
    "smeared": 0.6,
    "scene changed": 0.05,
}


@dataclass(frozen=True)
class Verdict:
    scores: dict[str, float]  # by fault, as a share of its limit

    @property
    def faults(self) -> list[str]:
        """The worst first."""
        return sorted((name for name in self.scores if self.scores[name] > 1), key=lambda n: -self.scores[n])


def judge(original: Original, removed: Tensor, strictness: float = 1.0) -> Verdict:
    return Verdict({name: strictness * x / LIMITS[name] for name, x in measure(original, removed).items()})


def measure(original: Original, removed: Tensor) -> dict[str, float]:
    whole = Extent.of(removed)
    extent = whole.scaled(SIDE / max(whole))
    before, after, mask, ground = (
        resize(p, extent) for p in (original.picture, removed, original.mask, original.ground)
    )
    side = max(original.subject_bounds.extent) * SIDE / max(whole)
    pixel = max(1.0, SIDE / max(whole))  # nothing finer than the picture's own pixels is detail
    hole = mask >= 0.5 * mask.max()
    near = dilate(mask > 0.05, round(2 * pixel))
    floor = ground * ~near
    return {
        "subject remains": _subject(before, after, dilate(hole, 1).float(), side),
        "shadow remains": max(
            _shadow(before, after, floor, near, side), _contact(after, hole, near, ground, side)
        ),
        "new object": _object(before, after, hole, near, floor, side),
        "smeared": _smear(removed, hole, near, side),
        "scene changed": _change(before, after, (ground == 0) & ~near, side),
    }


def _change(before: Tensor, after: Tensor, elsewhere: Tensor, side: float) -> float:
    difference = blur((after - before) * elsewhere, 2).abs().amax(0, keepdim=True)
    return float(blur(difference, side / 10).max())


def _slopes(picture: Tensor, sigma: float) -> Tensor:
    return torch.cat(torch.gradient(blur(picture, sigma), dim=(1, 2)))


def _mean(values: Tensor, weight: Tensor) -> float:
    return float((values * weight).sum() / (weight.sum() + 1e-6))


def _subject(before: Tensor, after: Tensor, region: Tensor, side: float) -> float:
    """The share of the subject's edges that are still there, over all of it or in any one part."""
    old, new = _slopes(before, 0.7), _slopes(after, 0.7)
    shared, own = ((old * other).sum(0, keepdim=True) * region for other in (new, old))
    local_shared, local_own = blur(torch.cat([shared, own]), side / 10)
    worst = (local_shared / (local_own + 0.15 * local_own.max() + 1e-9)).max()
    return float(max(shared.sum() / (own.sum() + 1e-9), 0.4 * worst))


def _shadow(before: Tensor, after: Tensor, floor: Tensor, near: Tensor, side: float) -> float:
    """How much shadow is left for each part that went, or how little went at all."""
    old, new = ((luma(p) + 0.03).log() for p in (before, after))
    outside = (~near).float()
    gain, sigma = blur(spread(new - old, outside), 0.7), side / 50
    lifted = ramp(blur(gain, sigma).abs(), 0.04, 0.12) * floor
    too_little = 0.3 * (2 - float((gain.abs() * lifted).sum()) / (0.002 * side**2))
    # A shadow that is partly there still shows as edges where the gain has its own.
    steps, edges = _slopes(gain, sigma), _slopes(new, sigma)
    weight = dilate(lifted, 2) * floor * erode(~near, round(sigma))
    weight = weight / (1 + (edges.square().sum(0) / (steps.square().sum(0) + 1e-6)).sqrt() / 3)
    left = -float((steps * edges * weight).sum() / ((steps.square() * weight).sum() + 1e-9))
    return max(too_little, left, -0.5 * left)


def _contact(after: Tensor, hole: Tensor, near: Tensor, ground: Tensor, side: float) -> float:
    """The darkest spot where the subject stood, against the spots that the rest of the ground has."""
    light = (luma(after) + 0.05).log()
    spots = blur(light, side / 9) - blur(light, side / 45)
    figure, (_, y) = Bounds.around(hole), Extent.of(hole).bounds.centres()
    feet = dilate(hole, round(side / 20)) & (y > figure.bottom - 0.15 * figure.height)
    usual = spots[(ground > 0.5) & ~near & ~dilate(feet, round(side / 10))]
    return 0.25 * float(spots[feet].max() / ((usual.quantile(0.98) if len(usual) else 0) + 0.1))


def _object(before: Tensor, after: Tensor, hole: Tensor, near: Tensor, floor: Tensor, side: float) -> float:
    """The largest patch whose colour and texture the surroundings lack, in CIELAB units."""
    old, new = (rgb_to_lab(blur(p, 1)) for p in (before, after))
    changed = (hole | ((floor > 0) & ((new - old).norm(dim=0) > 6)))[0]
    across, down = _slopes(new[:1], 0).abs()[:, None]
    new = torch.cat([new, *(6 * blur(edges, 2.5) for edges in (across, down))])
    around = dilate(near, round(side / 2)) & ~near
    palette = new[:, around[0] & ~dilate(changed, 1)].T
    if not len(palette):
        return 0.0
    novelty = torch.zeros_like(floor)
    novelty[0, changed] = torch.cdist(new[:, changed].T, palette[:: 1 + len(palette) // 1500]).amin(1)
    return float(blur(novelty, side / 14).max())


def _smear(removed: Tensor, hole: Tensor, near: Tensor, side: float) -> float:
    """How much less detail the hole has than the ground beside it, as a log ratio."""
    grey = resize(luma(removed), Extent.of(removed).within(2 * SIDE))
    detail = blur(resize((grey - blur(grey, 1.2)).abs(), Extent.of(hole)), 1)
    detail = (detail + 0.0007).log()
    inner, ring = erode(hole, 1), dilate(near, round(side / 10)) & ~near
    return _mean(detail, ring) - _mean(detail, inner) if inner.any() and ring.any() else 0.0
