"""A picture of a subject, prepared for a model to learn from or to trace."""

from __future__ import annotations

import math
from dataclasses import dataclass

from torch import Tensor

from ...compositing.crop import Crop
from ...compositing.cutout import Cutout, cut_out
from ...compositing.cutout.masks import Polarity, subject_alpha
from ...compositing.filters import on_white, premultiply, resize
from ...compositing.geometry import Bounds, Extent
from ...compositing.images import to_bytes
from ...compositing.layer import Layer

MULTIPLE = 32  # of a training picture's sides, so that the UNet need not pad them
MIN_SUBJECT_SHARE = 0.6  # of the resolution; a small subject in a large photo is enlarged to this
BACKDROP_PIXELS = 4  # at least, across a crop, so that it holds the subject's whole outline
PORTRAIT_SHARE = 0.88  # of a portrait's side that the subject fills


@dataclass(frozen=True)
class Photo:
    picture: Tensor  # on white where a mask or an alpha hid the backdrop
    subject: Cutout

    @staticmethod
    def of(picture: Tensor, mask: Tensor | None, marks: Polarity) -> Photo:
        alpha, subject = subject_alpha(picture, mask, marks), cut_out(picture, mask, marks)
        return Photo(picture[:3] if alpha is None else on_white(picture, alpha), subject)

    def hash_parts(self) -> tuple[str | bytes, ...]:
        where = repr((self.picture.shape, self.subject.bounds))
        return where, to_bytes(self.picture), to_bytes(self.subject.rgba[3:])

    def framing(self, resolution: int, *, subject_only: bool) -> tuple[Extent, Bounds]:
        """The photo's size at `resolution` squared pixels in all, and the box of that to train on."""
        extent, box = Extent.of(self.picture), self.subject.bounds
        scale = resolution / math.sqrt(extent.area)
        if not subject_only:
            frame = extent.scaled(scale, MULTIPLE)
            return frame, frame.bounds
        frame = extent.scaled(max(scale, MIN_SUBJECT_SHARE * resolution / max(box.extent)), MULTIPLE)
        zoom_x, zoom_y = frame.width / extent.width, frame.height / extent.height
        left, right = _span(box.left * zoom_x, box.right * zoom_x, frame.width)
        top, bottom = _span(box.top * zoom_y, box.bottom * zoom_y, frame.height)
        return frame, Bounds(left, top, right, bottom)

    def cropped(self, frame: Extent, box: Bounds) -> tuple[Tensor, Tensor]:
        """The picture and the subject's alpha in `box`, once the photo is scaled to `frame`."""
        extent = Extent.of(self.picture)
        zooms = (frame.width / extent.width, frame.height / extent.height) * 2
        source = Bounds.enclosing(*(round(edge / zoom, 3) for edge, zoom in zip(box, zooms, strict=True)))
        crop = Crop(source & extent.bounds, box.extent)
        alpha = Layer(self.subject.bounds, self.subject.rgba[3:], 0).over(crop.bounds)
        return crop.take(self.picture, "bicubic").clamp(0, 1), resize(alpha, crop.extent)

    def portrait(self, side: int) -> tuple[Tensor, Tensor]:
        """The subject centred on a white square, with a margin, and its alpha."""
        extent, square = self.subject.bounds.extent, Bounds(0, 0, side, side)
        extent = extent.scaled(PORTRAIT_SHARE * side / max(extent))
        box = square.centred(extent)
        rgba = resize(premultiply(self.subject.rgba), extent, "bicubic").clamp(0, 1)
        rgba = Layer(box, rgba, 0).over(square)
        return (rgba[:3] + 1 - rgba[3:]).clamp(0, 1), rgba[3:]


def _span(start: float, end: float, limit: int) -> tuple[int, int]:
    """The shortest range that holds `start` to `end`, is centred on them, and is a multiple long."""
    length = min(limit, max(2, math.ceil((end - start + BACKDROP_PIXELS) / MULTIPLE)) * MULTIPLE)
    first = min(max(round((start + end - length) / 2), 0), limit - length)
    return first, first + length
