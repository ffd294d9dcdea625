"""What Deshadow Paste's canvas needs to show a subject behind things, wherever it is dragged."""

from typing import Any

import torch
from torch import Tensor

from ..compositing.composite import Composite
from ..compositing.depth import EDGE, SMALL, Depth
from ..compositing.filters import thumbnail
from .previews import cutout_preview, input_preview, mask_preview


def placement_view(composite: Composite) -> dict[str, Any]:
    """For `web/stack.js`."""
    painted, depth = composite.foreground.painted, composite.foreground.depth
    return {
        "scene": input_preview(composite.scene),
        "subject": input_preview(composite.cutout.rgba, cutout_preview),
        "occlusion": None if painted is None else input_preview(painted, mask_preview),
        "depth": depth and mask_preview(_hiding_rows(depth)),
    }


def _hiding_rows(depth: Depth) -> Tensor:
    """Each point hides a subject whose feet are above this share of the scene's height."""
    limit, feet = depth.ground + depth.margin * (1 + EDGE) / 2, depth.feet
    # Made to rise, outwards from the feet, where it stays exact.
    limit = torch.cat(
        [limit[: feet + 1].flip(0).cummin(0).values.flip(0)[:-1], limit[feet:].cummax(0).values]
    )
    rows = torch.searchsorted(limit, (depth.sign * thumbnail(depth.picture, SMALL)).contiguous())
    return rows * (rows > torch.arange(len(limit))[:, None]) / len(limit)
