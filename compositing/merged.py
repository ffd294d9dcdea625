"""All the subjects of a composite as one layer of each kind."""

from dataclasses import replace

import torch
from torch import Tensor

from .composite import Composite
from .filters import premultiply, unpremultiply
from .layer import NO_LIGHT, NO_SHADOW, Layer, around


def merged_subject(composite: Composite) -> Layer:
    """RGBA, for normal mode."""
    layers = [each.visible_subject for each in composite.subjects]
    if len(layers) == 1:
        return layers[0]
    bounds = around(layers)
    pixels = torch.zeros(4, bounds.height, bounds.width)
    for layer in layers:
        if not layer.bounds.empty:
            layer.bounds.inside(bounds).crop(pixels).mul_(1 - layer.pixels[3:]).add_(
                premultiply(layer.pixels)
            )
    return Layer.of(bounds, unpremultiply(pixels), 0)


def merged_effects(composite: Composite) -> tuple[Layer, Layer]:
    """A layer for multiply mode, and one for screen mode above it."""
    if not composite.others:
        return composite.shadow, composite.light
    bounds = composite.effect_bounds
    # Any run of multiplies and screens takes the scene to scene * kept + added.
    kept, added = NO_SHADOW.over(bounds), NO_LIGHT.over(bounds)
    for each in composite.subjects:
        light = each.light.over(bounds)
        left = each.shadow.over(bounds) * (1 - light)
        kept, added = kept * left, added * left + light
    return Layer.of(bounds, torch.where(added < 1, kept / (1 - added), 1), 1), Layer.of(bounds, added, 0)


def merged_shading(composite: Composite) -> tuple[Layer, Layer]:
    """Multiply and screen layers that give the picture when they lie over the unshaded subjects."""
    bounds = around(each.visible_subject for each in composite.subjects if each.shading)
    if bounds.empty:
        return NO_SHADOW, NO_LIGHT
    # From the two pictures, so that a soft edge needs no clipping mask.
    darker, lighter = difference(unshaded(composite).render(bounds), composite.render(bounds))
    return Layer.of(bounds, darker, 1), Layer.of(bounds, lighter, 0)


def unshaded(composite: Composite) -> Composite:
    return composite.for_each(lambda each: replace(each, shading=None))


def difference(before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
    """What to multiply `before` by, and to screen it with, to get `after`."""
    darker = (after / before).nan_to_num_(1).clamp_(max=1)
    return darker, ((after - before) / (1 - before)).nan_to_num_(0).clamp_(min=0)
