"""Pictures of those worlds. Rays are cast once by Mitsuba, and each light gets new paint and a new camera."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from random import Random
from typing import Any

import mitsuba as mi
import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

from ...compositing.filters import blur, resize
from ...compositing.geometry import Extent
from .worlds import GROUND, PANE, World, outdoors, room

mi.set_variant("llvm_ad_rgb")

TRACED, SIDE, MAPS, TILE = 160, 128, 16, 128
PATTERNS, LIGHTS = 96, 5


@dataclass(frozen=True)
class Photo:
    pixels: Tensor  # 8-bit RGB
    maps: Tensor  # what is in shadow, what faces the light, and what is ground
    light: tuple[float, float, float]  # direction and elevation in radians, and the kind


def _scene(triangles: np.ndarray) -> Any:
    mesh = mi.Mesh("world", 3 * len(triangles), len(triangles))
    values = mi.traverse(mesh)
    values["vertex_positions"] = mi.Float(triangles.ravel())
    values["faces"] = mi.UInt32(np.arange(3 * len(triangles), dtype=np.uint32))
    values.update()
    return mi.load_dict({"type": "scene", "world": mesh})


def _length(vectors: Tensor) -> Tensor:
    return vectors.square().sum(0).sqrt_()  # `norm` is twenty times slower along this axis


def _unit(vectors: Tensor) -> Tensor:
    return vectors / _length(vectors).clamp_(min=1e-12)


def _rays(starts: Tensor, ways: Tensor, reach: Tensor | float) -> Any:
    start, way = (each.contiguous().numpy() for each in torch.broadcast_tensors(starts, ways))
    ray: Any = mi.Ray3f(mi.Point3f(*map(mi.Float, start)), mi.Vector3f(*map(mi.Float, way)))
    ray.maxt = mi.Float((torch.ones(start.shape[1]) * reach).numpy())
    return ray


@cache
def _patterns() -> Tensor:
    """Tiles from 0 to 1: noise, blotches, stripes, and grids as of windows or paving."""
    noise, tiles = np.random.default_rng(0), []
    for index in range(PATTERNS):
        wave = np.hypot(*np.meshgrid(*[np.fft.fftfreq(TILE)] * 2)) + 0.01
        tile = np.fft.ifft2(np.fft.fft2(noise.normal(size=wave.shape)) / wave ** noise.uniform(0.6, 2)).real
        tile = (tile - tile.mean()) / tile.std()
        across, down = (
            (np.arange(TILE) * noise.choice((2, 4, 8)) / TILE) % 1 < noise.uniform(0.3, 0.92) for _ in "xy"
        )
        kinds = (
            tile / 5 + 0.5,
            tile / 5 + 0.5,
            tile > noise.uniform(0, 1.5),
            across + 0 * tile,
            np.outer(across, down),
        )
        tiles.append(ndimage.gaussian_filter(kinds[index % 5].astype(float), 0.6, mode="wrap"))
    return torch.tensor(np.array(tiles), dtype=torch.float32).clamp(0, 1)


def _albedo(paints: Tensor, faces: Tensor, points: Tensor, normals: Tensor, draw: Random) -> Tensor:
    count = int(paints.max()) + 1
    level, turn = normals[1].abs() > 0.7, draw.uniform(0, math.pi)
    u = points[0] * math.cos(turn) + points[2] * math.sin(turn)
    v = torch.where(level, points[2] * math.cos(turn) - points[0] * math.sin(turn), points[1])
    tone = -torch.rand(count) * 4 + torch.randn(3, count) * torch.rand(count) ** 2 * 0.8
    tone[:, GROUND] = -draw.uniform(0.4, 2.2) + torch.randn(3) * draw.uniform(0.02, 0.25)
    tone += torch.tensor([[0.5], [0.2], [-0.7]]) * (torch.rand(count) * 1.3 - 0.3)  # most things are earthy
    tone = tone.index_select(1, paints)
    # Or any two sides that differ would be taken for a lit one and a shaded one.
    tone += torch.randn(int(faces.max()) + 1)[faces] * (paints > PANE) * draw.uniform(0, 0.5)
    for size, depth in ((6, 1.4), (30, 3), (100, 2.5)):  # pattern cells to the metre, and the contrast
        density = (size * torch.exp(torch.randn(count) * 0.7))[paints]
        at = torch.randint(PATTERNS, (count,))[paints] * TILE**2
        at += ((u * density).long() & TILE - 1) * TILE + ((v * density).long() & TILE - 1)
        swing = (torch.randn(count) + 0.25 * torch.randn(3, count)) * torch.rand(count) * depth
        swing[:, GROUND] /= 2
        # A pattern that is finer than the pixels fades, as it does in a photo.
        seen = (90 / density / points[2].abs().clamp(min=1)).clamp_(max=1) ** 0.5
        tone += swing.index_select(1, paints) * ((_patterns().take(at) - 0.5) * seen)
    return tone.exp_().clamp_(max=0.95)


def _sky(ways: Tensor, sun: Tensor, clear: bool, draw: Random) -> Tensor:
    blue = torch.tensor([-1.0, -0.4, 0.3]) * draw.uniform(-0.3, 1.3) * (clear or draw.random() < 0.1)
    clouds = resize(
        _patterns()[5 * draw.randrange(PATTERNS // 5)][None, :, : TILE // 3], Extent(TRACED, TRACED)
    )
    sky = (blue[:, None] * (0.5 + 1.5 * ways[1].clamp(min=0))).exp() * draw.uniform(0.3, 1.3)
    sky = sky.lerp(
        torch.tensor(draw.uniform(0.3, 1.3)), ((clouds.flatten() - draw.uniform(0.3, 0.9)) * 4).clamp(0, 1)
    )
    return sky * (1 + clear * draw.random() * (4 * (sun @ ways - 1)).exp() * 2)


def photos(seed: int) -> Iterator[Photo]:
    """One view under several lights. The kinds of light are 0 for none, 1 for a window and 2 for the sun."""
    draw, window = Random(seed), None
    torch.manual_seed(seed)
    u, indoors = draw.uniform, draw.random() < 0.25
    spread, height = u(0.3, 0.8), u(0.9, 1.8) if indoors else 0.6 * 8 ** draw.random()
    pitch = math.atan(
        spread * (u(-0.1, 0.3) if indoors else draw.choice((u(-0.5, 0.3), u(0, 0.7), u(0.4, 1.5))))
    )
    near = max(height / math.tan(pitch + math.atan(spread)), 1.5)
    world: World
    world, window = room(draw, near, spread) if indoors else (outdoors(draw, near, spread), None)
    triangles = np.concatenate([part for part, _ in world.parts])
    scene, eye = _scene(triangles), torch.tensor([[0], [height], [0]])
    down, across = torch.cartesian_prod(*[torch.linspace(-spread, spread, TRACED)] * 2).T
    cos, sin = math.cos(pitch), math.sin(pitch)
    ways = _unit(torch.stack([across, -down * cos - sin, cos - down * sin]))
    hit = scene.ray_intersect_preliminary(_rays(eye, ways, 1e3))
    distance, index = (
        torch.from_numpy(np.array(hit.t)),
        torch.from_numpy(np.array(hit.prim_index).astype(int)),
    )
    solid = distance.isfinite()
    index *= solid
    paints = torch.from_numpy(np.concatenate([[paint] * len(part) for part, paint in world.parts]))[index]
    if (solid & (paints == GROUND)).float().mean() < 0.15:  # something is in the way
        return
    faces = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    normals = _unit(torch.from_numpy(faces).T.contiguous()).index_select(1, index)
    normals *= -(normals * ways).sum(0).sign()
    points = eye + ways * distance.nan_to_num(posinf=1) + normals * 0.01

    def open_to(way: Tensor, reach: Tensor | float, sigma: float) -> Tensor:
        blocked = torch.from_numpy(np.array(scene.ray_test(_rays(points, way, reach))))
        return blur((~blocked).float().view(1, TRACED, TRACED), sigma).flatten()

    def scatter() -> Tensor:
        return _unit(normals + _unit(torch.randn_like(normals)) * 0.95)

    ambient = sum(open_to(scatter(), 0.8 if indoors else 4, 1.6) for _ in range(3)) / 3
    ambient = (0.1 + 0.9 * ambient) * (0.65 + 0.35 * normals[1])
    for count in range(2 if indoors else LIGHTS):
        kind = 1 if indoors else 2 * (count > 1)
        turn, rise = u(-math.pi, math.pi), math.radians(u(12, 80))
        sun = torch.tensor([math.sin(turn) * math.cos(rise), math.sin(rise), math.cos(turn) * math.cos(rise)])
        way, reach, power, soft = (
            sun[:, None],
            torch.tensor(1e3),
            1 / math.sin(rise) ** 0.6,
            draw.random() < 0.3,
        )
        if window is not None:
            corners = torch.from_numpy(window).T
            way = corners.index_select(1, torch.randint(corners.shape[1], (2 * len(index),))).view(3, 2, -1)
            way = way[:, 0].lerp(way[:, 1], torch.rand(len(index))) - points
            reach = _length(way) - 0.05
            way, power = way / (reach + 0.05), (reach.median() / (reach + 0.5)) ** u(0.5, 2)
            x, y, z = (corners.mean(1) - torch.tensor([0, 0.3, near * 1.2])).tolist()
            turn, rise = math.atan2(x, z), math.atan2(y, math.hypot(x, z))
        elif soft:
            way = _unit(way + torch.randn_like(normals) * u(0.02, 0.1))
        seen = open_to(way, reach, 1.2 * (soft or indoors)) if kind else torch.ones(len(index))
        facing = (normals * way).sum(0).clamp_(min=0)
        direct = blur((facing * power).view(1, TRACED, TRACED), 1.2 * indoors).flatten() * seen * bool(kind)
        warmth = torch.tensor([[1.0], [0], [-1]]) * u(-0.03, 0.3)
        light = (
            ambient ** u(1, 1.5 if kind == 2 else 2.4) * (-warmth).exp()
            + warmth.exp() * direct * 1.8 * 8 ** draw.random()
        )
        picture = _albedo(paints, index // 2, points, normals, draw) * light
        picture /= picture.mean(0)[solid][::11].quantile(0.9) + 1e-4
        sky = _sky(ways, sun, kind == 2, draw) * (1 if kind else u(1, 4))
        picture = picture.lerp(sky, (1 - torch.exp(-distance * 10 ** u(-4.5, -2))).where(solid, 1))
        picture[:, (paints == PANE) & solid] = u(1.5, 4)
        picture = (1 - torch.exp(-picture * u(0.5, 2))) ** (1 / u(1.3, 2.2))
        maps = (
            torch.stack([(1 - seen) * (facing > 0), facing * seen * bool(kind), (paints == GROUND).float()])
            * solid
        )
        pixels = resize(picture.view(3, TRACED, TRACED), Extent(SIDE, SIDE)).clamp(0, 1)
        yield Photo(
            (pixels * 255).round().byte(),
            F.adaptive_avg_pool2d(maps.view(3, TRACED, TRACED), MAPS).half(),
            (turn, rise, kind),
        )
