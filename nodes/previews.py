"""Small pictures for the canvases in `web`."""

import base64
import hashlib
import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import folder_paths
import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from ..common.files import atomic
from ..compositing.composite import Composite
from ..compositing.filters import dilate, thumbnail
from ..compositing.geometry import Extent
from ..compositing.images import to_pil
from ..compositing.pixel_art import is_pixel_art

FOLDER = "magic-insert"
SIDES = {3: 800, 4: 400}  # roughly, by channels: transparency needs PNG, which is slow
OUTLINE_SIDE = 512
VEIL = 0.62  # over what is not selected

Shown = dict[str, Any]

_MADE = WeakIdKeyDictionary()  # an entry dies with its picture


def for_canvas(shown: dict[str, Any]) -> dict[str, list[str]]:
    """A node's `ui`, for `web/runs.js`. It is text, since Assets counts any dictionary as a file."""
    return {"magic_insert": [json.dumps(shown)]}


def preview(picture: Tensor, side: int = 0) -> Shown:
    """A small copy of an RGB or RGBA picture in the temp folder: where it is, and the original's size."""
    extent = Extent.of(picture)
    step = _step(extent, side := side or SIDES[len(picture)])
    return _written(picture[:, ::step, ::step], extent, side)


def composite_preview(composite: Composite) -> Shown:
    return _written(composite.glimpse(_step(composite.extent, SIDES[3])), composite.extent, SIDES[3])


def input_preview(picture: Tensor, make: Callable[[Tensor], Shown] = preview) -> Shown:
    """For a picture that the host's cache hands over again on each move."""
    made = _MADE.setdefault(picture.untyped_storage(), {})
    key = make, picture.storage_offset(), picture.shape, picture.stride()
    if key not in made or not _path(made[key]["filename"]).exists():
        made[key] = make(picture)
    return made[key]


def _step(extent: Extent, side: int) -> int:
    return max(1, max(extent) // (2 * side))


def _path(name: str) -> Path:
    return Path(folder_paths.get_temp_directory(), FOLDER, name)


def _written(picture: Tensor, extent: Extent, side: int) -> Shown:
    kind, image = "png" if len(picture) == 4 else "jpeg", to_pil(picture)
    image = image.reduce(max(1, round(max(image.size) / side)))
    name = f"{hashlib.sha256(image.tobytes()).hexdigest()[:16]}-{Extent(*image.size)}.{kind}"
    if not (path := _path(name)).exists():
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


def cutout_preview(rgba: Tensor) -> Shown:
    return preview(rgba) | {"pixelArt": is_pixel_art(rgba)}


def mask_preview(mask: Tensor) -> Shown:
    """A picture whose alpha is the mask."""
    return preview(mask.expand(4, -1, -1))


def outline_preview(alpha: Tensor) -> Shown:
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
