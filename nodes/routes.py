"""The one HTTP route: a preview of an input picture, for the canvas to show before a run."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, cast, get_args

import folder_paths
import nodes
from aiohttp import web
from PIL import Image

from ..compositing.cutout import cut_out
from ..compositing.errors import MagicInsertError
from ..compositing.geometry import Extent
from ..compositing.masks import Polarity
from .batches import check_size, masks, pictures
from .previews import preview


def register() -> None:
    from server import PromptServer

    PromptServer.instance.routes.get("/magic-insert/preview")(_preview)


async def _preview(request: web.Request) -> web.Response:
    """`image` is a LoadImage value. `marks` asks for its cut-out, and `alpha` to use the file's alpha."""
    name, marks = request.query.get("image", ""), request.query.get("marks")
    if marks not in (None, *get_args(Polarity)):
        raise web.HTTPBadRequest(text="`marks` is not one of Deshadow Paste's choices.")
    try:
        result = await asyncio.to_thread(_load, name, cast(Polarity | None, marks), "alpha" in request.query)
    except (OSError, Image.DecompressionBombError, ValueError) as error:
        reason = (
            str(error)
            if isinstance(error, MagicInsertError)
            else "That is not a picture in ComfyUI's folders."
        )
        return web.json_response({"error": reason})
    return web.json_response(result)


def _load(name: str, marks: Polarity | None, alpha: bool) -> dict[str, Any]:
    relative, base = folder_paths.annotated_filepath(name)
    folder = Path(base or folder_paths.get_input_directory()).absolute()
    path = Path(os.path.normpath(folder / relative))
    if not path.is_relative_to(os.path.normpath(folder)):
        raise FileNotFoundError(name)
    with Image.open(path) as header:
        check_size("image", Extent(*header.size), getattr(header, "n_frames", 1))
    images, mask = nodes.LoadImage().load_image(name)
    picture = pictures("image", images[:1])[0]
    if marks is not None:
        # The run will say what is wrong, or will get a better mask from a model.
        with suppress(MagicInsertError):
            return preview(cut_out(picture, masks("mask", mask)[0] if alpha else None, marks).rgba)
    return preview(picture[:3])
