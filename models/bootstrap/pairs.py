"""A training pair for an insertion model, and its files. `docs/formats.md` gives the format."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from ...common.errors import NoSubjectError, PairError
from ...common.files import atomic
from ...compositing.crop import Crop
from ...compositing.filters import dilate, quantize, resize
from ...compositing.geometry import Bounds, Extent
from ...compositing.images import from_pil, to_pil
from ...compositing.registration import align
from ..insertion.window import crop_around, ground_around

VERSION = 1
FOLDER_PREFIX = "pairs-"
MADE = "made.txt"  # lists every pair that was made, so that one which is gone is known to have been deleted
PARTS = ("input", "target", "removed", "mask")
# An inpainting model rebuilds a subject from any trace of it, so the hole covers more than the mask.
FAINT_ALPHA = 0.1
HOLE_MARGIN = 1 / 64  # of the picture's height


@dataclass(frozen=True)
class Original:
    """The picture that a pair is made from: a subject with its shadow, cropped as for insertion."""

    picture: Tensor
    mask: Tensor

    @staticmethod
    def of(picture: Tensor, alpha: Tensor, resolution: int) -> Original:
        crop = crop_around(Bounds.around(alpha > 0.5), Extent.of(picture), resolution)
        result = Original(*(resize(quantize(crop.bounds.crop(p)), crop.extent) for p in (picture[:3], alpha)))
        if result.subject_bounds.empty:
            raise NoSubjectError("the mask has only specks")
        return result

    @cached_property
    def subject_bounds(self) -> Bounds:
        return Bounds.around(self.mask > 0.5)

    @cached_property
    def ground(self) -> Tensor:
        extent = Extent.of(self.mask)
        return ground_around(self.subject_bounds, Crop(extent.bounds, extent))

    def for_removal(self, *, erase: bool) -> tuple[Tensor, Tensor]:
        """The picture and mask that a model is shown. Ordinary inpainting needs the hole made grey."""
        if not erase:
            return self.picture, self.mask
        hole = dilate(self.mask > FAINT_ALPHA, 1 + int(len(self.mask[0]) * HOLE_MARGIN)) | (self.ground == 1)
        return torch.where(hole, 0.5, self.picture), hole.float()


@dataclass(frozen=True)
class Pair:
    """A stored pair. Its pictures are read when they are needed, so that hundreds take no memory."""

    record: Path  # NUMBER-KEY.json, written after the pictures

    @property
    def number(self) -> int:
        return int(self.record.stem.partition("-")[0])

    @property
    def key(self) -> str:
        return self.record.stem.partition("-")[2]

    @property
    def style(self) -> str:
        """The name that it was made under."""
        return self.record.parent.name.removeprefix(FOLDER_PREFIX)

    @property
    def is_whole(self) -> bool:
        return self.record.exists() and all(self.file(part).exists() for part in PARTS)

    def file(self, part: str) -> Path:
        return self.record.with_name(f"{self.record.stem}-{part}.png")

    def picture(self, part: str) -> Tensor:
        try:
            with Image.open(self.file(part)) as image, Image.open(self.file("target")) as target:
                picture = resize(from_pil(image), Extent(*target.size))  # it may have been retouched
        except OSError as error:
            raise PairError(f"{self.file(part)} cannot be read. Delete it to leave that pair out.") from error
        return picture[:1] if part == "mask" else picture[:3]

    def original(self) -> Original:
        return Original(self.picture("target"), self.picture("mask"))

    def erased(self) -> bool:
        """Whether the removal was made from a grey hole."""
        try:
            record = json.loads(self.record.read_bytes())
            version, erased = record["version"], record.get("erased")
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise PairError(f"{self.record} is damaged. Delete it to leave that pair out.") from error
        if version != VERSION:
            raise PairError(f"{self.record} was saved by a newer Magic Insert. Update the pack to open it.")
        return bool(erased)


def made_pairs(folder: Path) -> list[Pair]:
    """Every pair that was made in a folder, by number, with those that have been deleted since."""
    stems = {*_listed(folder), *(path.stem for path in folder.glob("*.json"))}
    pairs = (Pair(folder / f"{stem}.json") for stem in stems if re.fullmatch(r"\d+-[0-9a-f]{12}", stem))
    return sorted(pairs, key=lambda pair: (pair.number, pair.key))


def stored_pairs(folder: Path) -> list[Pair]:
    """The whole pairs in a folder, by number."""
    return [pair for pair in made_pairs(folder) if pair.is_whole]


def list_made(folder: Path) -> None:
    if (stems := [pair.record.stem for pair in made_pairs(folder)]) != _listed(folder):
        with atomic(folder / MADE) as partial:
            partial.write_text("".join(f"{stem}\n" for stem in stems))


def _listed(folder: Path) -> list[str]:
    return (folder / MADE).read_text("utf-8-sig", "replace").split() if (folder / MADE).exists() else []


def aligned_removal(original: Original, output: Tensor) -> Tensor:
    return align(output[:3], original.picture, original.ground, original.mask).clamp(0, 1)


def store_pair(folder: Path, number: int, key: str, original: Original, output: Tensor, erased: bool) -> Pair:
    """Line a model's removal up with the original, paste the subject back on it, and save them."""
    target, mask = original.picture, original.mask
    removed = aligned_removal(original, output)
    pair = Pair(folder / f"{number:04}-{key}.json")
    for part, picture in zip(PARTS, (torch.lerp(removed, target, mask), target, removed, mask), strict=True):
        with atomic(pair.file(part)) as partial:
            to_pil(picture).save(partial, "png", compress_level=1)
    with atomic(pair.record) as partial:
        partial.write_text(json.dumps({"version": VERSION, "erased": erased}))
    return pair
