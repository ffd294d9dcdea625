"""Which files in a folder are pictures, and which are their masks."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SUFFIXES = (".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".png")


class PictureFile(NamedTuple):
    """A picture's file, and its mask's if it has one."""

    picture: Path
    mask: Path | None


def natural_order(path: Path) -> list[str]:
    """A key that puts 2 before 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.name.casefold())]


def pictures_in(folder: Path) -> list[PictureFile]:
    """A mask is NAME-mask or NAME_mask, or a grey NAME.png beside another NAME, as MureCom has them."""
    # A leading dot marks the files that macOS leaves beside each picture.
    files = [p for p in folder.glob("[!.]*") if p.suffix.lower() in SUFFIXES and p.is_file()]
    by_stem: dict[str, list[Path]] = {}
    for path in sorted(files, key=lambda path: SUFFIXES.index(path.suffix.lower())):
        by_stem.setdefault(path.stem.casefold(), []).append(path)
    masks = {}
    for stem, (first, *others) in by_stem.items():
        named = [path for joint in "-_." for path in by_stem.get(f"{stem}{joint}mask", ())]
        if found := named or [path for path in others if path.suffix.lower() == ".png" and _is_grey(path)]:
            masks[first] = found[0]
    used = set(masks.values())
    return [
        PictureFile(path, masks.get(path)) for path in sorted(files, key=natural_order) if path not in used
    ]


def mask_in_file(
    colour: NDArray[np.floating[Any]], alpha: NDArray[np.floating[Any]]
) -> NDArray[np.floating[Any]]:
    """What a mask file marks: its opaque part if some is transparent, else what is painted on black."""
    return alpha if alpha.min() <= 0.5 else colour.max(-1)


def _is_grey(path: Path) -> bool:
    with Image.open(path) as image:
        red, green, blue = image.resize((32, 32), Image.Resampling.NEAREST).convert("RGB").split()
    return red == green == blue
