"""The crop that a model works on, and carrying its change in light back to the scene."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ...compositing.composite import Composite, Layer
from ...compositing.filters import blur, dilate, ramp, resize, sample
from ...compositing.geometry import Bounds, Extent
from ...compositing.registration import align

MULTIPLE = 32  # of a model's picture, so that no VAE or UNet crops or pads it


def frame_around(figure: Bounds, scene: Extent, resolution: int) -> tuple[Bounds, Extent]:
    """The box round a figure and its ground, and the size at which a model sees it."""
    side = max(*figure.extent, 16)
    bounds = Bounds.enclosing(
        figure.left - 0.9 * side, figure.top - 0.2 * side, figure.right + 0.9 * side, figure.bottom + side
    )
    bounds &= scene.bounds
    return bounds, bounds.extent.at_resolution(resolution, MULTIPLE)


def ground_around(figure: Bounds, bounds: Bounds, extent: Extent) -> Tensor:
    """1 where a figure's shadow or reflection may fall, over `bounds` scaled to `extent`."""
    side, (x, y) = max(*figure.extent, 16), extent.bounds.centres()
    x, y = bounds.left + x * bounds.width / extent.width, bounds.top + y * bounds.height / extent.height
    aside = torch.maximum(figure.left - x, x - figure.right) / side
    ground = ramp(aside, 0.8, 0.5) * ramp((y - figure.bottom) / side, 0.92, 0.7)
    return (ground * ramp(y, figure.bottom - 0.6 * figure.height, figure.bottom - 0.35 * figure.height))[None]


@dataclass(frozen=True)
class Window:
    """A box round the subject and its ground, and pictures of it at a model's resolution."""

    composite: Composite
    bounds: Bounds
    picture: Tensor
    alpha: Tensor  # of the subject
    ground: Tensor  # 1 where a shadow or reflection may fall; it fades out before the crop ends

    @staticmethod
    def around(composite: Composite, resolution: int) -> Window:
        figure = composite.subject_bounds & composite.extent.bounds
        bounds, extent = frame_around(figure, composite.extent, resolution)
        picture, alpha = (
            resize(p, extent) for p in (composite.render(bounds), composite.visible_subject.over(bounds)[3:])
        )
        return Window(composite, bounds, picture, alpha, ground_around(figure, bounds, extent))

    def relit(self, output: Tensor, relight: float = 0) -> Composite:
        """The composite with the change in light from `picture` to a model's `output` in its layers.

        Only a smooth gain comes back, so the scene keeps its own detail under a shadow. The subject
        takes the share `relight` of its own change.
        """
        output = align(output, self.picture, self.ground, self.alpha)
        # Under the subject's edge the gain is filled in from the ground beside it.
        clear = 1.001 - dilate(self.alpha, 1).clamp(max=1)
        sigma = max(output.shape[1:]) / 700
        sums = blur(torch.cat([self.picture * clear, output * clear, clear]), sigma)
        before, after = sums[:3] / sums[6:], sums[3:6] / sums[6:]
        gain = (
            1 + ((after + 0.01) / (before + 0.01) - 1) * self._certainty(after - before, sigma) * self.ground
        )
        changed = Bounds.around((gain != 1).any(0))
        result = self.composite if changed.empty else self._with_gain(gain.clamp(min=0), before, changed)
        return replace(result, whole_subject=self._relit_body(output, relight)) if relight else result

    def _relit_body(self, output: Tensor, strength: float) -> Layer:
        body, (width, height) = self.composite.whole_subject, Extent.of(output)
        inside = self.alpha**4 + 1e-5  # its soft edge is part ground
        sums = blur(
            torch.cat([self.picture, output.clamp(0, 1), torch.ones_like(inside)]) * inside, width / 80
        )
        gain = ((sums[3:6] + 0.02 * sums[6:]) / (sums[:3] + 0.02 * sums[6:])).clamp(0.25, 4) ** strength
        x, y = body.bounds.inside(self.bounds).centres()
        gain = sample(gain, x * width / self.bounds.width, y * height / self.bounds.height, outside="border")
        return Layer.of(body.bounds, torch.cat([body.pixels[:3] * gain, body.pixels[3:]]), 0)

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
