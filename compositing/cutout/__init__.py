"""From a picture of a subject, with or without a mask, to a clean cut-out."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor

from ...common.errors import NoSubjectError
from ..geometry import Bounds, Extent
from ..pixel_art import is_pixel_art
from .floor import without_floor
from .fringe import defringe
from .masks import Polarity, subject_alpha
from .parts import subject_box
from .plain import off_backdrop
from .rough import tightened

T = TypeVar("T")


@dataclass(frozen=True)
class Cutout:
    rgba: Tensor  # straight alpha, cropped tightly unless it is a clip's frame
    bounds: Bounds  # where it was in its picture
    _last: dict[str, tuple[Hashable, Any]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @cached_property
    def is_pixel_art(self) -> bool:
        return is_pixel_art(self.rgba)

    def remembered(self, name: str, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gives. The last of each name is kept, since moving the subject seldom changes `key`."""
        last = self._last.get(name)
        if last is None or last[0] != key:
            last = self._last[name] = key, make()
        return last[1]


def cut_out(picture: Tensor, mask: Tensor | None = None, marks: Polarity = "auto") -> Cutout:
    """The subject of an RGB or RGBA picture: by its mask or alpha, or else off its plain backdrop."""
    alpha, colour = subject_alpha(picture, mask, marks), picture[:3]
    if alpha is None:
        alpha = off_backdrop(colour)
    else:
        alpha = tightened(colour, alpha) if marks == "auto" else alpha
        alpha = without_floor(colour, alpha, subject_box(alpha))
    box = subject_box(alpha)
    if box.empty:
        raise NoSubjectError("the picture is all backdrop")
    near = box.padded(8) & Extent.of(alpha).bounds
    clean = defringe(near.crop(colour), near.crop(alpha))
    return Cutout(torch.cat([box.inside(near).crop(clean), box.crop(alpha)]), box)
