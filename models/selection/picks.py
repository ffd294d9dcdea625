"""The clicks and the box that an artist has put on a picture. `web/picks.js` writes them."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ...common.errors import LimitError, PicksError
from ...compositing.filters import thumbnail
from ...compositing.geometry import Bounds, Extent
from ...compositing.images import to_bytes

Point = tuple[float, float]
Box = tuple[float, float, float, float]

MAX_POINTS = 64
CELLS = 4  # a fingerprint is the mean colours of this many cells each way
SAME_PICTURE = 2  # 8-bit levels; hosts decode one JPEG a little differently
EXAMPLE = '{"box": [0.1, 0.1, 0.9, 0.9], "add": [[0.5, 0.5]], "remove": [[0.2, 0.8]]}'


@dataclass(frozen=True)
class Picks:
    """In fractions of the picture, from its top left."""

    box: Box | None = None
    add: tuple[Point, ...] = ()
    remove: tuple[Point, ...] = ()
    picture: bytes = b""  # the fingerprint of the picture that they were made on; empty for any picture

    def __bool__(self) -> bool:
        return bool(self.box or self.add or self.remove)

    def inside(self, window: Bounds, whole: Extent) -> Picks:
        """The clicks that fall in a window of the picture, in fractions of that window."""

        def moved(points: Sequence[Point]) -> tuple[Point, ...]:
            found = (
                (
                    (x * whole.width - window.left) / window.width,
                    (y * whole.height - window.top) / window.height,
                )
                for x, y in points
            )
            return tuple(point for point in found if min(point) >= 0 and max(point) <= 1)

        return Picks(None, moved(self.add), moved(self.remove))


def box_bounds(box: Box, extent: Extent) -> Bounds:
    return Bounds.enclosing(*(share * side for share, side in zip(box, extent * 2, strict=True)))


def fractions_of(box: Bounds, window: Bounds) -> Box:
    left, top, right, bottom = box.inside(window)
    return left / window.width, top / window.height, right / window.width, bottom / window.height


def marked(points: Sequence[Point], extent: Extent) -> Tensor:
    """A boolean mask of the pixels that the points fall in, and of those next to them."""
    mask = torch.zeros(1, extent.height, extent.width, dtype=torch.bool)
    for x, y in points:
        (box_bounds((x, y, x, y), extent).padded(1) & extent.bounds).crop(mask).fill_(True)
    return mask


def fingerprint(picture: Tensor) -> bytes:
    """Tells one picture from another, and stays the same when it is resized or saved again."""
    return to_bytes(F.adaptive_avg_pool2d(thumbnail(picture[:3], 256).clamp(0, 1), CELLS))


def picks_for(picture: bytes, entries: Sequence[Picks]) -> Picks:
    """The entry that was made on the picture with this fingerprint, or else one that is for any picture."""
    gaps = {
        index: max(abs(a - b) for a, b in zip(entry.picture, picture, strict=True))
        for index, entry in enumerate(entries)
        if entry.picture
    }
    if gaps and min(gaps.values()) <= SAME_PICTURE:
        return entries[min(gaps, key=gaps.__getitem__)]
    return next((entry for entry in entries if not entry.picture), Picks())


def picked_on(prints: Sequence[bytes], entries: Sequence[Picks]) -> list[int]:
    """For each entry that has a fingerprint, the place of the picture that is most like it, if one is."""
    places = set()
    for entry in entries:
        fitting = [place for place, own in enumerate(prints) if entry.picture and picks_for(own, [entry])]
        if gaps := [(math.dist(prints[place], entry.picture), place) for place in fitting]:
            places.add(min(gaps)[1])
    return sorted(places)


def parse(text: str) -> list[Picks]:
    """The `picks` widget: one JSON object, or a list with one for each picture that was picked on."""
    try:
        found = json.loads(text.strip() or "[]")
    except (json.JSONDecodeError, RecursionError) as error:
        raise PicksError(f"`picks` is not JSON ({error}). Empty it, or write it like {EXAMPLE}") from None
    return [_entry(each) for each in (found if isinstance(found, list) else [found])]


def _entry(found: Any) -> Picks:
    if not isinstance(found, dict) or found.keys() - {"box", "add", "remove", "picture"}:
        raise PicksError(f"`picks` takes only `box`, `add` and `remove`, like {EXAMPLE}")
    add, remove = (_points(key, found.get(key) or []) for key in ("add", "remove"))
    box = None
    if found.get("box"):
        left, top, right, bottom = _fractions("box", found["box"], 4)
        if left == right or top == bottom:
            raise PicksError("The `box` in `picks` has no width or no height.")
        box = (min(left, right), min(top, bottom), max(left, right), max(top, bottom))
    try:
        picture = bytes.fromhex(found.get("picture") or "")
    except (TypeError, ValueError):
        picture = b"?"
    if len(picture) not in (0, 3 * CELLS**2):
        raise PicksError("The `picture` in `picks` is damaged. Delete it, or pick again.")
    return Picks(box, add, remove, picture)


def _points(key: str, points: Any) -> tuple[Point, ...]:
    if not isinstance(points, list):
        raise PicksError(f"`{key}` in `picks` must be a list of points, like {EXAMPLE}")
    if len(points) > MAX_POINTS:
        raise LimitError(f"`{key}` in `picks` has {len(points)} points. The limit is {MAX_POINTS}.")
    return tuple((x, y) for x, y in (_fractions(key, point, 2) for point in points))


def _fractions(key: str, values: Any, count: int) -> list[float]:
    numbers = isinstance(values, list) and all(type(value) in (int, float) for value in values)
    if not numbers or len(values) != count:
        raise PicksError(f"`{key}` in `picks` has {values!r:.60} where {count} numbers go, like {EXAMPLE}")
    # A box that is drawn round a subject at the picture's edge may overshoot a little.
    slack = 0.25 * (key == "box")
    if not all(-slack <= value <= 1 + slack for value in values):
        raise PicksError(
            f"`{key}` in `picks` has {values}. Give fractions of the picture from 0 to 1, not pixels."
        )
    return [min(max(float(value), 0), 1) for value in values]
