"""Scoring a removal for five kinds of fault, with no ground truth.

The constants were chosen on the tuning scenes of `benchmarks/pair_filter.py`. Run it after changing
one, since it gives new `LIMITS`. `side` is the subject's longer side, so that blurs scale with the subject.
"""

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

FAINT_ALPHA = 0.05  # above this a pixel may hold some of the subject
EDGE_SIGMA = 0.7  # pixels; takes out a VAE's noise and leaves edges
# Each of these puts a second measure of a fault on the scale of the first.
LOCAL_WEIGHT, UNLIFTED_WEIGHT, OVERSHOOT_WEIGHT, CONTACT_WEIGHT = 0.4, 0.3, 0.5, 0.25
FEATURELESS = 0.15  # of the subject's strongest edges; keeps its plain parts from scoring on noise
DARK_OFFSET, SPOT_DARK_OFFSET = 0.03, 0.05  # added before a logarithm, so that noise in black stays small
LIFT = (0.04, 0.12)  # a change in log brightness from what may be noise to what is surely a lifted shadow
MIN_SHADOW = 0.002  # the least lift, summed over the floor, of a real shadow; in units of `side` squared
FEET = 0.15  # of the subject's height
USUAL_SPOT_QUANTILE, MIN_SPOT = 0.98, 0.1  # a spot is compared with the ground's darkest, plus a floor
VISIBLE_CHANGE = 6  # CIELAB units
TEXTURE_WEIGHT = 6  # makes a slope of lightness count about as much as a difference in colour
PALETTE_SIZE = 1500  # pixels sampled from the surroundings, to bound the time
DETAIL_SIGMA, MIN_DETAIL = 1.2, 0.0007  # detail is what this blur takes out; flat art has less than the floor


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
    near = dilate(mask > FAINT_ALPHA, round(2 * pixel))
    floor = ground * ~near
    return {
        "subject remains": _subject_left(before, after, dilate(hole, 1).float(), side),
        "shadow remains": max(
            _shadow_left(before, after, floor, near, side),
            _contact_shadow_left(after, hole, near, ground, side),
        ),
        "new object": _new_object(before, after, hole, near, floor, side),
        "smeared": _smear(removed, hole, near, side),
        "scene changed": _scene_change(before, after, (ground == 0) & ~near, side),
    }


def _scene_change(before: Tensor, after: Tensor, elsewhere: Tensor, side: float) -> float:
    difference = blur((after - before) * elsewhere, 2).abs().amax(0, keepdim=True)
    return float(blur(difference, side / 10).max())


def _slopes(picture: Tensor, sigma: float) -> Tensor:
    return torch.cat(torch.gradient(blur(picture, sigma), dim=(1, 2)))


def _mean(values: Tensor, weight: Tensor) -> float:
    return float((values * weight).sum() / (weight.sum() + 1e-6))


def _subject_left(before: Tensor, after: Tensor, region: Tensor, side: float) -> float:
    """The share of the subject's edges that are still there, over all of it or in any one part."""
    old, new = _slopes(before, EDGE_SIGMA), _slopes(after, EDGE_SIGMA)
    shared, own = ((old * other).sum(0, keepdim=True) * region for other in (new, old))
    local_shared, local_own = blur(torch.cat([shared, own]), side / 10)
    worst = (local_shared / (local_own + FEATURELESS * local_own.max() + 1e-9)).max()
    return float(max(shared.sum() / (own.sum() + 1e-9), LOCAL_WEIGHT * worst))


def _shadow_left(before: Tensor, after: Tensor, floor: Tensor, near: Tensor, side: float) -> float:
    """The shadow that is left, relative to what was removed. It is also high if almost none was removed."""
    old, new = ((luma(p) + DARK_OFFSET).log() for p in (before, after))
    outside = (~near).float()
    gain, sigma = blur(spread(new - old, outside), EDGE_SIGMA), side / 50
    lifted = ramp(blur(gain, sigma).abs(), *LIFT) * floor
    too_little = UNLIFTED_WEIGHT * (2 - float((gain.abs() * lifted).sum()) / (MIN_SHADOW * side**2))
    # If part of a shadow is left, the result has edges in the same places as the change does.
    steps, edges = _slopes(gain, sigma), _slopes(new, sigma)
    weight = dilate(lifted, 2) * floor * erode(~near, round(sigma))
    weight = weight / (1 + (edges.square().sum(0) / (steps.square().sum(0) + 1e-6)).sqrt() / 3)
    left = -float((steps * edges * weight).sum() / ((steps.square() * weight).sum() + 1e-9))
    return max(too_little, left, -OVERSHOOT_WEIGHT * left)


def _contact_shadow_left(after: Tensor, hole: Tensor, near: Tensor, ground: Tensor, side: float) -> float:
    """The darkest spot where the subject stood, against the spots that the rest of the ground has."""
    light = (luma(after) + SPOT_DARK_OFFSET).log()
    spots = blur(light, side / 9) - blur(light, side / 45)
    box, (_, y) = Bounds.around(hole), Extent.of(hole).bounds.centres()
    feet = dilate(hole, round(side / 20)) & (y > box.bottom - FEET * box.height)
    usual = spots[(ground > 0.5) & ~near & ~dilate(feet, round(side / 10))]
    darkest_usual = usual.quantile(USUAL_SPOT_QUANTILE) if len(usual) else 0
    return CONTACT_WEIGHT * float(spots[feet].max() / (darkest_usual + MIN_SPOT))


def _new_object(
    before: Tensor, after: Tensor, hole: Tensor, near: Tensor, floor: Tensor, side: float
) -> float:
    """The largest patch whose colour and texture the surroundings lack, in CIELAB units."""
    old, new = (rgb_to_lab(blur(p, 1)) for p in (before, after))
    changed = (hole | ((floor > 0) & ((new - old).norm(dim=0) > VISIBLE_CHANGE)))[0]
    across, down = _slopes(new[:1], 0).abs()[:, None]
    new = torch.cat([new, *(TEXTURE_WEIGHT * blur(edges, 2.5) for edges in (across, down))])
    around = dilate(near, round(side / 2)) & ~near
    palette = new[:, around[0] & ~dilate(changed, 1)].T
    if not len(palette):
        return 0.0
    novelty = torch.zeros_like(floor)
    novelty[0, changed] = torch.cdist(new[:, changed].T, palette[:: 1 + len(palette) // PALETTE_SIZE]).amin(1)
    return float(blur(novelty, side / 14).max())


def _smear(removed: Tensor, hole: Tensor, near: Tensor, side: float) -> float:
    """How much less detail the hole has than the ground beside it, as a log ratio."""
    grey = resize(luma(removed), Extent.of(removed).within(2 * SIDE))
    detail = blur(resize((grey - blur(grey, DETAIL_SIGMA)).abs(), Extent.of(hole)), 1)
    detail = (detail + MIN_DETAIL).log()
    inner, ring = erode(hole, 1), dilate(near, round(side / 10)) & ~near
    return _mean(detail, ring) - _mean(detail, inner) if inner.any() and ring.any() else 0.0
