"""Which files in a folder are pictures, and which are their masks."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .errors import MagicInsertError

# Pillow knows these by name, but needs another program or a plug-in to read them.
NOT_READ = ("BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF")
# What lies beside pictures without being mistaken for one: notes, boxes, and the system's own files.
NOT_PICTURES = (".txt", ".json", ".md", ".csv", ".xmp", ".caption", ".db", ".ini")
MASK_NAME = re.compile(r"[-_.]mask$")
TWO_TONES = 0.8  # the share of a mask that is black or white; the rest is its soft edge


class PictureFile(NamedTuple):
    """A picture's file, and its mask's if it has one."""

    picture: Path
    mask: Path | None


def natural_order(path: Path) -> list[str]:
    """A key that puts 2 before 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.name.casefold())]


def picture_suffixes() -> set[str]:
    """Of every format that Pillow reads, with its plug-ins."""
    known = Image.registered_extensions().items()
    return {suffix for suffix, kind in known if kind in (*Image.OPEN, "MPO") and kind not in NOT_READ}


def pictures_in(folder: Path) -> list[PictureFile]:
    return sort_out(folder)[0]


def sort_out(folder: Path) -> tuple[list[PictureFile], dict[Path, str]]:
    """The pictures, and the files that are left out, with the reason for each.

    A mask is NAME-mask or NAME_mask, or a grey NAME.png beside another NAME, as MureCom has them.
    """
    # A leading dot marks the files that macOS leaves beside each picture.
    found = sorted((path for path in folder.glob("[!.]*") if path.is_file()), key=natural_order)
    suffixes = picture_suffixes()
    files = [path for path in found if path.suffix.lower() in suffixes]
    known = (*suffixes, *NOT_PICTURES)
    skipped = {path: "not a format that Pillow reads" for path in found if path.suffix.lower() not in known}
    by_stem: dict[str, list[Path]] = {}
    for path in sorted(files, key=lambda path: path.suffix.lower() == ".png"):
        by_stem.setdefault(path.stem.casefold(), []).append(path)
    masks = {}
    for stem, (first, *others) in by_stem.items():
        named = [path for joint in "-_." for path in by_stem.get(f"{stem}{joint}mask", ())]
        if mask := named or [path for path in others if path.suffix.lower() == ".png" and _is_grey(path)]:
            masks[first] = mask[0]
    used, beside = set(masks.values()), any(path.stem == mask.stem for path, mask in masks.items())
    pictures = []
    for path in (path for path in files if path not in used):
        as_mask = MASK_NAME.search(path.stem.casefold()) or (beside and path.suffix.lower() == ".png")
        if as_mask and path not in masks and _looks_like_mask(path):
            skipped[path] = "a mask with no picture"
        else:
            pictures.append(PictureFile(path, masks.get(path)))
    return pictures, skipped


def mask_in_file(
    colour: NDArray[np.floating[Any]], alpha: NDArray[np.floating[Any]]
) -> NDArray[np.floating[Any]]:
    """What a mask file marks: its opaque part if some is transparent, else what is painted on black."""
    return alpha if alpha.min() <= 0.5 else colour.max(-1)


def _is_grey(path: Path) -> bool:
    red, green, blue = _samples(path)[:, :3].T
    return bool(((red == green) & (green == blue)).all())


def _looks_like_mask(path: Path) -> bool:
    """Grey, and nearly all black or white. A cut-out photo of a gas mask is neither."""
    samples = _samples(path)
    extreme = (samples[:, 0] < 32) | (samples[:, 0] > 223)
    return _is_grey(path) and bool(extreme.mean() >= TWO_TONES)


def _samples(path: Path) -> NDArray[np.uint8]:
    """Rows of RGBA, from all over the picture."""
    try:
        with Image.open(path) as image:
            return np.array(image.resize((32, 32), Image.Resampling.NEAREST).convert("RGBA")).reshape(-1, 4)
    except (OSError, Image.DecompressionBombError) as error:
        raise MagicInsertError(f"{path.name} cannot be read: {error}") from error
