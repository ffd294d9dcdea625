"""Files in the output folder. They are written in threads, so a picture and its layers go side by side."""

import asyncio
import json
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from threading import Lock
from typing import Any

import folder_paths
import torch
from comfy.cli_args import args
from comfy_api.latest import io
from PIL.PngImagePlugin import PngInfo
from torch import Tensor

from ..common.files import atomic
from ..compositing.composite import Composite
from ..compositing.geometry import Extent
from ..compositing.images import to_pil
from ..compositing.psd import save_psd
from ..models.host import progress
from .base import Menu, Node, composite_input, schema, text
from .batches import paired, pictures

PNG_LEVEL = 1  # twice as quick as Save Image's 4, and a photo's file is no larger
NAMING = {".png": Lock(), ".psd": Lock()}  # or two nodes could take the same name

Item = Tensor | Composite


class SaveNode(Node):
    # The host would make a task of each item of a list, and their files would be numbered in any order.
    lists = ("images", "composite", "filename_prefix")

    @classmethod
    async def execute(cls, **given: Any) -> io.NodeOutput:
        """The host goes on to other nodes while this one waits."""
        return await super().execute(**given)


class SavePicture(SaveNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "MagicInsertSavePicture",
            "Save Picture",
            Menu.FILES,
            "Save Image, but quicker on large pictures. The PNG file holds the workflow.",
            [
                io.Image.Input("images", tooltip="The pictures to save."),
                text("filename_prefix", "magic-insert/picture", "As in Save Image."),
            ],
            [],
            is_output_node=True,
            is_input_list=True,
        )

    @classmethod
    async def run(cls, images: list[Tensor], filename_prefix: list[str]) -> io.NodeOutput:
        metadata, batches = PngInfo(), [pictures("images", batch) for batch in images]
        if cls.hidden and not args.disable_metadata:
            for name, value in ({"prompt": cls.hidden.prompt} | (cls.hidden.extra_pnginfo or {})).items():
                metadata.add_text(name, json.dumps(value))

        def save_png(picture: Tensor, path: Path) -> None:
            with atomic(path) as partial:
                to_pil(picture).save(partial, "png", pnginfo=metadata, compress_level=PNG_LEVEL)

        return io.NodeOutput(ui={"images": await _save(save_png, ".png", filename_prefix, batches)})


class SaveLayers(SaveNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "MagicInsertSaveLayers",
            "Save Layers",
            Menu.FILES,
            "Saves the scene, its subjects and their effects as one layered PSD file in the output folder.",
            [composite_input(), text("filename_prefix", "magic-insert/layers", "As in Save Image.")],
            [],
            is_output_node=True,
            is_input_list=True,
        )

    @classmethod
    async def run(cls, composite: list[tuple[Composite, ...]], filename_prefix: list[str]) -> io.NodeOutput:
        def save(each: Composite, path: Path) -> None:
            save_psd(each, path, progress.stop_if_cancelled)

        return io.NodeOutput(ui={"files": await _save(save, ".psd", filename_prefix, composite)})


async def _save(
    save: Callable[[Any, Path], None], suffix: str, prefixes: list[str], batches: Sequence[Sequence[Item]]
) -> list[dict[str, str]]:
    output = folder_paths.get_output_directory()

    @torch.inference_mode()
    def write(prefix: str, index: int, item: Item) -> dict[str, str]:
        extent = item.extent if isinstance(item, Composite) else Extent.of(item)
        prefix = prefix.replace("%batch_num%", str(index))
        with NAMING[suffix]:
            folder, stem, first, subfolder, _ = folder_paths.get_save_image_path(prefix, output, *extent)
            # The host's count misses some names, as when the prefix ends in a slash.
            paths = (Path(folder, f"{stem}_{number:05}_{suffix}") for number in count(first))
            save(item, path := next(path for path in paths if not path.exists()))
        return {"filename": path.name, "subfolder": subfolder, "type": "output"}

    pairs = paired(pictures=batches, filename_prefix=prefixes)
    jobs, files = [(prefix, *entry) for batch, prefix in pairs for entry in enumerate(batch)], []
    for done, job in enumerate(jobs):
        progress.stop_if_cancelled()
        progress.show(done, len(jobs))
        files.append(await asyncio.to_thread(write, *job))
    return files
