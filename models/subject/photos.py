"""A picture of a subject, prepared for a model to learn from or to trace."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ...common.errors import BusyBackdropError
from ...compositing.composite import Layer
from ...compositing.cutout import Cutout, cut_out
from ...compositing.cutout.masks import Polarity, subject_alpha
from ...compositing.filters import on_white, premultiply, resize
from ...compositing.geometry import Bounds, Extent

MULTIPLE = 32


@dataclass(frozen=True)
class Crop:
    """Part of a photo that has been scaled to `frame`."""

    picture: Tensor
    alpha: Tensor
    frame: Extent
    bounds: Bounds


@dataclass(frozen=True)
class Photo:
    picture: Tensor  # on white where a mask or an alpha hid the backdrop
    subject: Cutout

    @staticmethod
    def of(picture: Tensor, mask: Tensor | None, marks: Polarity) -> Photo:
        """With no mask and a busy backdrop, the whole picture is the subject."""
        alpha, whole = subject_alpha(picture, mask, marks), Extent.of(picture).bounds
        try:
            subject = cut_out(picture, mask, marks)
        except BusyBackdropError:
            subject = Cutout(torch.cat([picture[:3], torch.ones_like(picture[:1])]), whole)
        return Photo(picture[:3] if alpha is None else on_white(picture, alpha), subject)

    def crop(self, resolution: int, *, subject_only: bool) -> Crop:
        """The photo at `resolution` squared pixels in all; or, at that scale, just the subject's box."""
        extent, box = Extent.of(self.picture), self.subject.bounds
        scale = resolution / math.sqrt(extent.area)
        if subject_only:
            scale = max(scale, 0.6 * resolution / max(box.extent))  # a small figure in a large photo
        frame = extent.scaled(scale, MULTIPLE)
        zooms = (frame.width / extent.width, frame.height / extent.height) * 2
        bounds = frame.bounds
        if subject_only:
            (left, right), (top, bottom) = (
                _span(box[axis] * zooms[axis], box[axis + 2] * zooms[axis], frame[axis]) for axis in (0, 1)
            )
            bounds = Bounds(left, top, right, bottom)
        source = Bounds.enclosing(*(round(edge / zoom, 3) for edge, zoom in zip(bounds, zooms, strict=True)))
        source &= extent.bounds
        picture = resize(source.crop(self.picture), bounds.extent, "bicubic").clamp(0, 1)
        alpha = resize(Layer(box, self.subject.rgba[3:], 0).over(source), bounds.extent)
        return Crop(picture, alpha, frame, bounds)

    def portrait(self, side: int) -> tuple[Tensor, Tensor]:
        """The subject centred on a white square, with a margin, and its alpha."""
        extent, square = self.subject.bounds.extent, Bounds(0, 0, side, side)
        extent = extent.scaled(0.88 * side / max(extent))
        box = square.centred(extent)
        rgba = resize(premultiply(self.subject.rgba), extent, "bicubic").clamp(0, 1)
        rgba = Layer(box, rgba, 0).over(square)
        return (rgba[:3] + 1 - rgba[3:]).clamp(0, 1), rgba[3:]


def _span(start: float, end: float, limit: int) -> tuple[int, int]:
    """The shortest multiple that holds a stretch and a little backdrop, centred on it."""
    length = min(limit, max(2, math.ceil((end - start + 4) / MULTIPLE)) * MULTIPLE)
    first = min(max(round((start + end - length) / 2), 0), limit - length)
    return first, first + length
