"""The routes that show pictures, folders and subjects on a node before any run."""

import asyncio
import io
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, cast, get_args

import torch
from aiohttp import web
from PIL import Image

from ..common.errors import MagicInsertError, ModelFileError
from ..common.picture_files import picture_suffixes, pictures_in
from ..compositing.cutout import cut_out
from ..compositing.cutout.masks import Polarity
from ..compositing.filters import on_white, thumbnail
from ..compositing.images import to_pil
from ..compositing.painted import painted_part
from ..models.subject.trained import SUBJECTS, Subject
from .batches import MAX_LIST, masks, pictures
from .load_pictures import load_from, load_image, located
from .previews import cutout_preview, mask_preview, preview

THUMBNAIL_SIDE = 256


def register() -> None:
    from server import PromptServer

    PromptServer.instance.routes.get("/magic-insert/preview")(_preview)
    PromptServer.instance.routes.get("/magic-insert/thumbnail")(_answering(_thumbnail))
    PromptServer.instance.routes.get("/magic-insert/folder")(_answering(_folder))
    PromptServer.instance.routes.get("/magic-insert/subject")(_answering(_subject))


def _answering(answer: Callable[[str], web.Response]) -> Callable[[web.Request], Awaitable[web.Response]]:
    """A route that reads the file or folder in its query's `name`."""

    async def route(request: web.Request) -> web.Response:
        try:
            return await asyncio.to_thread(answer, request.query.get("name", ""))
        except (OSError, Image.DecompressionBombError, ValueError) as error:
            return web.json_response({"error": reason_for(error)})

    return route


def _thumbnail(name: str) -> web.Response:
    images, clear = load_image(name)
    picture = thumbnail(pictures("image", images)[0], THUMBNAIL_SIDE)
    if clear.any():
        picture = on_white(picture, 1 - thumbnail(clear.float(), THUMBNAIL_SIDE))
    to_pil(picture).save(buffer := io.BytesIO(), "jpeg", quality=85)
    return web.Response(body=buffer.getvalue(), content_type="image/jpeg")


def _folder(name: str) -> web.Response:
    """The folders that have pictures, two deep, and the pictures in this one."""
    home, suffixes = located(""), picture_suffixes()
    found = (path for depth in ("[!.]*", "[!.]*/[!.]*") for path in home.glob(depth) if path.is_dir())
    full = (path for path in found if any(file.suffix.lower() in suffixes for file in path.glob("[!.]*")))
    listed = {"folders": sorted((path.relative_to(home).as_posix() for path in full), key=str.casefold)}
    try:
        entries = pictures_in(located(name))[:MAX_LIST] if name else []
    except MagicInsertError as error:
        return web.json_response(listed | {"error": str(error)})
    files = [{"name": each.picture.name, "changed": each.picture.stat().st_mtime} for each in entries]
    return web.json_response(listed | {"files": files})


def _subject(name: str) -> web.Response:
    if name not in SUBJECTS.names():
        raise ModelFileError(f"{name} is not in models/loras/subjects.")
    subject = Subject.load(SUBJECTS.locate(name))
    about = f"{subject.record.noun}, {subject.record.family}, {len(subject.losses)} steps"
    return web.json_response({"thumbnail": subject.thumbnail, "note": f"{about}\n{subject.usage}"})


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
