"""How a picture moved to become the next one, and whether it is the same thing at all."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal, TypeVar

import torch
from torch import Tensor

from ..filters import blur, dilate, ramp, resize, sample, thumbnail
from ..geometry import Bounds, Extent

Batch = Literal["auto", "clip", "separate"]
Item = TypeVar("Item")

SIDES = (12, 24, 48, 96, 192)  # of the pyramid, whose top sees a move of about a sixth of the picture
QUICK = 3  # of those levels tell whether two pictures are of one clip
SWEEPS = 3
REACH = 0.25  # of a thing's size: the room round it in which it is looked for in the next frame
PATCH = 2.0  # pixels that move together at each level, as a Gaussian's deviation
DAMPING = 3e-4  # a squared slope: flatter patches keep the motion of the level above
ALIKE = (0.12, 0.04)  # a difference in colour over the brightness: another thing, and the same under noise
DARK = 0.25  # added to that brightness, since noise does not shrink with it
# The shares that must be found again. Limbs swing, but two photos of one room can share 0.7.
SAME_THING, SAME_VIEW = 0.5, 0.8
DETAIL = (0.01, 0.04)  # local contrast, on a backdrop and on a thing


@dataclass(frozen=True)
class Motion:
    """Dense optical flow (Lucas and Kanade, 1981) in a window that two pictures share."""

    window: Bounds
    before: Tensor  # small copies of the window
    after: Tensor
    flow: Tensor  # (2, H, W): from each pixel of `after` to where it was, in pixels of the copies

    @staticmethod
    def of(before: Tensor, after: Tensor, window: Bounds, levels: int = len(SIDES)) -> Motion:
        sizes = [window.extent.scaled(side / max(window.extent)) for side in SIDES[:levels]]
        before, after = (resize(window.crop(each), sizes[-1]).contiguous() for each in (before, after))
        flow = torch.zeros(2, 1, 1)
        for size in sizes:
            old, new = (blur(resize(each, size), 0.7) for each in (before, after))
            flow = resize(flow, size) * (max(size) / max(Extent.of(flow)))
            for _ in range(SWEEPS):
                flow = blur(flow + _step(_warped(old, flow), new), 1)
        return Motion(window, old, new, flow)

    @cached_property
    def found(self) -> Tensor:
        """1 on the pixels of `after` that were in `before`."""
        change = (_warped(self.before, self.flow) - self.after).abs().amax(0, keepdim=True)
        return ramp(change / (self.after[:3].amax(0) + DARK), *ALIKE)

    def keeps(self, weight: Tensor, share: float = SAME_THING) -> bool:
        """Whether most of what a map over `after` weighs was there before."""
        return bool((self.found * weight).sum() > share * weight.sum())

    def origins(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Where points of the whole picture were, and how sure that is."""
        zoom = max(Extent.of(self.flow)) / max(self.window.extent)
        maps = torch.cat([self.flow / zoom, self.found])
        right, down, found = sample(
            maps, (x - self.window.left) * zoom, (y - self.window.top) * zoom, outside="border"
        )
        return x + right, y + down, found


def continues(before: Tensor, after: Tensor, share: float = SAME_VIEW) -> bool:
    """Whether two pictures of one size could be frames of one shot. RGBA is premultiplied."""
    before, after = (thumbnail(each, SIDES[QUICK]) for each in (before, after))
    motion = Motion.of(before, after, Extent.of(after).bounds, QUICK)
    both = torch.stack([_warped(motion.before, motion.flow), motion.after])
    if len(after) == 4:
        return motion.keeps(both[:, 3:].amax(0), share)
    # A backdrop that they share says nothing, so only edges vote.
    contrast = torch.stack([(each - blur(each, 1.5)).abs() for each in both]).amax((0, 1))[None]
    return motion.keeps(dilate(ramp(contrast, *DETAIL), 1) + 1e-3, share)


def joined(items: Sequence[Item], alike: Callable[[Item, Item], bool], batch: Batch) -> list[bool]:
    """Whether each item of a batch is the next frame after the one before it."""
    pairs = pairwise(items)
    return [batch != "separate", *(alike(*pair) if batch == "auto" else batch == "clip" for pair in pairs)]


def shots(flags: Sequence[bool]) -> list[slice]:
    """The runs of frames in a batch, from what `joined` gave."""
    starts = [index for index, flag in enumerate(flags) if not (flag and index)]
    return list(map(slice, starts, [*starts[1:], len(flags)]))


def _warped(picture: Tensor, flow: Tensor) -> Tensor:
    x, y = Extent.of(flow).bounds.centres()
    return sample(picture, x + flow[0], y + flow[1], outside="border")


def _step(old: Tensor, new: Tensor) -> Tensor:
    """The least-squares move of each patch, up to a pixel."""
    padded = torch.nn.functional.pad((old + new) / 4, (1, 1, 1, 1), "replicate")
    x, y, change = (
        padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2],
        padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1],
        new - old,
    )
    xx, xy, yy, xt, yt = blur(torch.stack([x * x, x * y, y * y, x * change, y * change]).mean(1), PATCH)
    xx, yy = xx + DAMPING, yy + DAMPING
    return (torch.stack([yy * xt - xy * yt, xx * yt - xy * xt]) / (xx * yy - xy * xy)).clamp_(-1, 1)
