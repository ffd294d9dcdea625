"""A picture file as a viewer shows it: upright, and in sRGB."""

import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageCms, ImageOps, ImageSequence

from .errors import MagicInsertError

ANIMATED = ("GIF", "PNG", "WEBP", "AVIF")  # another format's later frames are layers, thumbnails or gain maps
SIXTEEN_BITS = 65535
# Every maker's sRGB profile differs from the next in rounding, which is no reason to touch a picture.
SAME_SPACE = 1  # levels


def frame_count(image: Image.Image) -> int:
    return getattr(image, "n_frames", 1) if image.format in ANIMATED else 1


def read_frames(path: Path) -> Iterator[NDArray[np.float32]]:
    """Each frame as (height, width, 3) in [0, 1], or with a fourth channel if it has transparency."""
    try:
        with Image.open(path) as image:
            for frame in ImageSequence.Iterator(image) if frame_count(image) > 1 else [image]:
                yield _pixels(ImageOps.exif_transpose(frame))
    except (OSError, SyntaxError) as error:  # Pillow raises the second for some broken files
        raise MagicInsertError(f"{path.name} is damaged or cut off: {error}") from error


def _pixels(image: Image.Image) -> NDArray[np.float32]:
    if image.mode.startswith(("I", "F")):  # often a depth map, so it keeps its precision
        grey = np.array(image, np.float32)
        grey /= max(1 if image.mode == "F" else SIXTEEN_BITS, grey.max())
        return np.repeat(grey.clip(0, 1)[..., None], 3, -1)
    pixels = np.array(in_srgb(image), np.float32)
    pixels /= 255
    return pixels


def in_srgb(image: Image.Image) -> Image.Image:
    """RGB or RGBA. An image with no profile, or with one that a browser would ignore, is taken as sRGB."""
    plain = image.convert("RGBA" if image.has_transparency_data else "RGB")
    if not (embedded := image.info.get("icc_profile")):
        return plain
    mode = {"CMYK": "CMYK", "1": "L", "L": "L", "LA": "L"}.get(image.mode, "RGB")
    try:
        transform = ImageCms.buildTransform(io.BytesIO(embedded), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:  # it is damaged, or is for other channels than the file has
        return plain
    if mode != "CMYK" and _changes_nothing(transform, mode):
        return plain
    converted = transform.apply((image if mode == "CMYK" else plain).convert(mode))
    if plain.mode == "RGBA":
        converted.putalpha(plain.getchannel("A"))
    return converted


def _changes_nothing(transform: ImageCms.ImageCmsTransform, mode: str) -> bool:
    levels = np.arange(0, 256, 51, dtype=np.uint8)
    chart = Image.fromarray(np.stack(np.meshgrid(levels, levels, levels), -1).reshape(1, -1, 3)).convert(mode)
    return bool(
        np.abs(np.array(transform.apply(chart), int) - np.array(chart.convert("RGB"))).max() <= SAME_SPACE
    )
