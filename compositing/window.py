"""The crop that a model works on, and carrying its change in light back to the scene."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .composite import Composite, Layer
from .filters import blur, dilate, ramp, resize, sample
from .geometry import Bounds, Extent
from .registration import cancel_drift, register

MULTIPLE = 32  # of a model's picture, so that no VAE or UNet crops or pads it


@dataclass(frozen=True)
class Window:
    """A box round the subject and its ground, and pictures of it at a model's resolution."""

    composite: Composite
    bounds: Bounds
    picture: Tensor
    subject: Tensor  # alpha
    ground: Tensor  # 1 where a shadow or reflection may fall; it fades out before the crop ends

    @staticmethod
    def around(composite: Composite, resolution: int) -> Window:
        figure = composite.figure & composite.extent.bounds
        side = max(*figure.extent, 16)
        bounds = Bounds.enclosing(
            figure.left - 0.9 * side, figure.top - 0.2 * side, figure.right + 0.9 * side, figure.bottom + side
        )
        bounds &= composite.extent.bounds
        extent = bounds.extent.scaled(resolution / math.sqrt(bounds.extent.area), MULTIPLE)
        x, y = extent.bounds.centres()
        x, y = bounds.left + x * bounds.width / extent.width, bounds.top + y * bounds.height / extent.height
        aside = torch.maximum(figure.left - x, x - figure.right) / side
        ground = ramp(aside, 0.8, 0.5) * ramp((y - figure.bottom) / side, 0.92, 0.7)
        ground = ground * ramp(y, figure.bottom - 0.6 * figure.height, figure.bottom - 0.35 * figure.height)
        picture, alpha = (
            resize(p, extent) for p in (composite.render(bounds), composite.subject.over(bounds)[3:])
        )
        return Window(composite, bounds, picture, alpha, ground[None])

    def relit(self, output: Tensor) -> Composite:
        """The composite with the change in light from `picture` to a model's `output` in its layers.

        Only a smooth gain comes back, so the scene keeps its own detail under a shadow.
        """
        output = register(resize(output[:3], Extent.of(self.picture)), self.picture)
        output = cancel_drift(output, self.picture, 1.02 - self.ground)
        # Under the subject's edge the gain is filled in from the ground beside it.
        clear = 1.001 - dilate(self.subject, 1).clamp(max=1)
        sigma = max(output.shape[1:]) / 700
        sums = blur(torch.cat([self.picture * clear, output * clear, clear]), sigma)
        before, after = sums[:3] / sums[6:], sums[3:6] / sums[6:]
        gain = (
            1 + ((after + 0.01) / (before + 0.01) - 1) * self._certainty(after - before, sigma) * self.ground
        )
        changed = Bounds.around((gain != 1).any(0))
        if changed.empty:
            return self.composite
        return self._with_gain(gain.clamp(min=0), before, changed)

    def _certainty(self, change: Tensor, sigma: float) -> Tensor:
        """1 where the change stands out from the model's noise, and exactly 0 where it does not."""
        broad = blur(change, 3 * sigma).abs().amax(0, keepdim=True)
        quiet = broad[self.ground == 0]
        noise = max(float(quiet.median()) if len(quiet) else 0.0, 0.002)
        # A real effect has a clear core; its faint skirt is kept for being next to one.
        near_core = blur(dilate((broad > 4 * noise + 0.012).float(), round(6 * sigma)), 3 * sigma)
        return ramp(near_core, 0.05, 0.5)

    def _with_gain(self, gain: Tensor, before: Tensor, changed: Bounds) -> Composite:
        old = self.composite
        zoom_x, zoom_y = (
            whole / small for whole, small in zip(self.bounds.extent, Extent.of(gain), strict=True)
        )
        left, top, right, bottom = changed.padded(1)
        area = (
            Bounds.enclosing(left * zoom_x, top * zoom_y, right * zoom_x, bottom * zoom_y)
            & self.bounds.extent.bounds
        )
        x, y = area.centres()
        both = sample(torch.cat([gain, before]), x / zoom_x, y / zoom_y, outside="border")
        area = area.moved(self.bounds.left, self.bounds.top)
        gain, before = 1 + (both[:3] - 1) * (1 - old.foreground.over(area)), both[3:]

        bounds = area | old.shadow.bounds | old.light.bounds
        shadows, lights = old.shadow.over(bounds), old.light.over(bounds)
        shadow, light = area.inside(bounds).crop(shadows), area.inside(bounds).crop(lights)
        # A gain above 1 first lifts the old shadow, and only what is left over becomes light.
        absorbed = torch.minimum(gain, 1 / shadow.clamp(min=1e-3))
        extra = (before * (gain - absorbed) / (1 - before * absorbed).clamp(min=0.02)).clamp_(0, 1)
        dimmed = light * absorbed.clamp(max=1)
        shadow *= absorbed * (1 - light) / (1 - dimmed).clamp(min=1e-3)
        light.copy_(dimmed + extra * (1 - dimmed))
        return replace(old, shadow=Layer.of(bounds, shadows, 1), light=Layer.of(bounds, lights, 0))
