"""Path-traced pictures whose light is known, by Mitsuba 3. Angles are as Cast Shadow takes them."""

import math
import random
from dataclasses import dataclass
from typing import Any

import mitsuba as mi
import numpy as np
import torch
from torch import Tensor

from .rendered_shapes import Parts, ball, box

GAMMA = 2.2
SKY = (0.26, 0.3, 0.38)  # a clear sky's radiance, where a white floor in full sun has about 1.3
SUN_DISTANCE = 2000


@dataclass(frozen=True)
class Daylight:
    direction: float
    elevation: float
    radius: float = 0.27  # of the sun, in degrees; haze widens it
    share: float = 0.75  # of the light on the floor that is the sun's


@dataclass(frozen=True)
class Shot:
    """The camera is at (0, height, distance), and looks along -z."""

    height: float
    distance: float
    pitch: float  # degrees down
    field: float  # degrees across
    size: tuple[int, int]


def painted(parts: Parts, colour: Any, turn: float = 0, x: float = 0, z: float = 0) -> Parts:
    place = mi.ScalarTransform4f().translate([x, 0, z]).rotate([0, 1, 0], turn)
    paint = {"type": "diffuse", "reflectance": {"type": "rgb", "value": colour}}
    return [
        part | {"to_world": place @ part.get("to_world", mi.ScalarTransform4f()), "bsdf": paint}
        for part in parts
    ]


def floor(colour: Any) -> Parts:
    flat = mi.ScalarTransform4f().rotate([1, 0, 0], -90).scale(300)
    return painted([{"type": "rectangle", "to_world": flat}], colour)


def render(parts: Parts, shot: Shot, light: Daylight, samples: int = 16, *, sky: bool = True) -> Tensor:
    """Gamma-encoded RGBA. Without `sky`, alpha is 1 only on the parts. The noise is the same each time."""
    turn, rise, pitch = (math.radians(angle) for angle in (light.direction, light.elevation, shot.pitch))
    sun = np.array([math.sin(turn) * math.cos(rise), math.sin(rise), -math.cos(turn) * math.cos(rise)])
    size = math.sin(math.radians(light.radius))
    eye = np.array([0, shot.height, shot.distance])
    ahead = eye + np.array([0, -math.sin(pitch), -math.cos(pitch)])
    tint = np.array(SKY) / SKY[1] if light.share else np.ones(3)
    scene = {
        "type": "scene",
        "integrator": {"type": "path", "max_depth": 3, "hide_emitters": not sky},
        "sensor": {
            "type": "perspective",
            "fov": shot.field,
            "to_world": mi.ScalarTransform4f().look_at(eye.tolist(), ahead.tolist(), [0, 1, 0]),
            "sampler": {"type": "multijitter", "sample_count": samples},
            "film": {
                "type": "hdrfilm",
                "width": shot.size[0],
                "height": shot.size[1],
                "pixel_format": "rgba",
                "rfilter": {"type": "box"},
            },
        },
        "sky": {
            "type": "constant",
            "radiance": {"type": "rgb", "value": (1.2 * (1 - light.share) * tint).tolist()},
        },
    }
    if light.share:
        radiance = {"type": "rgb", "value": 1.2 * light.share / (size**2 * math.sin(rise))}
        (disc,) = ball(tuple((sun * SUN_DISTANCE).tolist()), size * SUN_DISTANCE)
        scene["sun"] = disc | {"emitter": {"type": "area", "radiance": radiance}}
    scene |= {f"part{index}": part for index, part in enumerate(parts)}
    pixels = torch.from_numpy(np.array(mi.render(mi.load_dict(scene)))).permute(2, 0, 1)
    return torch.cat([pixels[:3].clamp(0, 1) ** (1 / GAMMA), pixels[3:]])


def render_scene(
    seed: int, direction: float, elevation: float, *, sunny: bool = True, side: int = 320, samples: int = 16
) -> Tensor:
    """Random balls and blocks on a floor."""
    draw = random.Random(seed)

    def colour(low: float, high: float) -> list[float]:
        grey = draw.uniform(low, high)
        return [grey + draw.uniform(0, 0.2) for _ in range(3)]

    parts = floor(colour(0.25, 0.5))
    for index in range(draw.randint(3, 7)):
        z, wide, tall, deep = draw.uniform(5, 13), *(draw.uniform(0.15, 0.7) for _ in range(3))
        shape = (
            ball((0, wide, 0), wide) if index % 3 == 0 else box((0, 2.2 * tall, 0), (wide, 2.2 * tall, deep))
        )
        parts += painted(shape, colour(0.1, 0.6), draw.uniform(0, 90), draw.uniform(-0.55, 0.55) * z, -z)
    shot = Shot(draw.uniform(1.5, 2.6), 0, draw.uniform(0, 14), 62, (side, side))
    return render(parts, shot, Daylight(direction, elevation, share=0.75 * sunny), samples)[:3]
