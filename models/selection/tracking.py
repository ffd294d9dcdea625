"""Following a selection through a clip: SAM 2's memory finds it, and optical flow holds its edge still."""

from dataclasses import replace

import torch
from torch import Tensor

from ...compositing.clips.motion import REACH, SAME_THING, Motion, continues
from ...compositing.cutout.touch_up import PlainPicture
from ...compositing.geometry import Bounds, Extent
from .networks import Tracker
from .outline import traced
from .picks import Picks, Point, box_bounds
from .segment import Segment
from .view import SURE, box_of

INERTIA = 0.75  # the last frame's weight against SAM's new answer, where the picture has not changed


class Track:
    """One thing, from the frame on which it was selected. `surely` says that the frames are a clip."""

    def __init__(self, picture: Tensor, segment: Segment, *, surely: bool) -> None:
        self._picture, self._segment, self._surely = picture, segment, surely
        self._tracker: Tracker | None = None

    def follow(self, picture: Tensor, plain: PlainPicture | None) -> Segment | None:
        """None if it is lost, or if this seems not to be the next frame."""
        before, last, whole = self._picture, self._segment, Extent.of(picture)
        if Extent.of(before) != whole or not (last.logits > 0).any():
            return None
        box = box_bounds(box_of(last.logits > 0), last.window.extent).moved(*last.window[:2])
        window = box.padded(REACH * max(box.extent)) & whole.bounds
        if not (self._surely or continues(before, picture, SAME_THING)):
            return None
        motion = Motion.of(before, picture, window)
        if not (self._surely or motion.keeps(_moved(last, motion, window, Extent.of(motion.flow))[0] > 0)):
            return None
        self._tracker = self._tracker or Tracker(window.crop(before), last.over(window, Tracker.EXTENT) > 0)
        if not ((logits := self._tracker.find(window.crop(picture))) > 0).any():
            return None
        picks = Picks(
            None, _carried(last.picks.add, motion, whole), _carried(last.picks.remove, motion, whole)
        )
        seen = traced(Segment(logits, window, picks=picks), whole, plain)
        expected, found = _moved(last, motion, seen.window, Extent.of(seen.logits))
        logits = seen.logits.clamp(-SURE, SURE).lerp(expected.clamp(-SURE, SURE), INERTIA * found)
        self._picture, self._segment = picture, replace(seen, logits=logits)
        return self._segment


def _moved(segment: Segment, motion: Motion, window: Bounds, extent: Extent) -> tuple[Tensor, Tensor]:
    """A segment's logits across a window of the next frame, and how sure each is."""
    x, y, found = motion.origins(*window.grid(extent))
    return segment.at(x, y), found


def _carried(points: tuple[Point, ...], motion: Motion, whole: Extent) -> tuple[Point, ...]:
    """Clicks in the next frame, so that a plain backdrop does not undo them there."""
    if not points:
        return ()
    now, size = torch.tensor(points), torch.tensor(whole)
    origins = torch.cat(motion.origins(*(now * size).T[:, None])[:2]).T / size
    return tuple(map(tuple, (2 * now - origins).clamp(0, 1).tolist()))
