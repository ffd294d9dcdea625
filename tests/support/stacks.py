"""Finished composites, and comparing them as saved files."""

import random

import numpy as np

from magic_insert.compositing.filters import quantize, resize
from magic_insert.compositing.geometry import Extent
from magic_insert.nodes.effects import CastShadow, Harmonize
from pictures import noise_scene, paste


def finished(seed, count=1, *, hidden=False):
    """Image and composite of overlapping subjects with every effect. `hidden` paints a soft foreground."""
    draw, scene, composite = random.Random(seed), quantize(noise_scene(seed=seed)), None
    inputs = (
        {"occlusion": (resize(noise_scene(8, 6, seed)[..., 0], Extent(320, 240)) * 6 - 4).clamp(0, 1)}
        if hidden
        else {}
    )
    x, y = draw.random(), draw.uniform(0.4, 1)
    for _ in range(count):
        shape = {"size": draw.uniform(0.2, 0.8), "rotation": draw.uniform(-30, 30)}
        pasted = paste(scene=scene, composite=composite, x=x, y=y, **shape, **inputs)[2]
        light = {"light": "manual", "direction": draw.uniform(-180, 180), "reflection": draw.uniform(0.2, 1)}
        image, composite = CastShadow.execute(
            composite=Harmonize.execute(composite=pasted).args[1], **light
        ).args
        x, y, inputs = x + (0.5 - x) * 0.3 * draw.random(), y + draw.uniform(-0.1, 0.1), {}
    return image, composite


def as_saved(image):
    """As Save Image writes it."""
    return np.clip(255 * image[0].numpy(), 0, 255).astype(np.uint8)


def worst(a, b):
    return np.abs(np.asarray(a, int) - np.asarray(b, int)).max()
