"""A subject's shadow on a flat floor. A classical approximation."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..composite import NO_LIGHT, NO_SHADOW, Composite
from ..filters import blur, luma, sample, thumbnail
from ..geometry import Bounds
from ..lighting import Light
from ..paste import warp
from .footing import Footing, find_footing
from .reflection import Gloss, reflect

WORKING_SIDE = 288  # shadows are soft, so the subject is taken at no more than this
TILT = 0.3  # picture rows per unit of distance along the floor
SLICES = 6


@dataclass(frozen=True)
class _Stage:
    """The subject's pixels as points over the floor, in working pixels from the corner of `area`."""

    area: Bounds
    x: Tensor
    floor: Tensor  # the row under each point
    height: Tensor
    thickness: Tensor

    def project(self, chosen: Tensor, step_x: float = 0, step_y: float = 0) -> Tensor:
        """What the chosen points cover when each moves by a step for every unit of its height."""
        height, depth = self.height[chosen], self.thickness[chosen] * TILT
        x, y = self.x[chosen] + height * step_x, self.floor[chosen] + height * step_y
        # A silhouette's lowest edge is the front of the foot, so most of the depth lies behind it.
        half = 0.5 + abs(step_x) / 2
        sides = [(x + reach).round().long().clamp(0, self.area.width) for reach in (-half, half)]
        ends = [
            (y + reach).round().long().clamp(0, self.area.height)
            for reach in (-1.2 * depth - 1, 0.6 * depth + 0.6)
        ]
        # Marking the corners of each point's box and summing twice fills them all at once.
        stride = self.area.width + 1
        corners = torch.zeros((self.area.height + 1) * stride, dtype=torch.long)
        for i, row in enumerate(ends):
            for j, column in enumerate(sides):
                corners += (-1) ** (i + j) * torch.bincount(row * stride + column, minlength=len(corners))
        return (corners.view(-1, stride).cumsum(0).cumsum(1)[None, :-1, :-1] > 0).float()


def cast_shadow(
    composite: Composite, light: Light, strength: float = 1.0, gloss: Gloss | None = None, lift: float = 0.0
) -> Composite:
    """New effect layers. `lift` is the gap under a flying subject, as a fraction of its height."""
    figure, scene = composite.subject_bounds, composite.extent
    zoom = min(1.0, WORKING_SIDE / max(figure.extent))
    box = figure.scaled(zoom)
    alpha = warp(composite.cutout.rgba[3:], composite.placement, scene, box, zoom).clamp_(0, 1)
    solid = alpha > 0.5 * alpha.max()
    if not solid.any():
        return replace(composite, shadow=NO_SHADOW, light=NO_LIGHT)
    footing = find_footing(solid)
    ground = footing.ground + lift * box.height
    if lift:
        # Nothing touches the ground, so there is no near foot and far foot.
        ground = torch.lerp(ground, ground.max(), min(1.0, 8 * lift))
    stage = _stage(solid, footing, ground, box, light)
    cover = _cover(stage, light, max(box.height, box.width / 2), float(stage.height.min()))

    bounds = stage.area.scaled(1 / zoom)
    floor = (ground + box.top) / zoom
    if gloss and gloss.amount:
        bounds |= Bounds.enclosing(
            figure.left, figure.top, figure.right, 2 * float(floor.max()) - figure.top
        ).padded(0.15 * figure.height)
    bounds &= scene.bounds
    if bounds.empty:
        return replace(composite, shadow=NO_SHADOW, light=NO_LIGHT)
    x, y = bounds.centres()
    cover = sample(cover, x * zoom - stage.area.left, y * zoom - stage.area.top)
    shadow = torch.exp(cover * _density(composite, float(floor.max())) * -strength)
    glow = torch.zeros_like(shadow)
    if gloss and gloss.amount:
        row = sample(floor[None, None], x * zoom - box.left, torch.zeros(1, 1), outside="border")[0]
        dimming, glow = reflect(composite, bounds, row, gloss)
        shadow = shadow * dimming
    return composite.with_effects(bounds, shadow, glow)


