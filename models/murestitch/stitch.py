"""The crop round a box that ObjectStitch paints in, and putting its work back into the scene."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from ...common.errors import MagicInsertError, OutsideSceneError
from ...compositing.crop import Crop
from ...compositing.cutout.masks import check_shape, is_placeholder, region_of
from ...compositing.filters import quantize, ramp, resize
from ...compositing.geometry import Bounds, Extent
from ...compositing.layer import Layer
from ...compositing.registration import cancel_drift

MULTIPLE = 8  # one latent pixel
BOX_SHARE = 0.55  # of the crop's side; the rest shows the model the scene's light and perspective
FEATHER = 0.06  # of the box's longer side, outside it
MIN_FEATHER = 1.5  # latent pixels, since the hole is grown by up to one
FEATHER_SOLID = 0.25  # the share of the feather, next to the box, that is wholly repainted
LEAST_MARGIN = 2 * FEATHER  # round the box: the feather, and as much again to measure the VAE's drift on
CLOSE_UP_SIDE = 1.2  # of the box's longer side


def box_at(scene: Extent, left: float, top: float, right: float, bottom: float) -> Bounds:
    """From fractions of the scene, with the edges in either order."""
    xs, ys = (
        sorted(round(edge * side) for edge in pair)
        for pair, side in zip(((left, right), (top, bottom)), scene, strict=True)
    )
    box = Bounds(xs[0], ys[0], xs[1], ys[1])
    if box.empty:
        raise MagicInsertError("The box has no width or no height. Drag one on the picture.")
    if (box & scene.bounds).empty:
        raise OutsideSceneError("The box is wholly outside the scene. Its edges are fractions from 0 to 1.")
    return box & scene.bounds


def box_round(mask: Tensor | None, scene: Extent) -> Bounds | None:
    """The box round what a mask marks. None for LoadImage's blank."""
    if mask is None or is_placeholder(mask):
        return None
    check_shape(mask, scene, "box_mask")
    if (box := Bounds.around(resize(region_of(mask), scene) > 0.5)).empty:
        raise MagicInsertError(
            "`box_mask` is empty. Paint where the object goes, or unplug it and drag the box."
        )
    return box


@dataclass(frozen=True)
class Patch(Crop):
    """The crop of a scene round the box that is painted."""

    scene: Tensor
    box: Bounds

    @staticmethod
    def of(scene: Tensor, box: Bounds, bounds: Bounds, resolution: int) -> Patch:
        return Patch(bounds, bounds.extent.at_resolution(resolution, MULTIPLE), scene[:3], box)

    @staticmethod
    def around(scene: Tensor, box: Bounds, resolution: int) -> Patch:
        """A square, where the scene has room. A small box is enlarged no more than twice."""
        side, whole = max(round(max(box.extent) / BOX_SHARE), resolution // 2), Extent.of(scene)
        # The shorter side of the scene limits both, as far as the box allows, to keep the crop square.
        side = min(side, max(min(whole), round(max(box.extent) * (1 + 2 * LEAST_MARGIN))))
        return Patch.of(scene, box, box.centred(Extent(side, side), whole), resolution)

    def tight(self) -> Patch:
        """Only the box and its least margin, at the same scale. Each side keeps at least half its length."""
        needed = self.box.padded(LEAST_MARGIN * max(self.box.extent)).extent
        sides = (max(side, whole // 2) for side, whole in zip(needed, self.bounds.extent, strict=True))
        bounds = self.box.centred(Extent(*sides), Extent.of(self.scene)) & self.bounds
        extent = bounds.extent.scaled(self.extent.width / self.bounds.width, MULTIPLE)
        return Patch(bounds, extent, self.scene, self.box)

    def picture(self) -> Tensor:
        return self.take(self.scene)

    def hole(self) -> Tensor:
        """1 in the box, grown to whole latent pixels so that the latent mask matches the grey exactly."""
        cells = self.extent.scaled(1 / MULTIPLE)
        zooms = [small / large for small, large in zip(cells, self.bounds.extent, strict=True)] * 2
        edges = (
            round(edge * zoom, 6) for edge, zoom in zip(self.box.inside(self.bounds), zooms, strict=True)
        )
        hole = torch.zeros(1, cells.height, cells.width)
        Bounds.enclosing(*edges).crop(hole).fill_(1)
        return F.interpolate(hole[None], scale_factor=MULTIPLE)[0]

    def erased(self) -> Tensor:
        return torch.lerp(self.picture(), torch.tensor(0.5), self.hole())

    def blend(self) -> Layer:
        """1 over the box, falling to 0 just outside it."""
        feather = max(
            FEATHER * max(self.box.extent), MIN_FEATHER * MULTIPLE * self.bounds.width / self.extent.width
        )
        bounds = self.box.padded(feather) & self.bounds
        x, y = bounds.centres()
        across = ramp(torch.maximum(self.box.left - x, x - self.box.right), feather, FEATHER_SOLID * feather)
        down = ramp(torch.maximum(self.box.top - y, y - self.box.bottom), feather, FEATHER_SOLID * feather)
        return Layer.of(bounds, (across * down)[None], 0)

    def stitched(self, output: Tensor) -> Tensor:
        """The whole scene with a model's `output` in the box. Outside `blend` no bit changes."""
        output = cancel_drift(output[:3], self.picture(), 1.001 - self.hole())
        blend, result = self.blend(), self.scene.clone()
        painted = blend.bounds.inside(self.bounds).crop(resize(output, self.bounds.extent, "bicubic"))
        old = blend.bounds.crop(result)
        old.copy_(torch.where(blend.pixels > 0, quantize(torch.lerp(old, painted, blend.pixels)), old))
        return result

    def close_up(self, picture: Tensor, side: int) -> Tensor:
        """A square of `picture` round the box, for a second model to repaint."""
        length = round(CLOSE_UP_SIDE * max(self.box.extent))
        square = self.box.centred(Extent(length, length))
        inside = square & Extent.of(picture).bounds
        margins = (
            inside.left - square.left,
            square.right - inside.right,
            inside.top - square.top,
            square.bottom - inside.bottom,
        )
        return resize(F.pad(inside.crop(picture), margins, "replicate"), Extent(side, side), "bicubic").clamp(
            0, 1
        )
