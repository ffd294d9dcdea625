"""Pictures from ComfyUI's own folders."""

import math
import os
from pathlib import Path

import folder_paths
import nodes
import torch
from comfy_api.latest import io
from PIL import Image
from torch import Tensor

from ..common.errors import LimitError, MagicInsertError
from ..common.picture_files import PictureFile, mask_in_file, pictures_in
from ..compositing.geometry import Extent
from .base import Menu, Node, schema
from .batches import MAX_LIST, MAX_PIXELS, check_list, check_size


def located(name: str) -> Path:
    """The path that LoadImage would read, if it is inside ComfyUI's folders."""
    relative, base = folder_paths.annotated_filepath(name)
    folder = Path(base or folder_paths.get_input_directory()).absolute()
    path = Path(os.path.normpath(folder / relative))
    if not path.is_relative_to(os.path.normpath(folder)):
        raise MagicInsertError(f"{name} is outside ComfyUI's input folder.")
    return path


def load_image(name: str) -> tuple[Tensor, Tensor]:
    """LoadImage's first frame and its 1 - alpha. Too large a file is refused unread."""
    _extent(located(name))
    images, masks = nodes.LoadImage().load_image(name)
    return images[:1], masks[:1]


def load_from(name: str, index: int = 0) -> tuple[Tensor, Tensor]:
    """A picture and its mask, by a LoadImage value, or by a folder and a slash and its place there."""
    if not name.endswith("/"):
        return load_image(name)
    entries = _entries(name.rstrip("/"))
    return _with_mask(name, entries[index % len(entries)])


def count_in(name: str) -> int:
    return len(_entries(name.rstrip("/"))) if name.endswith("/") else 1


def folder_fingerprint(folder: Path | None) -> str | float:
    """Changes when any file in the folder does, so that a node that reads it runs again."""
    if folder is None:  # its name is wired in, and the host does not say what it is
        return math.nan
    return repr([(path.name, path.stat().st_mtime_ns) for path in sorted(folder.glob("*.*"))])


class LoadPictures(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return schema(
            "MagicInsertLoadPictures",
            "Load Pictures",
            Menu.FILES,
            "Loads a folder of pictures of any sizes, with their masks, as lists.",
            [io.String.Input("folder", default="", tooltip="A folder inside ComfyUI's input folder.")],
            [
                io.Image.Output(display_name="images", tooltip="In order of name.", is_output_list=True),
                io.Mask.Output(
                    display_name="masks",
                    tooltip="From NAME-mask.png, or a NAME.png beside NAME.jpg, or transparency.",
                    is_output_list=True,
                ),
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, folder: str | None = None) -> str | float:
        return folder_fingerprint(None if folder is None else located(folder.strip()))

    @classmethod
    def run(cls, folder: str) -> io.NodeOutput:
        entries = _entries(folder := folder.strip())
        check_list("folder", [_extent(entry.picture) for entry in entries], MAX_LIST)
        return io.NodeOutput(*map(list, zip(*(_with_mask(folder, entry) for entry in entries), strict=True)))


def _entries(folder: str) -> list[PictureFile]:
    if not (entries := pictures_in(located(folder)) if folder else []):
        raise MagicInsertError(
            f"There are no pictures in input/{folder}. Set `folder` to one inside ComfyUI's input folder."
        )
    return entries


def _extent(path: Path) -> Extent:
    try:
        with Image.open(path) as header:
            check_size(path.name, extent := Extent(*header.size), getattr(header, "n_frames", 1))
    except Image.DecompressionBombError:
        raise LimitError(
            f"{path.name} is too large. A picture must be under {MAX_PIXELS // 10**6} megapixels."
        ) from None
    except OSError as error:
        raise MagicInsertError(f"{path.name} is missing, or is not a picture.") from error
    return extent


def _with_mask(folder: str, entry: PictureFile) -> tuple[Tensor, Tensor]:
    image, clear = load_image(f"{folder}/{entry.picture.name}")
    if entry.mask is not None:
        drawn, clear = load_image(f"{folder}/{entry.mask.name}")
        return image, torch.from_numpy(
            mask_in_file(drawn[..., :3].float().numpy(), (1 - clear).float().numpy())
        )
    # Without transparency it stays LoadImage's blank, which every node reads as no mask.
    return image, 1 - clear if clear.max() >= 0.1 else clear.new_zeros(1, 64, 64)
