"""The routes behind the page's download button. The page gives names from the catalog, and nothing else."""

from dataclasses import asdict
from typing import Any

from aiohttp import web

from ..models.catalog import MODELS, NODE_MODELS, is_old_host
from ..models.download_queue import DownloadQueue
from ..models.host import folders

_queue = DownloadQueue()


def register() -> None:
    from server import PromptServer

    routes = PromptServer.instance.routes
    routes.get("/magic-insert/models")(_models)
    routes.post("/magic-insert/models/download")(_download)
    routes.post("/magic-insert/models/cancel")(_cancel)


async def _models(_: web.Request) -> web.Response:
    """Every model of the catalog. It reads only the disk, so a size is an estimate until a job has one."""
    return web.json_response([_describe(name) for name in MODELS])


async def _download(request: web.Request) -> web.Response:
    names = (await _body(request)).get("names")
    if not (isinstance(names, list) and all(isinstance(name, str) and name in MODELS for name in names)):
        raise web.HTTPBadRequest(text="`names` must be a list of the names that /magic-insert/models gives.")
    _queue.start(names)
    return await _models(request)


async def _cancel(request: web.Request) -> web.Response:
    await _body(request)
    _queue.cancel()
    return await _models(request)


async def _body(request: web.Request) -> dict[str, Any]:
    # A browser lets any site post a form here, but not JSON.
    if request.content_type != "application/json":
        raise web.HTTPUnsupportedMediaType(text="The body must be application/json.")
    try:
        body = await request.json()
    except ValueError:
        body = None
    if not isinstance(body, dict):
        raise web.HTTPBadRequest(text="The body must be a JSON object.")
    return body


def _describe(name: str) -> dict[str, Any]:
    from comfyui_version import __version__

    first, job = MODELS[name][0], _queue.jobs.get(name)
    # The job is read first, so if it has finished and a file is missing, someone has deleted that file.
    progress = asdict(job) if job else None
    missing = [file for file in MODELS[name] if not folders.find(file.folder, file.name)]
    if progress and progress["state"] == "finished" and missing:
        progress = None
    return {
        "name": name,
        "nodes": [node for node, names in NODE_MODELS.items() if name in names],
        "missing": bool(missing),
        "size": round(sum(file.gigabytes for file in missing) * 1e9),
        "licence": first.licence,
        "repository": first.repository,
        "folder": first.folder,
        "needs_newer_host": first.newer_host and is_old_host(__version__),
        "job": progress,
    }
