"""A colour grade that takes a subject's colours towards a scene's.

The grade is one smooth lookup table. Equal colours stay equal and close colours stay close, so it
cannot band or blotch as a per-pixel match does.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from kornia.color import lab_to_rgb, rgb_to_lab
from torch import Tensor
from torch.nn import functional as F

from ..filters import ramp

SIDE = 17  # of the table


@dataclass(frozen=True)
class Swatches:
    lab: Tensor  # (count, 3)
    weight: Tensor  # (count,), summing to 1

    @staticmethod
    def of(picture: Tensor, weight: Tensor) -> Swatches:
        return Swatches(rgb_to_lab(picture.clamp(0, 1)).flatten(1).T, weight.flatten() / weight.sum())

    def lightness(self, *shares: float) -> list[float]:
        """Weighted quantiles of L."""
        ordered, order = self.lab[:, 0].sort()
        at = torch.searchsorted(self.weight[order].cumsum(0), torch.tensor(shares))
        return ordered[at.clamp(max=len(order) - 1)].tolist()

    def chroma(self) -> float:
        return float((self.weight @ self.lab[:, 1:].square().sum(1)).sqrt())


def grade(picture: Tensor, subject: Swatches, scene: Swatches, strength: float) -> Tensor:
    steps = torch.linspace(0, 1, SIDE)
    cube = torch.stack(torch.meshgrid(steps, steps, steps, indexing="ij")[::-1])
    lab = rgb_to_lab(cube.reshape(3, -1, 1))[:, :, 0].T
    # Light first: low strengths relight the subject, and only high ones repaint it.
    lit = _tint(_tone(lab, subject, scene), subject, scene)
    lab = torch.lerp(lab, lit, strength**0.7)
    pull = (_to_palette(lab, scene) - lab).T.reshape(1, *cube.shape)
    # Averaged with its neighbours, or a gradient would jump where it passes from one swatch to another.
    pull = F.avg_pool3d(pull, 3, 1, 1, count_include_pad=False)
    lab = lab + pull.reshape(3, -1).T * (0.85 * strength**2.5)
    table = lab_to_rgb(lab.T[:, :, None]).reshape(cube.shape)
    at = picture.permute(1, 2, 0)[None, None] * 2 - 1
    return F.grid_sample(table[None], at, padding_mode="border", align_corners=True)[0, :, 0]


def _tone(lab: Tensor, subject: Swatches, scene: Swatches) -> Tensor:
    """The scene's black and white points, which carry its haze, and part of its exposure."""
    black, middle, white = scene.lightness(0.015, 0.5, 0.99)
    own_black, own_middle = subject.lightness(0.02, 0.5)
    black = max(0.65 * black - 0.7 * own_black, 0)
    white = max(white + 0.42 * (100 - white), black + 45)
    # A black cat stays darker than a white one: the middle tone moves only part of the way.
    have = min(max(own_middle / 100, 0.08), 0.92)
    want = min(max((0.7 * own_middle + 0.3 * middle - black) / (white - black), 0.08), 0.92)
    bend = min(max((want / (1 - want)) / (have / (1 - have)), 0.55), 1.5)
    tone = lab[:, :1] / 100
    tone = bend * tone / (1 + (bend - 1) * tone)
    tone = torch.lerp(tone, ramp(tone, 0, 1), 0.3)  # gives back the modelling that a narrower range flattens
    return torch.cat([(black + (white - black) * tone).clamp(max=100), lab[:, 1:]], 1)


def _tint(lab: Tensor, subject: Swatches, scene: Swatches) -> Tensor:
    """The scene's saturation, and the cast that it has at each lightness."""
    levels = torch.linspace(0, 100, 101)[:, None]
    closeness = (scene.weight.clamp(min=1e-12).log() - ((levels - scene.lab[:, 0]) / 14) ** 2 / 2).softmax(1)
    cast = (closeness @ scene.lab[:, 1:])[lab[:, 0].round().long()]
    # Past a point a cast is the colour of a wall and not of the light.
    cast = cast / (1 + (cast.norm(dim=1, keepdim=True) / 26) ** 2).sqrt()
    saturation = min(max((scene.chroma() / max(subject.chroma(), 1)) ** 0.5, 0.45), 0.85)
    return torch.cat([lab[:, :1], lab[:, 1:] * saturation + 0.8 * cast], 1)


def _to_palette(lab: Tensor, scene: Swatches) -> Tensor:
    """Each colour moved to a blend of the scene's colours nearest to it, at much the same lightness."""
    stretch = torch.tensor([1.8, 1.0, 1.0])
    distance = torch.cdist(lab * stretch, scene.lab[::5] * stretch)
    nearest = distance.amin(1, keepdim=True)
    # A far colour blends more swatches, or it would jump between them across a gradient.
    pull = (-(distance - nearest) / (2.5 + 0.12 * nearest)).clamp_(min=-30).softmax(1)
    return torch.lerp(lab, pull @ scene.lab[::5], torch.tensor([0.5, 1.0, 1.0]))
