"""Helping a model's mask where the backdrop is plain, and so shows exactly what is not the subject."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor

from ...common.errors import NoSubjectError
from ..filters import blur, dilate, erode, resize
from ..geometry import Bounds, Extent
from .backdrop import SIDE, Backdrop, find_backdrop, inside_bars
from .gaps import WALL
from .plain import SMALLEST
from .regions import Regions, common_colours, touching

FEET = 0.12  # of the subject's height: what lies only this low is a shadow, or litter
PLAIN_SHARE = 0.75  # of the pixels round the subject that must have the backdrop's fitted colour
ARM = 0.6  # of the root of its area: a figure that meets the frame more narrowly is held out on an arm
LEFT_OUT = 0.01  # of its area
PART = 0.25  # of the subject's area: a larger thing that touches it is another object
STRONG = 0.2  # the difference from the backdrop of a part that the model missed
# Of the model's usual confidence in this subject. Above it, an area of the backdrop's colour is paint.
OPEN_INLET, OPEN_HOLE = 0.8, 0.45
SMALLEST_MARK = 8  # pixels
SURE = 6.0  # the logit that is given to what is corrected


@dataclass(frozen=True)
class PlainPicture:
    picture: Tensor  # at `SIDE` pixels, as are the masks that go in and out
    frame: Bounds  # inside any bars
    backdrop: Backdrop

    @staticmethod
    def of(picture: Tensor) -> PlainPicture | None:
        """None if the backdrop is not plain."""
        small = resize(picture, Extent.of(picture).within(SIDE)).clamp(0, 1)
        frame = inside_bars(small)
        if min(frame.extent) < SMALLEST:
            return None
        try:
            backdrop = find_backdrop(frame.crop(small).contiguous())
        except NoSubjectError:
            return None
        # Sky and bokeh are smooth too, but only a plain backdrop is all of one fitted colour.
        figure = ~backdrop.reach
        ring = dilate(figure, SIDE // 20) & backdrop.reach & ~_low(figure)
        plain = (backdrop.difference[ring] < WALL / 2).float().mean() > PLAIN_SHARE
        return (
            PlainPicture(small, frame, backdrop)
            if plain and not backdrop.is_ground(erode(figure, 2) & ~_low(figure))
            else None
        )

    def figure(self, part: Tensor) -> Tensor | None:
        """Roughly all that is joined to a boolean mask of any size, or None if it is not all the subject."""
        backdrop = self.backdrop
        figure = erode(~backdrop.reach, 2) & (backdrop.difference > max(backdrop.tolerance, WALL / 2))
        figure = touching(figure, self.frame.crop(resize(part.float(), Extent.of(self.picture))) > 0.5)
        rim = _rim(figure)
        contact, root = int((figure & rim).sum()), float(figure.sum()) ** 0.5
        if not figure.any() or figure[:, 0].any() or 0 < contact < ARM * root:
            return None
        result = torch.zeros_like(self.picture[:1])
        self.frame.crop(result).copy_(figure)
        return result

    def touched_up(self, logits: Tensor, keep: Tensor, leave: Tensor) -> Tensor:
        """A model's logits with thin parts added, such as a plume or a staff, and with gaps opened.

        No part that holds a pixel of `leave` is added, and no gap that holds one of `keep` is opened.
        """
        crop, result = self.frame.crop, logits.clone()
        if (inside := crop(logits) > 0).any():
            missed, gaps = self._missed(inside, crop(leave)), self._gaps(crop(logits), crop(keep))
            labels = self._labels(inside, crop(leave))
            for change, logit in ((missed | labels, SURE), (gaps & ~labels, -SURE)):
                crop(result).lerp_(torch.tensor(logit), blur(change.float(), 0.6))
        return result

    def _missed(self, inside: Tensor, leave: Tensor) -> Tensor:
        backdrop, low = self.backdrop, _low(inside)
        solid = backdrop.difference > max(STRONG, 3 * backdrop.tolerance)
        outside = solid & ~dilate(inside, 1)
        parts = Regions(outside & ~low)
        attached = (parts.areas() < PART * inside.sum()) & parts.holding(dilate(inside, 3))
        attached &= parts.mean(backdrop.reach) < 0.1  # the flood of the backdrop runs into a soft shadow
        found = parts.select(attached & ~parts.holding(touching(outside, _rim(inside)) | dilate(leave, 2)))
        # A part may go on down to the floor, as a staff does, in its own colours.
        own = common_colours(self.frame.crop(self.picture), erode(found, 1), 0.02)
        below = dilate(found, 2).any(1, keepdim=True) & outside & low & own
        return dilate(touching(found | below, found), 2) & solid

    def _labels(self, inside: Tensor, leave: Tensor) -> Tensor:
        """Enclosed areas of the backdrop's colour with several marks on them, as a label or a face has."""
        difference, outside = self.backdrop.difference, dilate(self.backdrop.reach, 2)
        marks = Regions(difference > WALL)
        loose = ~marks.holding(dilate(outside, 2)) & (marks.areas() > SMALLEST_MARK)
        areas = Regions((difference <= WALL) | marks.select(loose))
        counts = areas.total(marks.select(loose / marks.areas().clamp(min=1)))
        printed = (counts > 1.5) & ~areas.holding(outside | leave) & areas.holding(dilate(inside, 2))
        return areas.select(printed) & (not self.backdrop.vivid)

    def _gaps(self, logits: Tensor, keep: Tensor) -> Tensor:
        backdrop, inside = self.backdrop, logits > 0
        alike = backdrop.difference < max(backdrop.key, 1.5 * backdrop.tolerance)
        regions = Regions(alike & inside)
        # Pale fur, or fur that the backdrop lights, fades into its colour. A gap ends at an edge.
        walled = regions.mean(dilate(backdrop.difference, 3) > WALL + backdrop.key, dilate(~alike, 1)) > 0.7
        opened = walled & ~regions.holding(keep) & regions.holding(erode(alike, 1))
        if not backdrop.vivid:
            limit = torch.where(regions.holding(touching(alike, ~inside)), OPEN_INLET, OPEN_HOLE)
            opened &= regions.mean(logits) < limit * logits[inside].median()
        return regions.select(opened)


def leaves_out(mask: Tensor, figure: Tensor) -> bool:
    """Whether a boolean mask misses more of a figure than its edge and its shadow."""
    return bool((figure & ~dilate(mask, 2) & ~_low(figure)).sum() > LEFT_OUT * figure.sum())


def _low(inside: Tensor) -> Tensor:
    body = Bounds.around(inside)
    return (torch.arange(inside.shape[1])[:, None] > body.bottom - FEET * body.height).expand_as(inside)


def _rim(like: Tensor) -> Tensor:
    rim = torch.ones_like(like)
    rim[:, 1:-1, 1:-1] = False
    return rim
