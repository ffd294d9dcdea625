"""Which separate pieces of an alpha are the subject, and which are specks or a caption."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ..geometry import Bounds, Extent
from .regions import Regions

VISIBLE = (
    0.06  # of the strongest alpha: haze below this does not count towards the box, so it cannot lift the feet
)
SIDE = 1024  # pieces are told apart at about this size
MAJOR = 0.12  # of the largest piece's area: the other shoe of a pair, or the next letter of a logo
SPECK = 0.001  # of that area
NEAR = 0.02  # of the subject's size: the tip of a hair may be this far from the rest
LETTERS = 3  # this many pieces side by side, above or below the subject, are a caption


def subject_box(alpha: Tensor) -> Bounds:
    """The box round the subject, with loose parts such as drops and sparks, but no specks or captions."""
    visible = alpha > VISIBLE * alpha.max()
    whole = Bounds.around(visible)
    if whole.empty:
        return whole
    stride = max(1, max(whole.extent) // SIDE)
    pieces = Regions(F.max_pool2d(whole.crop(visible).float(), stride, ceil_mode=True) > 0)
    areas, edges = pieces.areas()[1:], torch.tensor(pieces.boxes())
    major = areas >= MAJOR * areas.max()
    body = Bounds(*edges[major, :2].amin(0).tolist(), *edges[major, 2:].amax(0).tolist())
    _, top, _, bottom = edges.T
    reach = torch.tensor(body.padded(NEAR * max(body.extent)))
    near = (edges[:, :2] >= reach[:2]).all(1) & (edges[:, 2:] <= reach[2:]).all(1)
    sizeable = areas >= SPECK * areas.max()
    above = sizeable & (bottom <= body.top)
    # Nothing of a subject is loose below its feet, and the feet are what is placed.
    kept = major | ((near | sizeable) & (top < body.bottom) & ~(above & _in_a_row(top, bottom, above)))
    box = Bounds(*edges[kept, :2].amin(0).tolist(), *edges[kept, 2:].amax(0).tolist())
    box = box.scaled(stride).moved(whole.left, whole.top) & Extent.of(alpha).bounds
    return Bounds.around(box.crop(visible)).moved(box.left, box.top)


def _in_a_row(top: Tensor, bottom: Tensor, among: Tensor) -> Tensor:
    """The pieces that stand on one line with several others."""
    return ((bottom[:, None] - bottom[among]).abs() <= 0.15 * (bottom - top)[:, None]).sum(1) >= LETTERS
