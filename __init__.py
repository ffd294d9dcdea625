"""Magic Insert for ComfyUI: put a subject into a scene of any style."""

from typing import Any

WEB_DIRECTORY = "./web"


async def comfy_entrypoint() -> Any:
    # Imported here so that `compositing` can be used without ComfyUI.
    from .nodes import MagicInsert

    return MagicInsert()
