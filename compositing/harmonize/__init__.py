"""Making a pasted subject look as if the scene's light fell on it. A classical approximation."""

from dataclasses import replace

import torch
from torch import Tensor

from ..composite import Composite, Layer
from ..filters import blur, luma, premultiply, ramp, resize, sample, thumbnail, unpremultiply
from ..geometry import Bounds, Extent
from .finish import match_finish
from .grade import Swatches, grade

DEFAULT_STRENGTH = 0.7


def harmonize(composite: Composite, strength: float = DEFAULT_STRENGTH) -> Composite:
    """Only the subject changes. `strength` runs from 0, which changes nothing, to 1."""
    if strength == 0:
        return composite
    bounds = composite.whole_subject.bounds.padded(3) & composite.extent.bounds  # room for a softer outline
    rgba = composite.whole_subject.over(bounds).contiguous()
    # The whole cut-out, so that the grade does not shift as the subject slides out of the frame.
    whole = unpremultiply(thumbnail(premultiply(composite.cutout.rgba), 48))
    colour = grade(rgba[:3], Swatches.of(whole[:3], whole[3] + 1e-6), _surroundings(composite), strength)
    colour += _lost_detail(rgba, colour) * 0.6
    colour = _local_light(colour, rgba[3:], composite, bounds, strength)

    # The ground at the feet is as far from the camera as the subject is, so it is as sharp.
    figure, reach = composite.whole_subject.bounds, min(max(bounds.height // 3, 32), 256)
    middle = (figure.left + figure.right) // 2
    feet = Bounds(middle - 2 * reach, figure.bottom - reach, middle + 2 * reach, figure.bottom + reach // 2)
    ground = (feet & composite.extent.bounds).crop(composite.scene)
    rgba = match_finish(torch.cat([colour, rgba[3:]]), ground, strength)
    rgba[:3] *= rgba[3:] > 0
    return replace(composite, whole_subject=Layer.of(bounds, rgba, 0))


def _surroundings(composite: Composite) -> Swatches:
    """The scene's colours, counting most those near the subject."""
    figure, extent = composite.whole_subject.bounds, composite.extent
    # Single pixels, since averaging would invent colours that the scene does not have.
    x, y = Extent(48, 48).bounds.centres()
    x, y = (x * extent.width / 48).long(), (y * extent.height / 48).long()
    distance = torch.hypot(x - (figure.left + figure.right) / 2, y - (figure.top + figure.bottom) / 2)
    reach = max(0.7 * max(figure.extent), 0.1 * max(extent))
    return Swatches.of(composite.scene[:, y, x], 0.12 + torch.exp(-0.5 * (distance / reach) ** 2))


def _lost_detail(rgba: Tensor, graded: Tensor) -> Tensor:
    """The fine contrast that the grade flattened."""
    alpha = rgba[3:]
    change = luma(rgba) - luma(graded)
    total, cover = blur(torch.cat([change * alpha, alpha]), max(1.0, rgba.shape[1] / 160))
    return change - total / cover.clamp(min=1e-3)


def _local_light(
    colour: Tensor, alpha: Tensor, composite: Composite, bounds: Bounds, strength: float
) -> Tensor:
    """Each side of the subject takes the light of what it faces, and a bright backdrop wraps its outline."""
    around = bounds.padded(0.5 * bounds.height) & composite.extent.bounds
    scene = thumbnail(around.crop(composite.scene), 128)
    cover = resize(alpha, bounds.extent.within(128))
    small = Extent.of(cover)
    x, y = small.bounds.centres()
    x, y = bounds.left + x * bounds.width / small.width, bounds.top + y * bounds.height / small.height

    def scene_at(x: Tensor, y: Tensor, softness: float) -> Tensor:
        zoom = scene.shape[2] / around.width
        soft = blur(scene, softness * bounds.height * zoom)
        return sample(soft, (x - around.left) * zoom, (y - around.top) * zoom, outside="border")

    # A blurred silhouette slopes outwards much as the body does.
    slope = blur(cover, 0.05 * small.height)
    outwards_x, outwards_y = (
        -slope.diff(dim=axis, append=slope.narrow(axis, -1, 1))[0] * small.height * 0.05 for axis in (-1, -2)
    )
    faced = scene_at(x + outwards_x * bounds.height, y + outwards_y * bounds.height, 0.12) + 0.08
    average = (faced * cover).sum((1, 2), keepdim=True) / cover.sum().clamp(min=1e-6)
    gain = (faced / average.clamp(min=0.08)).clamp(0.5, 1.8) ** (0.5 * strength)
    # Less of the sky reaches what is close to the ground.
    gain *= 1 - 0.22 * strength * ramp(
        (composite.subject_bounds.bottom - y) / composite.subject_bounds.height, 0.2, 0
    )
    colour = colour * resize(gain, bounds.extent)

    behind = resize(scene_at(x, y, 0.02), bounds.extent)
    rim = (2 * (1 - blur(alpha, max(0.8, bounds.height / 220)))).clamp_(0, 1)
    return colour + (behind - colour).clamp_(min=0) * rim * (0.4 * strength)
