"""What Cast Shadow's canvas needs to sketch a shadow between runs. See `web/light.js`."""

from dataclasses import asdict, replace
from typing import Any

import torch

from ..compositing.composite import Composite
from ..compositing.geometry import Extent
from ..compositing.shadow.solid import Solid
from .previews import composite_preview, input_preview, preview

RODS = 56  # along the subject's longer side
SUBJECT_SIDE = 280  # it is seen only while the light is dragged


def sketch(composite: Composite, solid: Solid) -> dict[str, Any]:
    """In the scene's pixels."""
    step = max(1, solid.size // RODS)
    maps = torch.stack(torch.broadcast_tensors(*solid.box.centres(), solid.near[0], solid.far[0]), -1)
    inside = solid.alpha[0] > 0.5
    # The grid goes through the topmost pixel, so that there is always a rod for the shadow's tip.
    grid = tuple(slice(int(at) % step, None, step) for at in inside.nonzero()[0])
    corners = torch.tensor([[0.0, 1, 0], [0, 0, 1]])
    frame = composite.placement.locate(
        corners[0], corners[1], Extent.of(composite.cutout.rgba), composite.extent
    )
    subject = composite.whole_subject if composite.visible_subject.bounds.empty else composite.visible_subject
    shape = {
        "camera": asdict(solid.camera.zoomed(1 / solid.zoom)),
        "rods": (maps[grid][inside[grid]] / solid.zoom).double().round(decimals=1).tolist(),
        "cell": step / solid.zoom,
        "contacts": (solid.contacts / solid.zoom).tolist(),
        "frame": torch.stack(frame, 1).tolist(),
        "corner": subject.bounds[:2],
    }
    others = composite.others
    bare = (
        composite_preview(replace(others[-1], others=others[:-1]))
        if others
        else input_preview(composite.scene)
    )
    return {"bare": bare, "subject": preview(subject.pixels, SUBJECT_SIDE), "shape": shape}
