"""Things on a floor, path-traced with and without the thing, so that its true shadow is known."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mitsuba as mi
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from ..tools.rendered import Daylight, Shot, floor, painted, render
from ..tools.rendered_shapes import Parts

SIZE = (384, 288)
CAMERA_HEIGHTS = (0.6, 1.1, 2.0)  # in heights of the thing
# Cast Shadow's `softness`, the sun's radius in degrees, and its share of the light.
SKIES = (
    ("sun", 0.0, 0.27, 0.75),
    ("sun", 0.0, 0.27, 0.75),
    ("haze", 0.5, 10, 0.55),
    ("overcast", 1.0, 10, 0.0),
)


@dataclass(frozen=True)
class Case:
    shape: str
    sky: str
    light: tuple[float, float, float]  # direction, elevation and softness
    horizon: float  # as a fraction of the picture's height
    empty: Tensor  # the scene
    full: Tensor  # the scene with the thing in it
    alpha: Tensor  # of the thing


def cases(shape: Callable[[], Parts], cache: Path) -> list[Case]:
    """Each camera height under each sky, with the thing's turn, the sun and the lens drawn at random."""
    draw = random.Random(shape.__name__)
    found: list[Case] = []
    extents = (
        mi.load_dict({"type": "scene"} | {f"part{n}": p for n, p in enumerate(shape())}).bbox().extents()
    )
    for camera in CAMERA_HEIGHTS:
        for sky, softness, radius, share in SKIES:
            light = Daylight(draw.uniform(-180, 180), draw.uniform(25, 65), radius, share)
            field = draw.uniform(45, 65)
            focal = SIZE[0] / 2 / math.tan(math.radians(field / 2))
            distance = max(extents.y, 0.6 * max(extents)) * focal / SIZE[1] / draw.uniform(0.3, 0.42)
            # The camera tips until the thing's feet are about three quarters of the way down.
            feet = math.atan(draw.uniform(0.15, 0.3) * SIZE[1] / focal)
            pitch = math.atan(camera * extents.y / distance) - feet
            shot = Shot(camera * extents.y, distance, math.degrees(pitch), field, SIZE)
            thing = painted(
                shape(), [0.4, 0.25, 0.2], draw.uniform(0, 360), draw.uniform(-0.12, 0.12) * distance
            )
            path = cache / f"{shape.__name__}-{len(found)}.safetensors"
            if not path.exists():
                ground = floor([0.45, 0.43, 0.4])
                pictures = {
                    "empty": render(ground, shot, light)[:3],
                    "full": render(ground + thing, shot, light)[:3],
                    "alpha": render(thing, shot, Daylight(0, 90, share=0), 9, sky=False)[3:],
                }
                cache.mkdir(parents=True, exist_ok=True)
                save_file({name: each.half().contiguous() for name, each in pictures.items()}, path)
            horizon = 0.5 - focal * math.tan(pitch) / SIZE[1]
            stored = {name: each.to(torch.float32) for name, each in load_file(path).items()}
            found.append(
                Case(shape.__name__, sky, (light.direction, light.elevation, softness), horizon, **stored)
            )
    return found
