"""The crop that a model works on, and carrying its change in light back to the scene."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ...compositing.composite import Composite, Layer
from ...compositing.crop import Crop
from ...compositing.filters import blur, dilate, ramp, resize, sample
from ...compositing.geometry import Bounds, Extent
from ...compositing.registration import align

MULTIPLE = 32  # of a model's picture, so that no VAE or UNet crops or pads it

# Distances round a subject, in units of its longer side. A pair of them is a fade from 1 to 0.
MIN_SIDE = 16  # pixels
CROP_BESIDE, CROP_ABOVE, CROP_BELOW = 0.9, 0.2, 1.0  # room for a low sun's shadow and a whole reflection
GROUND_BESIDE, GROUND_BELOW = (0.5, 0.8), (0.7, 0.92)  # inside the crop, so that no effect ends at its edge
GROUND_BEHIND = (0.35, 0.6)  # up from the feet, in units of the subject's height

# Telling a model's change in light from its noise. Values are in sRGB, from 0 to 1.
GAIN_BLURS = 700  # sigmas across the crop: it hides the fine detail that a VAE does not reproduce
GAIN_OFFSET = 0.01  # keeps the ratio of two nearly black pixels near 1
MIN_NOISE = 0.002  # half an 8-bit level
CORE_NOISES, CORE_MINIMUM = 4, 0.012  # an effect's core exceeds this many times the noise, by three levels

RELIGHT_BLURS = 80  # sigmas across the crop, so that the subject takes the light and none of the detail
RELIGHT_OFFSET = 0.02  # as GAIN_OFFSET
RELIGHT_RANGE = (0.25, 4)  # two stops either way


def crop_around(subject: Bounds, scene: Extent, resolution: int) -> Crop:
    """The crop that holds a subject and its ground."""
    side = max(*subject.extent, MIN_SIDE)
    bounds = scene.bounds & Bounds.enclosing(
        subject.left - CROP_BESIDE * side,
        subject.top - CROP_ABOVE * side,
        subject.right + CROP_BESIDE * side,
        subject.bottom + CROP_BELOW * side,
    )
    return Crop(bounds, bounds.extent.at_resolution(resolution, MULTIPLE))


def ground_around(subject: Bounds, crop: Crop) -> Tensor:
    """1 where a subject's shadow or reflection may fall, across `crop`."""
    bounds, extent = crop.bounds, crop.extent
    side, (x, y) = max(*subject.extent, MIN_SIDE), extent.bounds.centres()
    x, y = bounds.left + x * bounds.width / extent.width, bounds.top + y * bounds.height / extent.height
    beside = ramp(torch.maximum(subject.left - x, x - subject.right) / side, *GROUND_BESIDE[::-1])
    below = ramp((y - subject.bottom) / side, *GROUND_BELOW[::-1])
    near, far = (subject.bottom - share * subject.height for share in GROUND_BEHIND)
    return (beside * below * ramp(y, far, near))[None]


@dataclass(frozen=True)
class Window(Crop):
    """The crop of a composite round its subject, with what the model is shown."""

    composite: Composite
    picture: Tensor
    alpha: Tensor  # of the subject
    ground: Tensor  # 1 where a shadow or reflection may fall

    @staticmethod
    def around(composite: Composite, resolution: int) -> Window:
        subject = composite.subject_bounds & composite.extent.bounds
        crop = crop_around(subject, composite.extent, resolution)
        picture = resize(composite.render(crop.bounds), crop.extent)
        alpha = resize(composite.visible_subject.over(crop.bounds)[3:], crop.extent)
        return Window(crop.bounds, crop.extent, composite, picture, alpha, ground_around(subject, crop))

    def relit(self, output: Tensor, relight: float = 0) -> Composite:
        """The composite with the change in light from `picture` to a model's `output` in its layers.

        Only a smooth gain comes back, so the scene keeps its own detail under a shadow. The subject
        takes the share `relight` of its own change.
        """
        output = align(output, self.picture, self.ground, self.alpha)
        # Under the subject's edge the gain is filled in from the ground beside it.
        clear = 1.001 - dilate(self.alpha, 1).clamp(max=1)
        sigma = max(output.shape[1:]) / GAIN_BLURS
        sums = blur(torch.cat([self.picture * clear, output * clear, clear]), sigma)
        before, after = sums[:3] / sums[6:], sums[3:6] / sums[6:]
        ratio = (after + GAIN_OFFSET) / (before + GAIN_OFFSET)
        gain = 1 + (ratio - 1) * self._certainty(after - before, sigma) * self.ground
        changed = Bounds.around((gain != 1).any(0))
        result = self.composite if changed.empty else self._with_gain(gain.clamp(min=0), before, changed)
        return replace(result, whole_subject=self._relit_subject(output, relight)) if relight else result

    def _relit_subject(self, output: Tensor, strength: float) -> Layer:
        subject, (width, height) = self.composite.whole_subject, Extent.of(output)
        inside = self.alpha**4 + 1e-5  # the power leaves out the soft edge, which is partly ground
        sums = blur(
            torch.cat([self.picture, output.clamp(0, 1), torch.ones_like(inside)]) * inside,
            width / RELIGHT_BLURS,
        )
        offset = RELIGHT_OFFSET * sums[6:]
        gain = ((sums[3:6] + offset) / (sums[:3] + offset)).clamp(*RELIGHT_RANGE) ** strength
        x, y = subject.bounds.inside(self.bounds).centres()
        gain = sample(gain, x * width / self.bounds.width, y * height / self.bounds.height, outside="border")
        return Layer.of(subject.bounds, torch.cat([subject.pixels[:3] * gain, subject.pixels[3:]]), 0)

    def _certainty(self, change: Tensor, sigma: float) -> Tensor:
        """1 where the change stands out from the model's noise, and exactly 0 where it does not."""
        broad = blur(change, 3 * sigma).abs().amax(0, keepdim=True)
        quiet = broad[self.ground == 0]
        noise = max(float(quiet.median()) if len(quiet) else 0.0, MIN_NOISE)
        # A real effect is strong somewhere. A faint change is kept only next to a strong one.
        core = broad > CORE_NOISES * noise + CORE_MINIMUM
        near_core = blur(dilate(core.float(), round(6 * sigma)), 3 * sigma)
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
