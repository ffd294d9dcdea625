"""Ranking candidates by likeness to the subject, fit to the scene's colours, and faults."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ...compositing.filters import thumbnail
from .candidate import NO_SUBJECT, SIDE, UNCLEAR, Candidate, Look, palette_of

# Scores are in units of likeness.
SAME_SUBJECT = 0.6  # the likeness of a subject in another style. Another creature has about 0.3 to 0.5
STRANGER = 5  # how many times over likeness counts below that, so that no palette makes up for it
PALETTE_WEIGHT = 0.35
# The palette distance of a subject that was painted for the scene, and of one that was not at all.
FITS, CLASHES = 2, 5.5
FAULT = 1.0  # worse than any palette, and about as bad as another creature
PENALTIES = {NO_SUBJECT: 3 * FAULT, UNCLEAR: 0.1}
UNLIKE, OFF_PALETTE = 0.1, 0.8  # how far behind the best a candidate is before the artist is told


@dataclass(frozen=True)
class Verdict:
    score: float
    likeness: float  # from 0 to 1
    style: float  # from 0 to 1
    reasons: tuple[str, ...]


def likeness(one: Look, other: Look) -> float:
    """How like each patch is to its nearest in the other. Both ways, so a missing or extra part counts."""
    cosines = one.patches @ other.patches.T
    return float(cosines.amax(0).mean() + cosines.amax(1).mean()) / 2


def palette_distance(one: Tensor, other: Tensor) -> float:
    """From each colour to the nearest in the other. Both ways, or grey would suit every scene.

    The logarithm lets a subject keep a few colours of its own.
    """
    distances = torch.cdist(one, other)
    return float(distances.amin(0).log1p().mean() + distances.amin(1).log1p().mean())


def judge(candidates: Sequence[Candidate], subject: Look, scene: Tensor) -> list[Verdict]:
    palette = palette_of(thumbnail(scene[:3], SIDE))
    measures = [
        (likeness(each.look, subject), palette_distance(each.look.palette, palette))
        if each.look
        else (0, 2 * CLASHES)
        for each in candidates
    ]
    # In a new pose every candidate is less like the subject, so the bar is never above the best of them.
    bar, nearest = min(SAME_SUBJECT, max(like for like, _ in measures)), min(far for _, far in measures)
    verdicts = []
    for each, (like, far) in zip(candidates, measures, strict=True):
        penalty = sum(PENALTIES.get(fault, FAULT) for fault in each.faults)
        score = like - STRANGER * max(0, bar - like) - PALETTE_WEIGHT * far - penalty
        behind = {
            "Unlike the subject": like < max(bar, SAME_SUBJECT - UNLIKE) - UNLIKE,
            "Not the scene's colours": far > min(nearest + OFF_PALETTE, CLASHES),
        }
        reasons = (*each.faults, *(reason for reason, holds in behind.items() if holds and each.look))
        style = min(1, max(0, (CLASHES - far) / (CLASHES - FITS)))
        verdicts.append(Verdict(score, max(0, like), style, reasons))
    return verdicts
