"""Repainting a pasted subject where it stands, with its shadow, in one pass. This is not in the paper."""

from typing import Any

import torch
from torch import Tensor

from ...common.errors import UnsupportedModelError
from ...compositing.composite import Composite
from ...compositing.filters import dilate, on_white, resize
from ...compositing.geometry import Bounds, Extent
from ..host import conditioning, sampling
from ..host.family import Role
from .carry import Outcome
from .editor import Editor
from .insert import PLAIN_DENOISE
from .retake import carry_subject
from .window import MULTIPLE, Window

RESTYLE_DENOISE = 0.6  # for a plain model: enough for a new surface, and too little for a new pose
ROOM = 0.08  # of the subject's longer side: how far a plain model may move its outline
REFERENCE = 0.75  # of the resolution. The original is then still larger than the subject is in the crop
REFERENCE_MARGIN = 0.06  # of its longer side


def restyle(
    composite: Composite,
    editor: Editor,
    positive: Any,
    negative: Any,
    settings: sampling.Sampling,
    resolution: int,
) -> Outcome:
    if editor.role is Role.INPAINT:
        raise UnsupportedModelError(
            "Restyle takes an edit model, or a plain SDXL or SD1.5 model. This one is for inpainting."
        )
    plain = editor.role is Role.PLAIN
    window = Window.around(composite if plain else composite.without_effects(), resolution)
    start = free = limit = None
    if plain:
        side = max(Bounds.around(window.alpha > 0).extent)
        subject = dilate(window.alpha > 0, round(ROOM * side)).float()
        # The ground is let go only for the last steps, which refine the drawn shadow and keep the scene.
        free = torch.maximum(subject, window.ground * min(1, PLAIN_DENOISE / settings.denoise))
        editor, limit = editor.graded(), window.ground
    else:
        latent = sampling.encode(editor.vae, _original(composite, resolution))
        positive, negative = (
            each and conditioning.with_reference(each, latent) for each in (positive, negative)
        )
        start = Window.around(composite, resolution).picture if settings.denoise < 1 else None
    output = editor.edit(window.picture, window.alpha, positive, negative, settings, start, free)
    return carry_subject(window, output[:3], composite, limit).or_drawn(composite)


def _original(composite: Composite, resolution: int) -> Tensor:
    """The cut-out as it came, on white, facing the way that it was pasted."""
    rgba = composite.cutout.rgba.flip(-1) if composite.placement.flip else composite.cutout.rgba
    margin = round(REFERENCE_MARGIN * max(Extent.of(rgba)))
    picture = torch.nn.functional.pad(on_white(rgba, rgba[3:]), [margin] * 4, value=1)
    return resize(picture, Extent.of(picture).at_resolution(round(REFERENCE * resolution), MULTIPLE))
