"""The route behind the canvases of Select Subject and Select Foreground: an outline for each click."""

import asyncio
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import torch
from aiohttp import web
from pydantic import Field, TypeAdapter, ValidationError

from ..common.errors import BusyError, MagicInsertError
from ..compositing.cutout import cut_out
from ..compositing.cutout.edge import adjust_edge
from ..compositing.cutout.masks import Polarity, is_placeholder
from ..compositing.filters import resize
from ..compositing.geometry import Extent
from ..models.selection.networks import CanvasNetworks
from ..models.selection.picks import fingerprint, parse, picks_for
from ..models.selection.selector import ForegroundSelector, MaskUse, SubjectSelector
from .batches import masks, pictures
from .load_pictures import count_in, folder_fingerprint, load_from, located
from .previews import cutout_preview, mask_preview, preview
from .routes import reason_for
from .select import MAX_CHOKE, MAX_FEATHER, Selector, described, select_one

SIDE = 2048  # a picture is kept between clicks, at no more than this size


@dataclass(frozen=True)
class Source:
    kind: Literal["subject", "foreground"]
    image: str  # a LoadImage value, or a folder and a slash
    index: int = Field(0, ge=0)  # in the folder
    masked: bool = False  # the loader's mask is wired in too
    mask_marks: Polarity = "auto"
    mask_use: MaskUse = "auto"


@dataclass(frozen=True)
class Question:
    source: Source
    picks: str = ""
    stage: Literal["picture", "sketch", "matte"] = "matte"  # each is slower than the last
    choke: int = Field(0, ge=-MAX_CHOKE, le=MAX_CHOKE)
    feather: float = Field(0, ge=0, le=MAX_FEATHER)


_QUESTION = TypeAdapter(Question)


def register() -> None:
    from server import PromptServer

    PromptServer.instance.routes.post("/magic-insert/select")(_select)


async def _select(request: web.Request) -> web.Response:
    try:
        question = _QUESTION.validate_json(await request.read())
    except ValidationError as error:
        raise web.HTTPBadRequest(text=str(error)) from None
    return web.json_response(await asyncio.to_thread(_answer, question))


@torch.inference_mode()
def _answer(question: Question) -> dict[str, Any]:
    source, answer = question.source, {}
    try:
        path = located(source.image)
        selector, zoom, shown = _opened(
            source, folder_fingerprint(path) if path.is_dir() else path.stat().st_mtime_ns
        )
        answer = dict(shown)
        if question.stage == "picture":
            return answer
        sketch = question.stage == "sketch"
        own, entries = bytes.fromhex(shown["picture"]), parse(question.picks)
        picks = picks_for(own, entries)
        stray = shown["count"] == 1 and any(entries) and not picks
        selection = select_one(selector, picks, stray=stray, sketch=sketch)
        zoom *= selection.alpha.shape[2] / selector.picture.shape[2]
        alpha = adjust_edge(selection.alpha, round(question.choke * zoom), question.feather * zoom)
        answer |= described(selection, alpha, picks.picture or own)
        if source.kind == "subject" and not sketch:
            answer["subject"] = cutout_preview(cut_out(selector.picture, alpha, "subject").rgba)
        if source.kind == "foreground":
            answer["front"] = mask_preview(alpha)
    except (OSError, MagicInsertError) as error:
        # A file that cannot be read may still be uploading.
        answer |= {"error": reason_for(error), "retry": not answer or isinstance(error, BusyError)}
    return answer


@lru_cache(maxsize=4)
def _opened(source: Source, version: object) -> tuple[Selector, float, dict[str, Any]]:
    """`version` changes with the file."""
    image, clear = load_from(source.image, source.index)
    whole, mask = pictures("image", image)[0], masks("mask", clear)[0] if source.masked else None
    picture = resize(whole, Extent.of(whole).within(SIDE))
    if mask is not None and not is_placeholder(mask):
        mask = resize(mask, Extent.of(mask).within(SIDE))
    networks = CanvasNetworks()
    selector = (
        SubjectSelector(networks, picture, mask, source.mask_marks, source.mask_use)
        if source.kind == "subject"
        else ForegroundSelector(networks, picture, mask)
    )
    shown = {
        "scene": preview(picture),
        "picture": fingerprint(picture).hex(),
        "count": count_in(source.image),
    }
    return selector, picture.shape[2] / whole.shape[2], shown
