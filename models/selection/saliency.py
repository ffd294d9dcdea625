"""Where a picture's objects are, roughly, from DINOv2's patches. Nothing is trained for it."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from ...compositing.filters import ramp, resize
from ...compositing.geometry import Extent
from .networks import DINO_PATCH, Networks

RESOLUTION = 336
TEMPERATURE = 0.1  # of cosine similarity: patches this alike share their attention
UNLIKE = 0.36  # of the likeness within each of two groups: a head and a body share 0.5, and two things 0.3
RIM_SHARE = 8  # a patch is backdrop if it is like one in this many of the rim's patches


@dataclass(frozen=True)
class Patches:
    """The maps that it gives are (1, rows, columns), from 0 to 1."""

    grid: Extent
    likeness: Tensor  # between every two patches
    attention: Tensor  # that the whole picture's token pays to each

    @staticmethod
    def of(networks: Networks, picture: Tensor) -> Patches:
        sides = Extent.of(picture).at_resolution(RESOLUTION, DINO_PATCH)
        grid = Extent(*(min(side, 3 * RESOLUTION) // DINO_PATCH for side in sides))
        features, attention = networks.patches(resize(picture, grid.scaled(DINO_PATCH)))
        features = F.normalize(features, dim=1)
        return Patches(grid, features @ features.T, attention)

    def salient(self) -> Tensor:
        """What DINOv2 attends to, and is unlike the picture's rim."""
        # Attention falls on a few telling patches and stray ones. It is clipped, then spread to their like.
        clipped = self.attention.clamp(max=self.attention.quantile(0.98))
        attended = _stretched(((self.likeness / TEMPERATURE).softmax(1) @ clipped).sqrt())
        rim = torch.ones(self.grid[::-1], dtype=torch.bool)
        rim[1:-1, 1:-1] = False
        backdrop = rim.flatten()
        for _ in range(2):  # the second time without the part of the rim that the subject covers
            nearest = self.likeness[:, backdrop].topk(max(1, int(backdrop.sum()) // RIM_SHARE), 1).values
            score = (_stretched(1 - nearest.mean(1)) * attended).sqrt()
            if (rest := backdrop & (score <= _otsu(score))).any():
                backdrop = rest
        level = _otsu(score)
        return ramp(score, 0.6 * level, max(level + 0.01, min(1, 1.9 * level))).reshape(1, *rim.shape)

    def like(self, part: Tensor) -> Tensor:
        """What is like a mask of any size. The patches of one object are alike, whatever their colours."""
        weights = resize(part.float(), self.grid).flatten()
        score = self.likeness @ weights
        score = (score - score.median()) / (score.max() - score.median()).clamp(min=1e-6)
        return ramp(score, 0.3, 0.6).reshape(1, *self.grid[::-1])

    def halves(self, mask: Tensor) -> list[Tensor]:
        """Two unlike groups of the patches under a mask. Empty if they are all one thing."""
        inside = resize(mask.float(), self.grid).flatten() > 0.5
        within = self.likeness[inside][:, inside]
        if len(within) < 2:
            return []
        # The sign of the patches' first principal component.
        centred = within - within.mean(0) - within.mean(1, keepdim=True) + within.mean()
        first = inside.masked_scatter(inside, torch.linalg.eigh(centred).eigenvectors[:, -1] > 0)
        groups = first, inside & ~first
        (a, across), (_, b) = ([self.likeness[one][:, other].mean() for other in groups] for one in groups)
        unlike = across < UNLIKE * (a * b).sqrt()
        return [group.float().reshape(1, *self.grid[::-1]) for group in groups] if unlike else []

    def attended(self, part: Tensor) -> float:
        """The share of attention that falls on a map."""
        return float(self.attention @ part.flatten())


def _stretched(values: Tensor) -> Tensor:
    low, high = values.quantile(0.2), values.quantile(0.98)
    return ((values - low) / (high - low).clamp(min=1e-6)).clamp(0, 1.1)


def _otsu(values: Tensor) -> float:
    """The threshold that parts the values into the two most distinct groups."""
    ordered, count = values.sort().values, len(values)
    below, sums = torch.arange(1, count), ordered.cumsum(0)[:-1]
    between = below * (count - below) * (sums / below - (ordered.sum() - sums) / (count - below)) ** 2
    return float(ordered[between.argmax()])
