"""Schemas, tooltips and wiring. The maths is in `models` and `compositing`."""

import shutil
from contextlib import suppress
from pathlib import Path

import folder_paths
from comfy_api.latest import ComfyExtension, io

from ..models.host import folders
from . import routes
from .effects import CastShadow, Harmonize
from .insert import BootstrappedInsert
from .layers import SaveLayers, SplitLayers
from .paste import DeshadowPaste
from .style import StyleInject
from .subject import LoadSubject, PersonalizeSubject

SAMPLES = Path(__file__).parents[1] / "samples"
NODES: list[type[io.ComfyNode]] = [
    PersonalizeSubject,
    LoadSubject,
    StyleInject,
    DeshadowPaste,
    Harmonize,
    CastShadow,
    BootstrappedInsert,
    SplitLayers,
    SaveLayers,
]


class MagicInsert(ComfyExtension):
    def __init__(self) -> None:
        # Not in `on_load`, which older hosts never call.
        folders.register("ipadapter")
        routes.register()
        # The example workflows open with these, and LoadImage reads only from the input folder.
        for sample in SAMPLES.glob("magic-insert-*"):
            target = Path(folder_paths.get_input_directory(), sample.name)
            if not target.exists():
                with suppress(OSError):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(sample, target)

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return NODES
