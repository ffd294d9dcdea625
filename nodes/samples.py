"""The templates' pictures. Loaders read only from the input folder, so they are copied there."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import folder_paths
from aiohttp import web

from ..common.files import atomic
from ..models.host import folders

SAMPLES = Path(__file__).parents[1] / "samples"


def register() -> None:
    """All are copied at the first start. One that is deleted comes back only for a workflow that names it."""
    from server import PromptServer

    PromptServer.instance.add_on_prompt_handler(_before_a_run)
    PromptServer.instance.routes.post("/magic-insert/samples")(_on_opening)
    if not (copied := folders.cache("samples-copied")).exists():
        restore(sample.name for sample in SAMPLES.iterdir())
        with suppress(OSError), atomic(copied) as partial:
            partial.touch()


def restore(values: Iterable[object]) -> list[str]:
    """Copy the missing samples that these widget values name, and list them."""
    named, home = {value for value in values if isinstance(value, str)}, folder_paths.get_input_directory()
    # A folder that has any file left is as the artist wants it.
    missing = [
        sample
        for sample in SAMPLES.iterdir()
        if sample.name in named
        and not ((there := Path(home, sample.name)).is_file() or any(there.glob("[!.]*")))
    ]
    for sample in missing:
        for file in sample.iterdir() if sample.is_dir() else [sample]:
            with suppress(OSError), atomic(home / file.relative_to(SAMPLES)) as partial:
                shutil.copyfile(file, partial)
    return [sample.name for sample in missing]


def _before_a_run(request: dict[str, Any]) -> dict[str, Any]:
    nodes = request.get("prompt", {}).values()
    restore(value for node in nodes for value in node.get("inputs", {}).values())
    return request


async def _on_opening(request: web.Request) -> web.Response:
    return web.json_response(restore(await request.json()))
