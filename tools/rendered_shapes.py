"""Things for Mitsuba to render, built from boxes, balls and rods. Metres; y is up and each faces along x."""

from collections.abc import Callable
from itertools import product
from typing import Any

import mitsuba as mi

mi.set_variant("scalar_rgb")

Point = tuple[float, float, float]
Parts = list[dict[str, Any]]
SIDES = (-1, 1)


def box(centre: Point, half: Point) -> Parts:
    return [{"type": "cube", "to_world": mi.ScalarTransform4f().translate(centre).scale(half)}]


def ball(centre: Point, radius: float) -> Parts:
    return [{"type": "sphere", "center": centre, "radius": radius}]


def limb(start: Point, end: Point, radius: float) -> Parts:
    rod = {"type": "cylinder", "p0": start, "p1": end, "radius": radius}
    return [rod, *ball(start, radius), *ball(end, radius)]


def wheel(x: float, z: float, radius: float) -> Parts:
    ends = [(x, radius, z + side * 0.12) for side in SIDES]
    caps = [
        {"type": "disk", "to_world": mi.ScalarTransform4f().translate(end).scale([radius, radius, side])}
        for side, end in zip(SIDES, ends, strict=True)
    ]
    return [{"type": "cylinder", "p0": ends[0], "p1": ends[1], "radius": radius}, *caps]


def person() -> Parts:
    parts = ball((0, 1.63, 0), 0.12)
    for side in SIDES:
        step, z = 0.14 * side, 0.13 * side
        parts += limb((0, 0.95, 0.05 * side), (0, 1.36, 0.07 * side), 0.13)
        parts += limb((0, 0.9, 0.1 * side), (step, 0.12, z), 0.07)
        parts += limb((step - 0.03, 0.05, z), (step + 0.14, 0.05, z), 0.05)
        parts += limb((0, 1.4, 0.22 * side), (-step, 0.82, 0.32 * side), 0.045)
    return parts


def robot() -> Parts:
    parts = box((0, 0.85, 0), (0.16, 0.27, 0.24)) + ball((0, 1.32, 0), 0.22)
    for side in SIDES:
        parts += limb((0, 0.6, 0.14 * side), (0, 0.12, 0.2 * side), 0.07)
        parts += box((0.05, 0.04, 0.2 * side), (0.16, 0.04, 0.09))
        parts += limb((0, 1.05, 0.28 * side), (0.15, 0.95 + 0.35 * side, 0.52 * side), 0.055)
    return parts


def dog() -> Parts:
    parts = limb((-0.25, 0.45, 0), (0.22, 0.46, 0), 0.14) + limb((0.26, 0.52, 0), (0.37, 0.7, 0), 0.09)
    parts += limb((0.4, 0.7, 0), (0.53, 0.67, 0), 0.045) + limb((-0.36, 0.52, 0), (-0.55, 0.66, 0), 0.025)
    for end, side in product(SIDES, SIDES):
        parts += limb((0.25 * end, 0.42, 0.08 * side), (0.27 * end + 0.04 * side, 0.035, 0.1 * side), 0.035)
    return parts


def horse() -> Parts:
    parts = limb((-0.5, 1.2, 0), (0.45, 1.2, 0), 0.33) + limb((0.6, 1.35, 0), (0.95, 1.9, 0), 0.16)
    parts += limb((1.0, 1.92, 0), (1.3, 1.65, 0), 0.1) + limb((-0.85, 1.3, 0), (-1.0, 0.7, 0), 0.06)
    for end, side in product(SIDES, SIDES):
        parts += limb(
            (0.55 * end, 1.0, 0.18 * side), (0.58 * end + 0.12 * side * end, 0.06, 0.2 * side), 0.06
        )
    return parts


def car() -> Parts:
    parts = box((0, 0.6, 0), (2.1, 0.35, 0.86)) + box((-0.3, 1.2, 0), (1.15, 0.26, 0.76))
    for end, side in product(SIDES, SIDES):
        parts += wheel(1.35 * end, 0.77 * side, 0.34)
    return parts


def pickup() -> Parts:
    parts = box((-0.1, 0.8, 0), (2.5, 0.38, 0.94)) + box((0.5, 1.52, 0), (0.8, 0.35, 0.88))
    for end, side in product(SIDES, SIDES):
        parts += wheel(1.6 * end, 0.85 * side, 0.43)
    return parts


def crate() -> Parts:
    return box((0, 0.3, 0), (0.45, 0.3, 0.3))


def cabinet() -> Parts:
    parts = box((0, 0.58, 0), (0.25, 0.48, 0.42))
    for end, side in product(SIDES, SIDES):
        parts += box((0.21 * end, 0.05, 0.38 * side), (0.03, 0.05, 0.03))
    return parts


# Two-legged, four-legged, wheeled and boxy. No constant of Cast Shadow was chosen on the held-out ones.
TUNING: tuple[Callable[[], Parts], ...] = (person, dog, car, crate)
HELD_OUT: tuple[Callable[[], Parts], ...] = (robot, horse, pickup, cabinet)
