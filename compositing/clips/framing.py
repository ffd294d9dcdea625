"""One scale and anchor for the cut-outs of a clip."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ..cutout import Cutout
from ..filters import premultiply
from ..geometry import Bounds, Extent, Placement
from ..layer import Layer
from .motion import REACH, SAME_THING, continues

ROOM = 1.3  # times the subject's size: it moves this freely in its box, and beyond that the box follows it


class Frame(NamedTuple):
    cutout: Cutout
    placement: Placement
    pixel_art: bool
    later: bool  # than the first of its shot


def framed(
    shot: Sequence[Cutout], placement: Placement, scene: Extent, pixel_art: bool | None
) -> list[Frame]:
    """The first goes to `placement`, and the rest move from there as they do in their own pictures."""
    first = shot[0]
    crisp = first.is_pixel_art if pixel_art is None else pixel_art
    boxes = steady_boxes([each.bounds for each in shot])
    return [
        Frame(_boxed(cutout, box), _carried(placement, first.bounds, box, scene), crisp, index > 0)
        for index, (cutout, box) in enumerate(zip(shot, boxes, strict=True))
    ]


def same_subject(before: Cutout, after: Cutout) -> bool:
    """Whether one cut-out could be the next frame of another, from pictures of one size."""
    both = before.bounds | after.bounds
    window = both.padded(REACH * max(both.extent) / 2)
    old, new = (premultiply(_boxed(each, window).rgba) for each in (before, after))
    return continues(old, new, SAME_THING)


def _boxed(cutout: Cutout, box: Bounds) -> Cutout:
    """With a transparent margin out to a box of its picture."""
    return cutout if box == cutout.bounds else Cutout(Layer(cutout.bounds, cutout.rgba, 0).over(box), box)


def steady_boxes(boxes: Sequence[Bounds]) -> list[Bounds]:
    """Boxes of one size round these, which move seldom. What is still is then resampled alike in each."""
    largest = [ROOM * max(sides) for sides in zip(*(box.extent for box in boxes), strict=True)]
    runs, counts = [boxes[0]], [0]
    for box in boxes:
        both = runs[-1] | box
        if both.width <= max(largest) and both.height <= largest[1]:
            runs[-1], counts[-1] = both, counts[-1] + 1
        else:
            runs, counts = [*runs, box], [*counts, 1]
    extent = Extent(max(run.width for run in runs), max(run.height for run in runs))
    return [
        extent.bounds.moved(run.centred(extent).left, run.bottom - extent.height)
        for run, count in zip(runs, counts, strict=True)
        for _ in range(count)
    ]


def _carried(placement: Placement, first: Bounds, box: Bounds, scene: Extent) -> Placement:
    """Where a box of the subject's picture goes, if the box `first` goes to `placement`."""
    if box == first:
        return placement
    scale = placement.size * scene.height / first.height
    across = (box.left + box.right - first.left - first.right) / 2 * (-scale if placement.flip else scale)
    down, turn = (box.bottom - first.bottom) * scale, math.radians(placement.rotation)
    return replace(
        placement,
        x=placement.x + (across * math.cos(turn) - down * math.sin(turn)) / scene.width,
        y=placement.y + (across * math.sin(turn) + down * math.cos(turn)) / scene.height,
        size=placement.size * box.height / first.height,
    )
