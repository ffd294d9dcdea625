"""Generating a pasted subject's shadows and reflections (Magic Insert, section 3.4)."""

from typing import Any

import torch

from ...compositing.composite import Composite
from ..host.family import Role
from ..host.sampling import Sampling
from .carry import CUT_SHORT, Outcome, carry_back
from .editor import Editor
from .window import Window

PLAIN_DENOISE = 0.35  # a plain model knows the scene only from its start, so most of that must survive
SOLID_ALPHA = 0.98  # below this a pixel is on the subject's soft edge, and shows some ground
WIDER = 4  # times the usual margins, for a second pass when a shadow runs out of the first crop


def insert(
    composite: Composite,
    editor: Editor,
    positive: Any,
    negative: Any,
    settings: Sampling,
    resolution: int,
    relight: float,
) -> Outcome:
    """Repaint the ground round the subject, and keep only the change in its light."""
    plain = editor.role is Role.PLAIN

    def paint(reach: float) -> Outcome:
        window = Window.around(composite if plain else composite.without_effects(), resolution, reach)
        start = free = None
        if plain:  # it would repaint everything, so it is masked to the ground and any relit subject
            free = torch.where(window.alpha < SOLID_ALPHA, window.ground > 0, relight > 0).float()
        elif settings.denoise < 1:
            start = Window.around(composite, resolution, reach).picture
        output = editor.edit(window.picture, window.alpha, positive, negative, settings, start, free)
        return carry_back(window, output, relight, window.ground if plain else None)

    outcome = paint(1)
    if CUT_SHORT in outcome.doubts and (wider := paint(WIDER)).grounded:
        outcome = wider
    return outcome.or_drawn(composite)
