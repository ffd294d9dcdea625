"""Pictures from ComfyUI's own folders."""

import logging
import math
import os
from itertools import islice
from pathlib import Path

import folder_paths
import numpy as np
import torch
from comfy_api.latest import io
from PIL import Image
from torch import Tensor

from ..common.errors import LimitError, MagicInsertError
from ..common.files import key_of
from ..common.picture_files import PictureFile, mask_in_file, picture_suffixes, pictures_in, sort_out
from ..common.picture_reading import frame_count, read_frames
from ..compositing.geometry import Extent
from .base import Menu, Node, schema, with_preview
from .batches import MAX_LIST, MAX_PIXELS, check_list, check_size, image_batch
from .previews import for_canvas
from .sources import from_file

MAX_NAMED = 5  # files in one error


def located(name: str) -> Path:
    """The path that LoadImage would read, if it is inside ComfyUI's folders."""
    relative, base = folder_paths.annotated_filepath(name)
    folder = Path(base or folder_paths.get_input_directory()).absolute()
    path = Path(os.path.normpath(folder / relative))
    if not path.is_relative_to(os.path.normpath(folder)):
        raise MagicInsertError(f"{name} is outside ComfyUI's input folder.")
    return path


def load_image(name: str, frames: int | None = 1) -> tuple[Tensor, Tensor]:
    """A file's first `frames` and their 1 - alpha, like LoadImage. Too large a file is refused unread."""
    _extent(path := located(name))
    found = list(islice(read_frames(path), frames))
    # A GIF's frames may gain transparency on the way.
    images = image_batch([torch.from_numpy(frame).movedim(-1, 0)[:3] for frame in found])
    if all(frame.shape[-1] == 3 for frame in found):
        return images, torch.zeros(len(found), 64, 64)
    alphas = [frame[..., 3] if frame.shape[-1] == 4 else np.ones_like(frame[..., 0]) for frame in found]
    return images, 1 - torch.from_numpy(np.stack(alphas))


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


class LoadPicture(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        files, suffixes = Path(folder_paths.get_input_directory()).glob("[!.]*"), picture_suffixes()
        names = sorted(path.name for path in files if path.suffix.lower() in suffixes)
        return schema(
            "MagicInsertLoadPicture",
            "Load Picture",
            Menu.FILES,
            "Load Image, but upright and in sRGB, whatever the file's orientation tag and colour profile.",
            [
                io.Combo.Input(
                    "image", names, upload=io.UploadType.image, tooltip="A file in the input folder."
                )
            ],
            [
                io.Image.Output(display_name="image", tooltip="An animation gives a batch."),
                io.Mask.Output(display_name="mask", tooltip="1 where it is transparent or painted on."),
            ],
        )

    @classmethod
    def validate_inputs(cls, image: str | None = None) -> bool | str:
        try:
            return image is None or bool(_extent(located(image)))
        except MagicInsertError as error:
            return str(error)

    @classmethod
    def fingerprint_inputs(cls, image: str | None = None) -> str | float:
        return math.nan if image is None else key_of(located(image).read_bytes())

    @classmethod
    def run(cls, image: str) -> io.NodeOutput:
        return io.NodeOutput(*load_image(image, None))


class LoadPictures(Node):
    @classmethod
    def define_schema(cls) -> io.Schema:
        node = schema(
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
        return with_preview(node)

    @classmethod
    def fingerprint_inputs(cls, folder: str | None = None) -> str | float:
        return folder_fingerprint(None if folder is None else located(folder.strip()))

    @classmethod
    def run(cls, folder: str) -> io.NodeOutput:
        entries = _entries(folder := folder.strip())
        check_list("folder", [_extent(entry.picture) for entry in entries], MAX_LIST)
        images, masks = map(list, zip(*(_with_mask(folder, entry) for entry in entries), strict=True))
        for note in (notes := _skipped(folder)):
            logging.warning("Load Pictures, in input/%s: %s", folder, note)
        return io.NodeOutput(
            images, masks, ui=for_canvas({"note": "\n".join(notes), "doubtful": bool(notes)})
        )


def _skipped(folder: str) -> list[str]:
    return [f"Skipped {path.name}: {reason}." for path, reason in sort_out(located(folder))[1].items()]


def _entries(folder: str) -> list[PictureFile]:
    if not (entries := pictures_in(located(folder)) if folder else []):
        advice = (folder and _skipped(folder)[:MAX_NAMED]) or [
            "Set `folder` to one inside ComfyUI's input folder."
        ]
        raise MagicInsertError(f"There are no pictures in input/{folder}. {' '.join(advice)}")
    return entries


def _extent(path: Path) -> Extent:
    try:
        with Image.open(path) as header:
            check_size(path.name, extent := Extent(*header.size), frame_count(header))
    except Image.DecompressionBombError:
        raise LimitError(
            f"{path.name} is too large. A picture must be under {MAX_PIXELS // 10**6} megapixels."
        ) from None
    except OSError as error:
        raise MagicInsertError(f"{path.name} is missing, or is not a picture.") from error
    return extent


def _with_mask(folder: str, entry: PictureFile) -> tuple[Tensor, Tensor]:
    image, clear = load_image(name := f"{folder}/{entry.picture.name}")
    from_file(image, name)
    if entry.mask is not None:
        drawn, clear = load_image(f"{folder}/{entry.mask.name}")
        return image, torch.from_numpy(
            mask_in_file(drawn[..., :3].float().numpy(), (1 - clear).float().numpy())
        )
    # Without transparency it stays LoadImage's blank, which every node reads as no mask.
    return image, 1 - clear if clear.max() >= 0.1 else clear.new_zeros(1, 64, 64)
