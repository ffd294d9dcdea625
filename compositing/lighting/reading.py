"""Asking the network about a picture."""

import math
from dataclasses import dataclass
from functools import cache

import torch
from safetensors.torch import load_file
from torch import Tensor

from ..filters import resize
from ..geometry import Extent
from .network import WEIGHTS, LightNetwork, directions, elevations

RESOLUTIONS = (96, 128, 176)  # a far shadow shows only in the largest, and a near one only in the smallest


@dataclass(frozen=True)
class Reading:
    direction: float
    elevation: float
    agreement: float  # on the direction, from 0 to 1
    window: float  # these two are chances, and the rest is that of an overcast sky
    sun: float


@cache
def _network() -> LightNetwork:
    with torch.inference_mode(False), torch.device("meta"):  # so that it draws no random numbers
        network = LightNetwork()
    weights = {name: each.float() for name, each in load_file(WEIGHTS).items()}
    network.load_state_dict(weights, assign=True)
    return network.eval()


@torch.no_grad()
def read(picture: Tensor) -> Reading:
    """It is asked at several sizes and in a mirror, so a mirrored picture gets the mirrored light."""
    skies, kinds = [], []
    for resolution in RESOLUTIONS:
        small = resize(picture, Extent.of(picture).at_resolution(resolution, 16))
        answer = _network()(torch.stack([small, small.flip(-1)]))
        skies += [answer.sky[0], answer.sky[1].flip(0).roll(1, 0)]
        kinds.append(answer.kind)
    mean = torch.stack(skies).mean(0)
    sky = mean.flatten().softmax(0).view_as(mean)
    across, away = (float(sky.sum(1) @ each) for each in (directions().sin(), directions().cos()))
    direction, elevation = math.degrees(math.atan2(across, away)), math.degrees(sky.sum(0) @ elevations())
    return Reading(
        direction, elevation, math.hypot(across, away), *torch.cat(kinds).softmax(1).mean(0)[1:].tolist()
    )
