"""The sample scene: a lake shore at sunset, in the manner of a travel poster."""

import random

import torch
from PIL import Image, ImageColor, ImageDraw
from torch import Tensor

from ..compositing.filters import blur, ramp, resize, sample
from ..compositing.geometry import Extent
from ..compositing.images import from_pil

SIZE = Extent(2688, 1792)  # drawn at twice the final size
HORIZON, SUN = 0.56, (0.76, 0.33)


def _colour(code: str) -> Tensor:
    return torch.tensor(ImageColor.getrgb(code))[:, None, None] / 255


def _gradient(position: Tensor, stops: dict[float, str]) -> Tensor:
    places, colours = list(stops), [_colour(code) for code in stops.values()]
    result = colours[0]
    for start, end, colour in zip(places, places[1:], colours[1:], strict=False):
        result = torch.lerp(result, colour, ((position - start) / (end - start)).clamp(0, 1))
    return result


def _noise(columns: int, rows: int, octaves: int, mode: str = "bicubic") -> Tensor:
    extent = Extent(SIZE.width, SIZE.height if rows else 1)
    layers = (
        resize(torch.randn(1, max(1, rows << n), columns << n), extent, mode) / 2**n for n in range(octaves)
    )
    return sum(layers, torch.zeros(1))[0]


def _pines(trees: list[tuple[float, float, float]]) -> Tensor:
    """A mask of trees, each given as x, the y of its foot, and height."""
    mask = Image.new("L", SIZE)
    draw = ImageDraw.Draw(mask)
    for across, down, tall in trees:
        x, foot, height = across * SIZE.width, down * SIZE.height, tall * SIZE.height
        draw.polygon([(x - height / 55, foot), (x + height / 55, foot), (x, foot - height)], 255)
        for tier in range(22):
            top = foot - height * (1 - tier * 0.035)
            for side in (-1, 1):
                reach = side * height * (0.018 + 0.0082 * tier) * random.uniform(0.7, 1.15)
                droop = height * random.uniform(0.07, 0.1)
                draw.polygon(
                    [
                        (x, top),
                        (x + 0.4 * reach, top + 0.6 * droop),
                        (x + reach, top + droop),
                        (x, top + droop),
                    ],
                    255,
                )
    return from_pil(mask)[:1]


def _distance(x: Tensor, y: Tensor) -> Tensor:
    """Sky and mountains."""
    sky = {0: "#3b3f7d", 0.16: "#8b5a96", 0.3: "#ec8a80", 0.42: "#ffc08a", HORIZON: "#ffe2ad"}
    from_sun = torch.hypot((x - SUN[0]) * 1.5, y - SUN[1])
    picture = torch.lerp(_gradient(y, sky), _colour("#ffe9b8"), 0.85 * torch.exp(-from_sun / 0.2))
    clouds = ramp(_noise(5, 30, 4) - 14 * (y - 0.17).abs() + 0.3, 0.3, 0.5)
    picture = torch.lerp(
        picture, _gradient(from_sun, {0.1: "#ffe6bd", 0.5: "#f7a394", 1.1: "#b8749b"}), 0.7 * clouds
    )
    picture = torch.lerp(picture, _colour("#fff8e0"), ramp(from_sun, 0.054, 0.052))
    ranges = (
        (0.4, 0.045, "#c47c95", "#f3b195"),
        (0.46, 0.034, "#8f6292", "#dc9790"),
        (0.52, 0.018, "#5f4e83", "#a5738e"),
    )
    for level, rise, peak, foot in ranges:
        ridge = level + rise * _noise(9, 0, 6, "bilinear") - 2.6 * rise * (0.72 - x).abs()
        rock = torch.lerp(
            _gradient(y - ridge, {0: peak, 0.16: foot}), _colour("#ffd39c"), 0.7 * torch.exp(-from_sun / 0.16)
        )
        picture = torch.lerp(picture, rock, ramp(y - ridge, 0, 0.001))
    spots = [random.random() for _ in range(520)]
    forest = [(at, HORIZON + 0.008, random.uniform(0.02, 0.05) * (0.5 + 2 * abs(at - 0.7))) for at in spots]
    return torch.lerp(picture, _colour("#463f6d"), _pines(forest))


def draw_scene() -> Tensor:
    random.seed(3)
    torch.manual_seed(11)
    columns, rows = SIZE.bounds.centres()
    x, y = columns / SIZE.width, rows / SIZE.height
    picture = _distance(x, y)

    ripples = _noise(22, 330, 2)
    lake = blur(
        sample(picture, columns + ripples * 9, 2 * HORIZON * SIZE.height - rows, outside="border"), 3, 5
    )
    lake = torch.lerp(lake, _colour("#7f78b0"), 0.22)
    glitter = ramp(ripples + 1.2 - 30 * (x - SUN[0]).abs(), 0.5, 0.9)
    picture = torch.where(y > HORIZON, torch.lerp(lake, _colour("#fff0c8"), 0.8 * glitter), picture)

    inland = y - (0.69 + 0.012 * _noise(7, 0, 3) + 0.06 * ramp(x, 0.2, 1))
    picture = torch.lerp(picture, _colour("#ffe7c9"), 0.7 * ramp(inland, -0.007, -0.005))
    sand = _gradient(inland, {0: "#b9808a", 0.03: "#efb68f", 0.17: "#dfa084", 0.34: "#b87c7e"})
    sand = (
        sand
        * (1 + 0.025 * ramp(_noise(9, 90, 3), -0.2, 0.2))
        * (0.9 + 0.14 * torch.exp(-((x - 0.65) ** 2) * 5))
    )
    picture = torch.lerp(picture, sand, ramp(inland, 0, 0.001))

    stones = [
        (0.86, 0.85, 0.05),
        (0.915, 0.87, 0.028),
        (0.81, 0.875, 0.016),
        (0.25, 0.78, 0.018),
        (0.12, 0.93, 0.03),
    ]
    for across, down, radius in stones:
        u, v = (x - across) / radius, (y - down) / radius
        shadow = ramp(torch.hypot((u + 0.75 + v) / 1.4, (v - 0.12) / 0.3), 1.1, 0.8)
        picture = picture * torch.lerp(torch.ones(3, 1, 1), _colour("#a596bd"), shadow)
        stone = ramp(torch.hypot(u, v / torch.where(v < 0, 0.95, 0.2)) + 0.05 * _noise(60, 40, 1), 1, 0.97)
        picture = torch.lerp(
            picture, _gradient(0.6 * u - v, {0.1: "#4c3f68", 0.75: "#75587e", 0.9: "#e9a78c"}), stone
        )
    for trees, shade in (
        ([(0.17, 0.74, 0.42), (0.985, 0.8, 0.4)], "#3a3660"),
        ([(0.03, 0.8, 0.74), (0.105, 0.77, 0.56)], "#272848"),
    ):
        mask = _pines(trees)
        foot = trees[0][1] * SIZE.height
        fallen = blur(sample(mask, columns + 3 * (rows - foot), foot - 4 * (rows - foot)), 5) * (rows > foot)
        picture = torch.lerp(
            picture * torch.lerp(torch.ones(3, 1, 1), _colour("#b0a2c4"), fallen), _colour(shade), mask
        )
    picture = resize(picture, SIZE.scaled(0.5))
    return picture + 0.008 * torch.randn(picture.shape[1:])
