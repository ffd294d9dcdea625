"""Repainting a subject in a scene's palette.

The change is one smooth lookup table. Equal colours stay equal and close colours stay close, so it
cannot band or blotch as a per-pixel match does. Lightness and chroma are CIELAB's.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from kornia.color import lab_to_rgb, rgb_to_lab
from torch import Tensor
from torch.nn import functional as F

from ..filters import quantiles, ramp

SIDE = 17  # of the table
SWATCHES = 500  # about as many of the scene's pixels make its palette
TONE_RANGE = 45  # the least lightness from black to white in which a figure's form still reads
OWN_MIDDLE = (
    0.7  # the share of its middle tone that a subject keeps: a black cat stays darker than a white one
)
BEND = (0.55, 1.5)  # limits on the tone curve, past which shadows or highlights merge
SAME_TONE = 14  # swatches within about this lightness give a tone its cast
CAST_LIMIT = 26  # chroma; a stronger cast would leave one hue
SATURATION = (0.45, 0.85)  # what is left of the subject's own chroma, in a grey scene and in a vivid one
PULL = torch.tensor(
    [0.4, 0.85, 0.85]
)  # towards the nearest swatches; least in lightness, which holds the form
TONE_FIRST = torch.tensor(
    [1.8, 1.0, 1.0]
)  # a swatch of the right lightness is nearer than one of the right hue
BLEND, FAR_BLEND = 2.5, 0.12  # a far colour blends more swatches, or it would jump across a gradient


@dataclass(frozen=True)
class Swatches:
    lab: Tensor  # (count, 3)
    weight: Tensor  # (count,), summing to 1

    @staticmethod
    def of(picture: Tensor, weight: Tensor) -> Swatches:
        step = max(1, round((weight.numel() / SWATCHES) ** 0.5))
        picture, weight = picture[:, ::step, ::step], weight[..., ::step, ::step] + 1e-6
        return Swatches(rgb_to_lab(picture.clamp(0, 1)).flatten(1).T, weight.flatten() / weight.sum())

    def lightness(self, *shares: float) -> list[float]:
        return quantiles(self.lab[:, 0], self.weight, *shares)

    def chroma(self) -> float:
        return float((self.weight @ self.lab[:, 1:].square().sum(1)).sqrt())


def repaint(picture: Tensor, subject: Swatches, scene: Swatches) -> Tensor:
    steps = torch.linspace(0, 1, SIDE)
    cube = torch.stack(torch.meshgrid(steps, steps, steps, indexing="ij")[::-1])
    lab = _tint(_tone(rgb_to_lab(cube.reshape(3, -1, 1))[:, :, 0].T, subject, scene), subject, scene)
    pull = ((_nearest(lab, scene) - lab) * PULL).T.reshape(1, *cube.shape)
    # Averaged with its neighbours, or a gradient would jump where it passes from one swatch to another.
    lab = lab + F.avg_pool3d(pull, 3, 1, 1, count_include_pad=False).reshape(3, -1).T
    table = lab_to_rgb(lab.T[:, :, None]).reshape(cube.shape)
    at = picture.permute(1, 2, 0)[None, None] * 2 - 1
    return F.grid_sample(table[None], at, padding_mode="border", align_corners=True)[0, :, 0]


def _tone(lab: Tensor, subject: Swatches, scene: Swatches) -> Tensor:
    """Black and white go about halfway to the scene's, and the middle tone a little of the way."""
    black, middle, white = scene.lightness(0.015, 0.5, 0.99)
    own_black, own_middle = subject.lightness(0.015, 0.5)
    black = max(black - own_black, 0) / 2
    white = max((white + 100) / 2, black + TONE_RANGE)
    wanted = (OWN_MIDDLE * own_middle + (1 - OWN_MIDDLE) * middle - black) / (white - black)
    have, want = torch.tensor([own_middle / 100, wanted]).logit(0.08)
    bend = (want - have).exp().clamp(*BEND)
    tone = lab[:, :1] / 100
    tone = bend * tone / (1 + (bend - 1) * tone)
    tone = torch.lerp(
        tone, ramp(tone, 0, 1), 1 / 3
    )  # gives back the modelling that a narrower range flattens
    return torch.cat([(black + (white - black) * tone).clamp(max=100), lab[:, 1:]], 1)


def _tint(lab: Tensor, subject: Swatches, scene: Swatches) -> Tensor:
    """The scene's saturation, and the cast that it has at each lightness."""
    levels = torch.linspace(0, 100, 101)[:, None]
    closeness = (scene.weight.log() - ((levels - scene.lab[:, 0]) / SAME_TONE) ** 2 / 2).softmax(1)
    cast = (closeness @ scene.lab[:, 1:])[lab[:, 0].round().long()]
    cast = cast / (1 + (cast.norm(dim=1, keepdim=True) / CAST_LIMIT) ** 2).sqrt()
    saturation = min(max((scene.chroma() / max(subject.chroma(), 1)) ** 0.5, SATURATION[0]), SATURATION[1])
    return torch.cat([lab[:, :1], lab[:, 1:] * saturation + cast], 1)


def _nearest(lab: Tensor, scene: Swatches) -> Tensor:
    """For each colour, a blend of the scene's colours nearest to it."""
    distance = torch.cdist(lab * TONE_FIRST, scene.lab * TONE_FIRST)
    nearest = distance.amin(1, keepdim=True)
    # Clamped, since the denormal numbers that a softmax would make are slow.
    return (-(distance - nearest) / (BLEND + FAR_BLEND * nearest)).clamp_(min=-30).softmax(1) @ scene.lab