def _step(light: Light) -> tuple[float, float]:
    """How far the shadow of a point moves in the picture for each unit of its height."""
    length, angle = 1 / math.tan(math.radians(light.elevation)), math.radians(light.direction)
    return -length * math.sin(angle), length * math.cos(angle) * TILT


def _stage(solid: Tensor, footing: Footing, ground: Tensor, box: Bounds, light: Light) -> _Stage:
    rows, columns = solid[0].nonzero(as_tuple=True)
    x, floor, thickness = columns + 0.5, ground[columns], footing.thickness[0, rows, columns]
    height = (floor - rows - 1).clamp(min=0)
    step_x, step_y = _step(light)
    xs, ys = torch.cat([x, x + height * step_x]), torch.cat([floor, floor + height * step_y])
    side, margin = max(box.extent), 1.2 * TILT * float(thickness.max())
    area = Bounds.enclosing(
        float(xs.min()) - 0.45 * side,
        float(ys.min()) - margin - 0.2 * side,
        float(xs.max()) + 0.45 * side,
        float(ys.max()) + margin + 0.2 * side,
    )
    return _Stage(area.moved(box.left, box.top), x - area.left, floor - area.top, height, thickness)


def _cover(stage: _Stage, light: Light, size: float, gap: float) -> Tensor:
    """How much light the floor loses: 1 is one full shadow, and more where the subject touches."""
    step_x, step_y = _step(light)
    tallest = float(stage.height.max()) + 1
    cast = torch.zeros(1, stage.area.height, stage.area.width)
    for index in range(SLICES):
        low, high = ((share / SLICES) ** 1.5 * (tallest - gap) + gap for share in (index, index + 1))
        # Slices overlap, or their blurred ends would leave pale seams.
        chosen = (stage.height >= low - 0.6 * (high - low)) & (stage.height < high + 0.6 * (high - low))
        distance = min((low + high) / 2 / size / math.sin(math.radians(light.elevation)), 1.6)
        sigma = size * (0.003 + light.softness * (0.008 + 0.075 * distance))
        fade = math.exp(-distance * (0.15 + 0.65 * light.softness))
        cast = torch.maximum(cast, blur(stage.project(chosen, step_x, step_y), sigma, 0.45 * sigma) * fade)
    cover = cast * (1 - 0.3 * light.softness)
    # The sky is hidden too: faintly by the whole body, and wholly by what is nearly touching.
    for up_to, sigma, weight in ((0.6, 0.06, 0.22), (0.12, 0.025, 0.4), (0.022, 0.008, 1.1)):
        chosen = stage.height < up_to * size + (gap if up_to > 0.5 else 0)
        cover += weight * blur(stage.project(chosen), sigma * size, 0.45 * sigma * size)
    return cover


def _density(composite: Composite, floor: float) -> Tensor:
    """Per channel, minus the log of the light left in one full shadow, read from the scene's own darks."""
    figure, scene = composite.subject_bounds, composite.extent
    floor = min(max(floor, 1), scene.height)
    side = max(figure.extent)
    near = Bounds.enclosing(figure.left - side, floor - 0.6 * side, figure.right + side, floor + 0.4 * side)
    colours = thumbnail((near & scene.bounds).crop(composite.scene), 64).flatten(1)
    ordered = colours[:, luma(colours)[0].argsort()] + 0.03
    count = ordered.shape[1]
    dark, lit = ordered[:, : max(1, count // 8)].mean(1), ordered[:, count // 2 :].mean(1)
    loss = (lit / dark).log()
    overall = float(luma(loss))
    # Darks are also dark things, so only part of their hue is the colour of shade.
    hue = 0.9 * (loss - overall) / max(overall, 0.5)
    # Light in a shadow has bounced off the ground, and has more of its colour.
    hue -= 0.13 * (lit / luma(lit)).log()
    return (min(max(0.9 * overall, 0.65), 1.05) * (1 + hue.clamp(-0.25, 0.25)))[:, None, None]
