"""Small pictures for the canvases in `web`."""

import hashlib
from pathlib import Path
from typing import Any

import folder_paths
from torch import Tensor

from ..compositing.files import atomic
from ..compositing.filters import premultiply, resize, thumbnail, unpremultiply
from ..compositing.geometry import Extent
from ..compositing.images import to_pil

FOLDER = "magic-insert"
SIDE = 768


def preview(picture: Tensor) -> dict[str, Any]:
    """A small copy of an RGB or RGBA picture in the temp folder: where it is, and the original's size."""
    extent = Extent.of(picture)
    if len(picture) == 4:
        image = to_pil(unpremultiply(resize(premultiply(picture), extent.within(SIDE // 2))))
    else:
        image = to_pil(thumbnail(picture, SIDE))
    kind = "png" if len(picture) == 4 else "jpeg"
    name = f"{hashlib.sha256(image.tobytes()).hexdigest()[:16]}-{Extent(*image.size)}.{kind}"
    path = Path(folder_paths.get_temp_directory(), FOLDER, name)
    if not path.exists():
        with atomic(path) as partial:
            image.save(partial, kind, quality=88, compress_level=1)
    return {
        "filename": name,
        "subfolder": FOLDER,
        "type": "temp",
        "width": extent.width,
        "height": extent.height,
    }
