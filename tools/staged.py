"""A cut-out put back on a studio backdrop, so that cutting it out again can be scored against the truth."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from ..compositing.cutout import Cutout
from ..compositing.filters import blur, premultiply, quantize, resize
from ..compositing.geometry import Bounds, Extent

BACKDROPS = ("white", "grey", "graded")


@dataclass(frozen=True)
class Staged:
    picture: Tensor
    subject: Tensor  # boolean
    shadow: Tensor  # boolean: floor that the shadow darkens by 4% or more

    def score(self, cutout: Cutout) -> tuple[float, float]:
        """Intersection over union with the subject, and the share of the shadow's pixels that were kept."""
        kept = torch.zeros_like(self.subject)
        cutout.bounds.crop(kept).copy_(cutout.rgba[3:] > 0.5)
        return overlap(kept, self.subject), float(kept[self.shadow].float().mean())


def overlap(alpha: Tensor, truth: Tensor) -> float:
    """Intersection over union of the parts that are over half opaque."""
    found, wanted = alpha.float() > 0.5, truth.float() > 0.5
    return float((found & wanted).sum() / (found | wanted).sum())


def stage(rgba: Tensor, backdrop: str) -> Staged:
    """A square RGBA picture, flattened at 1024 px over a soft floor shadow."""
    subject = F.pad(resize(premultiply(rgba), Extent(840, 840)), (92, 92, 70, 114))
    alpha, (x, y) = subject[3:], Bounds(0, 0, 1024, 1024).centres()
    colour = torch.tensor(1.0 if backdrop == "white" else 0.55)
    if backdrop == "graded":
        top, bottom = torch.tensor([[0.62, 0.68, 0.78], [0.93, 0.9, 0.86]])[:, :, None, None]
        colour = torch.lerp(top, bottom, y / 1024) * (1 - ((x - 512) ** 2 + (y - 512) ** 2) / 2048**2)
    box = Bounds.around(alpha > 0.5)
    pool = (
        torch.hypot((x - 30 - (box.left + box.right) / 2) / (0.55 * box.width), (y + 20 - box.bottom) / 45)
        < 1
    )
    shade = 0.5 * blur(pool[None].float(), 14)
    return Staged(
        quantize(subject[:3] + colour * (1 - shade) * (1 - alpha)),
        alpha > 0.5,
        (shade > 0.04) & (alpha < 0.02),
    )
