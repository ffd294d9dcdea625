"""Telling the change in light that a subject makes from everything else that a model did to a picture."""

from __future__ import annotations

from dataclasses import dataclass, replace

import torch
from scipy import ndimage
from torch import Tensor

from .composite import Composite
from .crop import Crop
from .cutout.regions import Regions
from .drift import drifted
from .filters import blur, dilate, erode, luma, ramp, resize, sample, spread
from .geometry import Bounds, Extent
from .layer import Layer

# Values are in sRGB, from 0 to 1.
GAIN_BLURS = 700  # sigmas across the picture: it hides the fine detail that a VAE does not reproduce
WORKING = 2 * GAIN_BLURS  # the longer side that holds all of such a gain
DARK = 0.02  # below this a ratio of two pixels is mostly noise
SURVEY = 384  # the longer side at which effects are told from noise
MIN_NOISE = 0.002  # half an 8-bit level
# An effect is strong somewhere, and reaches as far as it stands out. Each is (times the noise, plus).
CORE, BODY = (4.5, 0.012), (2.3, 0.006)
LIGHT_CORE = 1.4  # times as strong, since a model's errors of contrast look most like new light
FADE_SLOPE = 0.55  # per picture side, or a seventh of a level per pixel at 1024: too gentle to see as an edge
GAP = 0.012  # of the picture: half of a break in one effect, as where a shadow crosses a dark crack
NEAR = 0.12  # of the subject's longer side: a change that comes this close is the subject's
# A change further off is the subject's only if it looks like its shadow.
MIN_DETACHED = 0.05  # of the subject's area
SAME_DETAIL = 0.5  # the correlation of the detail under a shadow with the scene's
FLAT = 0.006**2  # the variance of log brightness below which there is no detail to compare


@dataclass(frozen=True)
class LightChange:
    gain: Tensor  # exactly 1 away from the subject's effects
    before: Tensor  # the ground's colour, without its fine detail
    strong: Tensor  # boolean, and smaller: the cores of the effects

    @staticmethod
    def between(
        picture: Tensor, output: Tensor, subject: Tensor, others: Tensor, trust: Tensor
    ) -> LightChange:
        """From a picture to a model's aligned `output`.

        Where `subject` or `others` is 1 the ground cannot be seen, and takes the change beside it. `trust`
        is 1 where an effect is least likely.
        """
        extent = Extent.of(picture).within(WORKING)
        picture, output, subject, others, trust = (
            resize(p, extent) for p in (picture, output, subject, others, trust)
        )
        subject = dilate(subject, 1).clamp(max=1)
        sigma, clear = max(extent) / GAIN_BLURS, 1 - torch.maximum(subject, dilate(others, 1))
        sums = blur(torch.cat([picture, output, torch.ones_like(clear)]) * clear, sigma)
        seen = ramp(sums[6:], 0.05, 0.3)
        before, after = spread(sums[:6] / sums[6:].clamp(min=1e-3), seen).split(3)
        expected = drifted(before, after, trust * clear + 1e-6).clamp_(min=0)
        weight, strong = _effects(expected, after, subject, trust)
        gain = 1 + weight * (after.clamp(min=0) - expected) / expected.clamp(min=DARK)
        return LightChange(gain.clamp_(min=0), before, strong)

    def within(self, limit: Tensor) -> LightChange:
        return replace(self, gain=1 + (self.gain - 1) * resize(limit, Extent.of(self.gain)))

    def onto(self, composite: Composite, frame: Bounds) -> Composite:
        """The composite with this change in its layers. `frame` is the box of the scene that it covers."""
        changed = Bounds.around((self.gain != 1).any(0))
        if changed.empty:
            return composite
        zoom_x, zoom_y = (
            whole / part for whole, part in zip(frame.extent, Extent.of(self.gain), strict=True)
        )
        area = Crop(frame, Extent.of(self.gain)).in_scene(changed.padded(1))
        bounds, maps = (
            area | composite.shadow.bounds | composite.light.bounds,
            torch.cat([self.gain, self.before]),
        )
        shadows, lights = composite.shadow.over(bounds), composite.light.over(bounds)
        for band in area.bands():
            x, y = band.inside(frame).centres()
            gain, before = sample(maps, x / zoom_x, y / zoom_y, outside="border").split(3)
            gain = 1 + (gain - 1) * (1 - composite.foreground.over(band))
            shadow, light = band.inside(bounds).crop(shadows), band.inside(bounds).crop(lights)
            # A gain above 1 first lifts the old shadow, and only what is left over becomes light.
            absorbed = torch.minimum(gain, 1 / shadow.clamp(min=1e-3))
            extra = (before * (gain - absorbed) / (1 - before * absorbed).clamp(min=0.02)).clamp_(0, 1)
            dimmed = light * absorbed.clamp(max=1)
            shadow *= absorbed * (1 - light) / (1 - dimmed).clamp(min=1e-3)
            light.copy_(dimmed + extra * (1 - dimmed))
        return replace(composite, shadow=Layer.of(bounds, shadows, 1), light=Layer.of(bounds, lights, 0))


