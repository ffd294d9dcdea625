"""The sample subject: a toy robot, ray-marched on a studio backdrop with a shadow to be left behind."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ..compositing.filters import resize
from ..compositing.geometry import Extent

PAINT = {
    "teal": (0.02, 0.36, 0.42),
    "cream": (0.78, 0.72, 0.6),
    "red": (0.8, 0.1, 0.04),
    "steel": (0.13, 0.14, 0.17),
    "screen": (0.006, 0.012, 0.025),
    "glow": (1.6, 1.0, 0.2),
}
Point = tuple[float, float, float]


def _box(p: Tensor, centre: Point, half: Point, corner: float) -> Tensor:
    q = (p - torch.tensor(centre)).abs() - torch.tensor(half) + corner
    return q.clamp(min=0).norm(dim=-1) + q.amax(-1).clamp(max=0) - corner


def _rod(p: Tensor, start: Point, end: Point, radius: float) -> Tensor:
    offset, axis = p - torch.tensor(start), torch.tensor(end) - torch.tensor(start)
    along = (offset @ axis / (axis @ axis + 1e-9)).clamp(0, 1)
    return (offset - along[:, None] * axis).norm(dim=-1) - radius


def _ball(p: Tensor, centre: Point, radius: float) -> Tensor:
    return (p - torch.tensor(centre)).norm(dim=-1) - radius


def _parts(p: Tensor) -> list[tuple[str, Tensor]]:
    both = torch.cat([p[:, :1].abs(), p[:, 1:]], 1)  # mirrored, for what comes in pairs
    smile = torch.hypot(torch.hypot(p[:, 0], p[:, 1] - 1.93) - 0.15, p[:, 2] - 0.475) - 0.016
    return [
        ("cream", _box(p, (0, 1.98, 0), (0.62, 0.46, 0.45), 0.27)),
        ("screen", _box(p, (0, 1.97, 0.29), (0.49, 0.32, 0.19), 0.17)),
        ("glow", _rod(both, (0.21, 1.98, 0.44), (0.21, 2.06, 0.44), 0.07)),
        ("glow", torch.maximum(smile, p[:, 1] - 1.83)),
        ("red", _box(both, (0.63, 1.97, 0), (0.1, 0.17, 0.17), 0.095)),
        ("steel", _rod(p, (0, 1.4, 0), (0, 1.6, 0), 0.15)),
        ("steel", _rod(p, (0.1, 2.4, 0), (0.17, 2.68, 0), 0.022)),
        ("red", _ball(p, (0.18, 2.72, 0), 0.085)),
        ("teal", _box(p, (0, 1.04, 0), (0.45, 0.43, 0.35), 0.22)),
        ("cream", _box(p, (0, 1.06, 0.28), (0.26, 0.2, 0.1), 0.07)),
        ("red", _ball(p, (-0.11, 1.1, 0.35), 0.075)),
        ("glow", _ball(p, (0.11, 1.1, 0.35), 0.055)),
        ("steel", _rod(p, (-0.15, 0.95, 0.375), (0.15, 0.95, 0.375), 0.016)),
        ("red", _ball(both, (0.49, 1.26, 0), 0.135)),
        ("steel", _rod(p, (-0.5, 1.25, 0), (-0.72, 1.0, 0), 0.06)),
        ("teal", _rod(p, (-0.72, 1.0, 0), (-0.76, 0.8, 0.08), 0.1)),
        ("cream", _ball(p, (-0.77, 0.66, 0.13), 0.13)),
        ("steel", _rod(p, (0.5, 1.25, 0), (0.84, 1.28, 0.05), 0.06)),
        ("teal", _rod(p, (0.84, 1.28, 0.05), (0.99, 1.47, 0.12), 0.1)),
        ("cream", _ball(p, (1.07, 1.62, 0.15), 0.135)),
        ("cream", _rod(p, (1.03, 1.62, 0.17), (0.92, 1.7, 0.22), 0.048)),
        ("steel", _rod(both, (0.22, 0.7, 0), (0.26, 0.3, 0), 0.08)),
        ("teal", _rod(both, (0.25, 0.38, 0), (0.27, 0.22, 0), 0.125)),
        ("red", _box(both, (0.29, 0.105, 0.08), (0.19, 0.105, 0.28), 0.095)),
    ]


def _distance(p: Tensor) -> Tensor:
    return torch.stack([distance for _, distance in _parts(p)]).amin(0)


def _sunlight(points: Tensor, sun: Tensor, hardness: float) -> Tensor:
    light = torch.ones(len(points))
    for reach in 0.03 * 1.22 ** torch.arange(23):
        light = torch.minimum(light, hardness * _distance(points + reach * sun) / reach)
    return torch.sigmoid(3 * light - 0.6) / torch.sigmoid(torch.tensor(2.4))


def _shade(points: Tensor, rays: Tensor, sun: Tensor) -> Tensor:
    names, distances = zip(*_parts(points), strict=True)
    paint = torch.tensor([PAINT[name] for name in names])[torch.stack(distances).argmin(0)]
    normal = normalize(
        torch.stack([_distance(points + e) - _distance(points - e) for e in torch.eye(3) * 2e-3], 1)
    )
    open_air = sum((_distance(points + normal * step) / step).clamp(0, 1) for step in (0.04, 0.1, 0.2)) / 3
    key = (normal @ sun).clamp(min=0) * _sunlight(points + normal * 0.02, sun, 5)
    mirror = rays - 2 * (rays * normal).sum(1, keepdim=True) * normal
    shine = (mirror @ sun).clamp(min=0) ** 50 * key * 0.7 + (
        1 + (rays * normal).sum(1)
    ) ** 4 * open_air * 0.14
    lit = paint * (0.8 * key + open_air * (0.4 + 0.15 * normal[:, 1]))[:, None] + shine[:, None]
    return torch.where(paint[:, :1] > 1, paint * 0.8, lit)


def draw_subject(side: int = 1024) -> Tensor:
    fine = side * 3 // 2
    eye, sun = torch.tensor([-2.6, 2.7, 8.0]), normalize(torch.tensor([0.45, 0.8, 0.55]), dim=0)
    forward = normalize(torch.tensor([0.1, 1.33, 0]) - eye, dim=0)
    right = normalize(torch.linalg.cross(forward, torch.tensor([0.0, 1, 0])), dim=0)
    x, y = (c.reshape(-1, 1) for c in torch.meshgrid([torch.linspace(-0.2, 0.2, fine)] * 2, indexing="xy"))
    rays = normalize(forward + x * right + y * torch.linalg.cross(forward, right))

    travelled, active = torch.full((len(rays),), 7.0), torch.arange(len(rays))
    for _ in range(70):
        step = _distance(eye + rays[active] * travelled[active, None])
        travelled[active] += step
        active = active[(step > 5e-4) & (travelled[active] < 10)]
    hit = travelled < 10

    colour = torch.tensor([0.86, 0.87, 0.89]) * (1 - 1.6 * (x**2 + y**2))
    floor = eye + rays * (-eye[1] / rays[:, 1:2])
    near = (floor.norm(dim=1) < 3.5) & ~hit & (rays[:, 1] < 0)
    shade = _sunlight(floor[near], sun, 2.2) * (
        0.45 + 0.55 * (_distance(floor[near]) / 0.3).clamp(0, 1) ** 0.6
    )
    colour[near] *= (1 - 0.55 * (1 - shade) * (1 - floor[near].norm(dim=1) / 3.5) ** 2)[:, None]
    colour[hit] = _shade(eye + rays[hit] * travelled[hit, None], rays[hit], sun)
    return resize(colour.clamp(0, 1).T.reshape(3, fine, fine) ** (1 / 2.2), Extent(side, side))
