"""The shadow that a solid casts, as a map seen from the light.

A plane through the camera and the light cuts the picture in a line, and each pixel on that line shades one
stretch of the same plane. So the shadow is a union of intervals, plane by plane, and has no steps in it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from ..filters import blur, ramp, resize, sample, spread
from ..geometry import Bounds, Extent
from ..lighting import Light
from .camera import Camera, towards
from .solid import Solid

SUN, OVERCAST = 0.3, 32.0  # the light's radius in degrees, at a softness of 0 and of 1
HAZE = 1.5  # a power on softness, which leaves room at the low end for nearly hard light
FINEST = 1.0  # the least blur, in cells of the map, that hides its grid
TAILS = 2.5  # deviations of a blur that are kept
MAP_SIDE = 1.25  # the most cells along the map, for each working pixel along the subject
FAINT = 0.1  # less alpha than this casts nothing
BLOCKED = (0.9, 1.1)  # a point's height over its blocker's, from in its shadow to above it
OUTLINE = 48  # the side of the copies that find where things are


@dataclass(frozen=True)
class ShadowMap:
    camera: Camera
    axes: Tensor  # (3, 3): two unit vectors across the light, and the one towards it
    corner: tuple[float, float]  # of the map, along those two
    cell: float
    cover: Tensor  # (1, H, W): the share of the light that is blocked
    height: Tensor  # a smaller map of how far above the floor

    @staticmethod
    def of(solid: Solid, light: Light) -> ShadowMap:
        axes = _axes(solid, F.normalize(towards(light) * torch.tensor([1, solid.camera.upright, 1]), dim=0))
        planes, turns, radii = _by_plane(solid, axes)
        radius = math.radians(SUN + (OVERCAST - SUN) * light.softness**HAZE)
        # A disc blurs about as a Gaussian of half its radius does.
        penumbra = math.tan(radius) / 2 / float(axes[2, 1])
        coarse = F.adaptive_max_pool2d(planes, OUTLINE)
        turn, reach = torch.meshgrid(
            torch.linspace(*turns, OUTLINE), torch.linspace(*radii, OUTLINE), indexing="ij"
        )
        used = torch.stack([reach * turn.cos(), reach * turn.sin()])[:, coarse[0] >= coarse[0].max() / 8]
        margin = TAILS * penumbra * float(coarse[1].max()) + solid.size * solid.pixel / 16
        low, high = used.amin(1) - margin, used.amax(1) + margin
        cell = max(solid.pixel, float((high - low).prod().sqrt()) / (MAP_SIDE * solid.size))
        a, b = Extent(*((high - low) / cell).ceil().int().tolist()).bounds.centres()
        a, b = low[0] + a * cell, low[1] + b * cell
        cover, height = sample(
            planes,
            (torch.hypot(a, b) - radii[0]) * (planes.shape[2] / (radii[1] - radii[0])),
            (torch.atan2(b, a) - turns[0]) * ((planes.shape[1] - 1) / (turns[1] - turns[0])) + 0.5,
        ).split(1)
        small = resize(torch.cat([height, cover]), Extent.of(cover).within(2 * OUTLINE))
        height = spread(small[:1] / small[1:].clamp(min=1e-4), small[1:])
        cover = _soften(cover, height * (penumbra / cell))
        return ShadowMap(solid.camera, axes, (float(low[0]), float(low[1])), cell, cover, height)

    def area(self) -> Bounds:
        """The box round the shadow on a flat floor, in working pixels. It may leave the picture."""
        step = max(1, max(self.cover.shape) // OUTLINE)
        b, a = (
            (F.max_pool2d(self.cover, 2 * step + 1, step, step)[0] > 1 / 255).nonzero().T * step * self.cell
        )
        if not len(a):
            return Bounds(0, 0, 0, 0)
        points = torch.stack([a + self.corner[0], b + self.corner[1]], 1) @ self.axes[:2]
        points -= (points[:, 1:2] + 1) / self.axes[2, 1] * self.axes[2]
        x, y = self.camera.project(*points.T)
        return Bounds.enclosing(float(x.min()), float(y.min()), float(x.max()), float(y.max())).padded(step)

    def on(self, x: Tensor, y: Tensor, standing: Tensor | None = None) -> Tensor:
        """The cover at points of the picture: on the floor, or over the rows `standing` of it."""
        across, up = self.camera.ray(x, y)
        scale = self.camera.distance(y if standing is None else standing) / self.cell
        a, b = (
            (across * axis[0] + (up * axis[1] + axis[2])) * scale - start / self.cell
            for axis, start in zip(self.axes[:2], self.corner, strict=True)
        )
        cover = sample(self.cover, a, b)
        if standing is None:
            return cover
        # A wall between the light and the subject is in line with it too, but higher up the ray.
        shrink = self.height.shape[2] / self.cover.shape[2]
        blocker, own = sample(self.height, a * shrink, b * shrink), 1 + up * scale * self.cell
        return cover * (1 - ramp(own / blocker.clamp(min=self.cell), *BLOCKED))


def _axes(solid: Solid, light: Tensor) -> Tensor:
    """The first points from the camera to the subject, so that the planes' angles lie either side of 0."""
    box = solid.box
    centre = torch.tensor(
        [*solid.camera.ray(*torch.tensor([box.left + box.right, box.top + box.bottom]) / 2), 1]
    )
    second = F.normalize(torch.linalg.cross(light, centre) + torch.tensor([1e-5, 0, 0]), dim=0)
    return torch.stack([torch.linalg.cross(second, light), second, light])