def _effects(before: Tensor, after: Tensor, subject: Tensor, trust: Tensor) -> tuple[Tensor, Tensor]:
    """How much of the change to keep at each pixel, and the cores of what is kept."""
    extent = Extent.of(before)
    small = extent.within(SURVEY)
    before, after, subject, trust = (resize(p, small) for p in (before, after, subject, trust))
    side, solid = max(small), subject > 0.5
    change = blur(after - before, 3 * side / GAIN_BLURS)
    size = change.abs().amax(0, keepdim=True)
    quiet = size[(trust > 0.5) & ~solid]
    noise = max(float((quiet if len(quiet) > small.area / 20 else size).median()), MIN_NOISE)
    core, body = (times * noise + least for times, least in (CORE, BODY))

    near = _distance(solid) < max(2, NEAR * max(Bounds.around(solid).extent))
    cores, kept, darker = (size > core) & ~solid, torch.zeros_like(solid), change.mean(0, keepdim=True) < 0
    # Darker and lighter are followed apart, or noise of both signs would chain across the picture.
    for sign in (darker, ~darker):
        own = cores & sign & (size > core * (1 if sign is darker else LIGHT_CORE))
        bodies = (size > body) & sign & ~solid
        regions = Regions(bodies)
        bodies = regions.select(regions.holding(own))
        groups = Regions(dilate(bodies, round(GAP * side)))
        chosen = groups.holding(bodies & near)
        if sign is darker:
            large = groups.total(own) > MIN_DETACHED * solid.sum()
            chosen |= large & _keeps_detail(before, after, groups, erode(own, 4))
        kept |= bodies & groups.select(chosen)

    # Beyond an effect the change is held under a ceiling that sinks gently, so the fade adds no edge.
    reach = max(1.5 * body / FADE_SLOPE * side, 2)
    weight = torch.where(kept, 1, (body / size.clamp(min=1e-6)).clamp(max=1))
    weight = blur(torch.maximum(weight, solid), 1) * ramp(_distance(kept), reach, 0)
    weight = torch.maximum(weight, dilate(kept, 1))
    return resize(weight, extent), cores & kept


def _distance(mask: Tensor) -> Tensor:
    """From each pixel to the nearest true one."""
    if not mask.any():
        return torch.full(mask.shape, torch.inf)
    return torch.from_numpy(ndimage.distance_transform_edt(~mask[0].numpy())).float()[None]


def _keeps_detail(before: Tensor, after: Tensor, regions: Regions, inside: Tensor) -> Tensor:
    """For each region, whether the scene shows through it, as through a shadow and not a new thing."""
    levels = (luma(before).clamp(min=0) + DARK).log(), (luma(after).clamp(min=0) + DARK).log()
    old, new = (each - blur(each, 1.5) for each in levels)
    alike = (blur(2 * old * new, 1.5) + FLAT) / (blur(old**2 + new**2, 1.5) + FLAT)
    return regions.mean(alike, inside) > SAME_DETAIL
