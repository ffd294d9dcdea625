"""A small network that reads the light from a picture. `tools.light.train` makes its weights."""

import math
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

WEIGHTS = Path(__file__).with_name("weights.safetensors")
DIRECTIONS, ELEVATIONS = 16, 4  # the sky's cells that it chooses between
LOWEST, HIGHEST = 15, 75  # degrees: the elevations of the first and last of them
BLACK = 0.04  # added before a logarithm, since the darkest pixels hold only noise


class Answer(NamedTuple):
    sky: Tensor  # (B, DIRECTIONS, ELEVATIONS): logits of where the light is
    kind: Tensor  # (B, 3): logits of overcast, a window and the sun
    maps: Tensor  # logits of shadow, lit surface and ground, which only guide its training


def directions() -> Tensor:
    return torch.arange(DIRECTIONS) * (math.tau / DIRECTIONS)


def elevations() -> Tensor:
    return torch.linspace(LOWEST, HIGHEST, ELEVATIONS).deg2rad()


def _layer(before: int, after: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU())


class LightNetwork(nn.Module):
    """Each part of the picture votes, with a weight of its own choosing, so one plain shadow can decide."""

    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(_layer(3, 16, 2), _layer(16, 32, 2), _layer(32, 32), _layer(32, 62, 2))
        self.middle = nn.ModuleList(_layer(64, 64) for _ in range(3))
        self.maps = nn.Conv2d(64, 3, 1)
        self.shrink = _layer(64, 96, 2)
        self.coarse = nn.ModuleList(_layer(96, 96) for _ in range(2))
        self.votes = nn.Conv2d(96, DIRECTIONS * ELEVATIONS + 1, 1)
        self.kind = nn.Sequential(nn.Linear(96, 64), nn.ReLU(), nn.Linear(64, 3))

    def forward(self, pictures: Tensor) -> Answer:
        """For (B, 3, H, W) pictures of about 128 px."""
        tone = (pictures + BLACK).log()
        x = self.fine(tone - tone.mean((1, 2, 3), keepdim=True))
        # Shadows converge with the perspective, so it matters where each is.
        place = torch.stack(torch.meshgrid(*(torch.linspace(-1, 1, n) for n in x.shape[2:]), indexing="ij"))
        x = torch.cat([x, place.to(x).expand(len(x), -1, -1, -1)], 1).contiguous(
            memory_format=torch.channels_last
        )
        for layer in self.middle:
            x = x + layer(x)
        maps, x = self.maps(x), self.shrink(x)
        for layer in self.coarse:
            x = x + layer(x)
        votes, weights = self.votes(x).float().flatten(2).split(DIRECTIONS * ELEVATIONS, 1)
        sky = (votes * weights.softmax(2)).sum(2).unflatten(1, (DIRECTIONS, ELEVATIONS))
        return Answer(sky, self.kind(x.mean((2, 3))).float(), maps.float())
