"""Ray-traced scenes whose light is known, for measuring the light estimate."""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..compositing.filters import resize
from ..compositing.geometry import Extent

FAR = 1e4


def render_scene(
    seed: int, direction: float, elevation: float, *, sunny: bool = True, side: int = 320
) -> Tensor:
    """Random balls and blocks on mottled ground. Angles are in degrees, as Cast Shadow takes them."""
    generator = torch.Generator().manual_seed(seed)

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return low + (high - low) * torch.rand(shape, generator=generator)

    turn, rise = math.radians(direction), math.radians(elevation)
    sun = torch.tensor([math.sin(turn) * math.cos(rise), math.sin(rise), math.cos(turn) * math.cos(rise)])
    x, y = torch.meshgrid(torch.linspace(-0.6, 0.6, side), torch.linspace(0.6, -0.6, side), indexing="xy")
    rays = normalize(torch.stack([x, y - uniform(0, 0.25), torch.ones_like(x)], -1), dim=-1)
    eye = torch.tensor([0, float(uniform(1.5, 2.6)), 0])
    shapes = []
    for index in range(int(uniform(3, 8))):
        z, half = float(uniform(5, 13)), uniform(0.15, 0.7, 3) * torch.tensor([1, 2.2, 1])
        half = half[:1].expand(3) if index % 3 == 0 else half
        shapes.append(
            (torch.tensor([float(uniform(-0.55, 0.55)) * z, float(half[1]), z]), half, index % 3 == 0)
        )

    distance = torch.where(rays[..., 1] < 0, -eye[1] / rays[..., 1], FAR)
    normal = torch.tensor([0.0, 1, 0]).expand_as(rays)
    mottle = resize(uniform(0.8, 1.2, 1, 24, 8), Extent(side, side), "bicubic")[0, :, :, None]
    albedo = (uniform(0.25, 0.5) + uniform(0, 0.2, 3)) * mottle
    for centre, half, ball in shapes:
        hit = _distance(eye, rays, centre, half, ball)
        offset = (eye + rays * hit[..., None] - centre) / half
        facing = normalize(offset if ball else offset * (offset.abs() > 0.999), dim=-1)
        nearer = (hit < distance)[..., None]
        normal = torch.where(nearer, facing, normal)
        albedo = torch.where(nearer, uniform(0.1, 0.6) + uniform(0, 0.25, 3), albedo)
        distance = torch.minimum(distance, hit)
    point = eye + rays * distance[..., None] + normal * 1e-3
    lit = torch.stack([_distance(point, sun, *shape) == FAR for shape in shapes]).all(0)
    direct = ((normal @ sun).clamp(min=0) * lit)[..., None] * (1.2 if sunny else 0.0)
    ambient = torch.tensor([0.26, 0.3, 0.38]) * (0.7 + 0.3 * normal[..., 1:2]) * (1 if sunny else 2.5)
    sky = uniform(0.3, 0.55) + uniform(0, 0.2, 3) + sunny * 0.3 * (rays @ sun).clamp(min=0)[..., None] ** 2
    colour = torch.lerp(sky, albedo * (direct + ambient), torch.exp(-distance / 90)[..., None])
    return colour.clamp(0, 1).permute(2, 0, 1) ** (1 / 2.2)


def _distance(origin: Tensor, rays: Tensor, centre: Tensor, half: Tensor, ball: bool) -> Tensor:
    offset = centre - origin
    if ball:
        along = (offset * rays).sum(-1)
        entry = along - (half[0] ** 2 - offset.square().sum(-1) + along**2).sqrt()
        return torch.where(entry > 0, entry, FAR)
    near, far = (offset - half) / rays, (offset + half) / rays
    entry, leave = torch.minimum(near, far).amax(-1), torch.maximum(near, far).amin(-1)
    return torch.where((entry > 0) & (entry < leave), entry, FAR)