def _by_plane(solid: Solid, axes: Tensor) -> tuple[Tensor, tuple[float, float], tuple[float, float]]:
    """Cover, and cover times height, by plane and by distance along it; and the range of each."""
    box, camera = solid.box, solid.camera
    x, y = torch.linspace(box.left, box.right, OUTLINE), torch.linspace(box.top, box.bottom, OUTLINE)
    a, b, along = axes @ torch.stack([*camera.ray(*torch.cartesian_prod(x, y).T), torch.ones(OUTLINE**2)])
    turn, off = torch.atan2(b, a), torch.atan2(torch.hypot(a, b), along)
    turns, offs = (float(turn.min()), float(turn.max())), [float(off.min()), float(off.max())]
    count = 3 * solid.size // 2
    if turns[1] - turns[0] > math.pi:  # the light is behind the subject or the camera, so every plane cuts it
        turns, count = (-math.pi, math.pi), 2 * count
        offs[0 if along.mean() > 0 else 1] = 0 if along.mean() > 0 else math.pi
    turn, off = torch.linspace(*turns, count)[:, None], torch.linspace(offs[0], offs[1], solid.size)
    across, up, away = ((turn.cos() * u + turn.sin() * v) * off.sin() + w * off.cos() for u, v, w in axes.T)
    x, y = camera.project(across, up, away)
    maps = torch.cat([solid.alpha, camera.distance(solid.near), camera.distance(solid.far)])
    alpha, near, far = sample(maps, x - box.left, y - box.top, outside="border")

    # Each interval reaches to the next one's, or a thin part would come out dotted.
    reach = off.sin() / away.clamp(min=1e-2)
    plane, step = (alpha[:, :-1] > FAINT).nonzero(as_tuple=True)
    here = plane * solid.size + step
    start = torch.minimum(near.take(here) * reach.take(here), far.take(here + 1) * reach.take(here + 1))
    end = torch.maximum(far.take(here) * reach.take(here), near.take(here + 1) * reach.take(here + 1))
    height = (1 + up.take(here) / away.take(here) * (near.take(here) + far.take(here)) / 2).clamp(min=0)
    if not len(here):
        return torch.zeros(2, count, 1), turns, (0.0, 1.0)
    radii = float(start.min()) - solid.pixel, float(end.max()) + solid.pixel
    bins = min(math.ceil((radii[1] - radii[0]) / solid.pixel), 2 * solid.size)
    weight = ramp(alpha.take(here), FAINT, 1)
    values, edges = (
        torch.stack([weight, weight * height]).double(),
        torch.zeros(2, count * (bins + 2)).double(),
    )
    for position, sign in ((start, 1), (end, -1)):
        position = (position - radii[0]) * (bins / (radii[1] - radii[0]))
        index, part = plane * (bins + 2) + position.long(), position.frac()
        for line, value in zip(edges, values * sign, strict=True):  # a row at a time is far quicker
            line.index_add_(0, index, value * (1 - part)).index_add_(0, index + 1, value * part)
    total = edges.view(2, count, -1).cumsum(2)[..., :bins].float().clamp_(min=0)
    return total / total[:1].clamp(min=1), turns, radii


def _soften(cover: Tensor, sigma: Tensor) -> Tensor:
    """Blurred by a small map of widths, as a blend of blurs that each double the last."""
    level = (sigma / FINEST).clamp(min=1).log2()
    first, last = int(level.min()), math.ceil(float(level.max()))
    level, result = resize(level, Extent.of(cover)), torch.zeros_like(cover)
    for index in range(first, last + 1):
        result.addcmul_(blur(cover, FINEST * 2**index), (1 - (level - index).abs_()).clamp_(min=0))
    return result
