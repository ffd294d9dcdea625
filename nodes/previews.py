"""Small pictures for the canvases in `web`."""

import base64
import hashlib
import io
import json
from pathlib import Path
from typing import Any

import folder_paths
import torch
from torch import Tensor

from ..common.files import atomic
from ..compositing.filters import dilate, thumbnail
from ..compositing.geometry import Extent
from ..compositing.images import to_pil
from ..compositing.pixel_art import is_pixel_art

FOLDER = "magic-insert"
SIDE = 800  # roughly
OUTLINE_SIDE = 512
VEIL = 0.62  # over what is not selected


def for_canvas(shown: dict[str, Any]) -> dict[str, list[str]]:
    """A node's `ui`, for `web/runs.js`. It is text, since Assets counts any dictionary as a file."""
    return {"magic_insert": [json.dumps(shown)]}


def preview(picture: Tensor) -> dict[str, Any]:
    """A small copy of an RGB or RGBA picture in the temp folder: where it is, and the original's size."""
    extent = Extent.of(picture)
    kind, side = ("png", SIDE // 2) if len(picture) == 4 else ("jpeg", SIDE)
    stride = max(1, max(extent) // (2 * side))
    image = to_pil(picture[:, ::stride, ::stride])
    image = image.reduce(max(1, round(max(image.size) / side)))
    name = f"{hashlib.sha256(image.tobytes()).hexdigest()[:16]}-{Extent(*image.size)}.{kind}"
    path = Path(folder_paths.get_temp_directory(), FOLDER, name)
    if not path.exists():
        # Through bytes, since Pillow's JPEG writer does not notice a full disk.
        image.save(buffer := io.BytesIO(), kind, quality=88, compress_level=1)
        with atomic(path) as partial:
            partial.write_bytes(buffer.getvalue())
    return {
        "filename": name,
        "subfolder": FOLDER,
        "type": "temp",
        "width": extent.width,
        "height": extent.height,
    }


def cutout_preview(rgba: Tensor) -> dict[str, Any]:
    return preview(rgba) | {"pixelArt": is_pixel_art(rgba)}


def mask_preview(mask: Tensor) -> dict[str, Any]:
    """A picture whose alpha is the mask."""
    return preview(mask.expand(4, -1, -1))


def outline_preview(alpha: Tensor) -> dict[str, Any]:
    """A veil over all but a selection, with a line round it. It is sent inline, to save a request."""
    small = thumbnail(alpha, OUTLINE_SIDE)
    inside = small > small.max() / 2
    line = (dilate(inside, 1) & ~inside).float()
    veil = torch.maximum(line, VEIL * (1 - small) * inside.any())
    to_pil(torch.cat([line, veil])).save(buffer := io.BytesIO(), "png", compress_level=1)
    data = buffer.getvalue()
    return {
        "filename": hashlib.sha256(data).hexdigest()[:16],
        "data": f"data:image/png;base64,{base64.b64encode(data).decode()}",
    }
