"""The route that gives a preview of an input picture, for the canvas to show before a run."""

import asyncio
from contextlib import suppress
from typing import Any, cast, get_args

import torch
from aiohttp import web
from PIL import Image

from ..common.errors import MagicInsertError
from ..compositing.cutout import cut_out
from ..compositing.cutout.masks import Polarity
from ..compositing.painted import painted_part
from .batches import masks, pictures
from .load_pictures import load_from
from .previews import cutout_preview, mask_preview, preview


def register() -> None:
    from server import PromptServer

    PromptServer.instance.routes.get("/magic-insert/preview")(_preview)


async def _preview(request: web.Request) -> web.Response:
    """`image` is a loader's file, or a folder and a slash.

    `marks` asks for its cut-out, and `alpha` to use the file's alpha.
    `painted` asks for what is painted on it in the mask editor.
    """
    name, marks = request.query.get("image", ""), request.query.get("marks")
    if marks not in (None, *get_args(Polarity)):
        raise web.HTTPBadRequest(text="`marks` is not one of Deshadow Paste's choices.")
    try:
        if "painted" in request.query:
            return web.json_response(await asyncio.to_thread(_painted, name))
        result = await asyncio.to_thread(_load, name, cast(Polarity | None, marks), "alpha" in request.query)
    except (OSError, Image.DecompressionBombError, ValueError) as error:
        return web.json_response({"error": reason_for(error)})
    return web.json_response(result)


def reason_for(error: Exception) -> str:
    return (
        str(error) if isinstance(error, MagicInsertError) else "That is not a picture in ComfyUI's folders."
    )


def _painted(name: str) -> dict[str, Any]:
    images, mask = load_from(name)
    painted = painted_part(pictures("image", images)[0], masks("mask", mask)[0], "occlusion")
    return mask_preview(torch.zeros(1, 1, 1) if painted is None else painted)


def _load(name: str, marks: Polarity | None, alpha: bool) -> dict[str, Any]:
    images, mask = load_from(name)
    picture = pictures("image", images)[0]
    if marks is not None:
        # The run will say what is wrong, or will get a better mask from a model.
        with suppress(MagicInsertError):
            return cutout_preview(cut_out(picture, masks("mask", mask)[0] if alpha else None, marks).rgba)
    return preview(picture[:3])
