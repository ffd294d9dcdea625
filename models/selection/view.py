"""A picture that SAM has encoded, and the ways to get one object's mask from it.

Masks here are SAM's logits, (1, H, W) at a quarter of the encoded size, and positive inside.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ...compositing.cutout.regions import Regions
from ...compositing.filters import resize, sample
from ...compositing.geometry import Bounds, Extent
from .networks import SAM_MULTIPLE, Masks, Networks, Prompt
from .picks import Box, Picks, Point, box_bounds, fractions_of

SURE = 8.0  # a logit that SAM gives well inside an object
SOUNDNESS = 2.5  # the power of SAM's own opinion against the fit: one whole thing beats two that fit better
DOUBTED, LOW = 0.8, 0.25  # of its usual logit on a thing; and the share of its height where a shadow lies
SPREADS = 0.92  # a box or a mask that keeps this share of itself is the same one
DIFFERENT = 0.7  # two masks that overlap less than this are of different things
MAX_ASPECT = 3  # a longer picture is squeezed, so that its short side keeps some detail
MAX_REMOVED = 0.6  # of the selection: one click that removes takes a part, not the whole
LARGER = 0.15  # the power of its area by which a larger reading of a click is preferred
LEAST_GAIN, MOST_GAIN = 0.01, 0.05  # what added area counts for against quality; less is a leaf on the floor
REMEMBERED = 200  # answers of up to 0.5 MB each
HOLLOW = 0.3  # the least weight of an answer with an empty middle, since a wreath has one too
DAB = 0.015  # of the picture: the radius that a click changes where SAM sees no part


class Choice(NamedTuple):
    logits: Tensor
    quality: float  # SAM's own opinion, from 0 to 1
    score: float = 0.0  # the quality, times the overlap with what was looked for
    runner_up: float = 0.0  # the best score of a different thing


@dataclass(frozen=True)
class View:
    networks: Networks
    features: Sequence[Tensor]
    _answers: dict[object, Masks] = field(default_factory=dict)

    @staticmethod
    def of(networks: Networks, picture: Tensor, resolution: int) -> View:
        width, height = Extent.of(picture)
        shape = Extent(min(width, MAX_ASPECT * height), min(height, MAX_ASPECT * width))
        small = resize(picture, shape.at_resolution(resolution, SAM_MULTIPLE)).clamp(0, 1)
        return View(networks, networks.encode(small))

    @property
    def extent(self) -> Extent:
        return Extent.of(self.features[0])

    def masks(self, *prompts: Prompt) -> Masks:
        logits, quality = zip(*map(self._decoded, prompts), strict=True)
        return Masks(torch.cat(logits), torch.cat(quality))

    def _decoded(self, prompt: Prompt) -> Masks:
        """Remembered, since each further click asks again about all the clicks before it."""
        if prompt.logits is not None:
            return self.networks.decode(self.features, prompt)
        key = (prompt.box, tuple(prompt.add), tuple(prompt.remove))
        if len(self._answers) > REMEMBERED:
            self._answers.clear()
        answer = self._answers[key] = self._answers.get(key) or self.networks.decode(self.features, prompt)
        return answer

    def most_like(
        self,
        target: Tensor,
        prompts: Sequence[Prompt],
        soundness: float = SOUNDNESS,
        holding: Point | None = None,
    ) -> Choice:
        """Of SAM's answers, the sound one that best fits a rough map from 0 to 1, of any size."""
        masks = self.masks(*prompts)
        covered = resize((masks.logits > 0).float(), Extent.of(target))
        shared = (covered * target).sum((1, 2))
        scores = (
            masks.quality**soundness * shared / (covered.sum((1, 2)) + target.sum() - shared).clamp(min=1e-6)
        )
        if holding:
            scores *= torch.tensor([holds(each, holding) for each in masks.logits[:, None]])
        best = int(scores.argmax())
        found = masks.logits > 0
        differs = (found & found[best]).sum((1, 2)) < DIFFERENT * (found | found[best]).sum((1, 2))
        runner_up = float((scores * differs).max())
        return Choice(masks.logits[best, None], float(masks.quality[best]), float(scores[best]), runner_up)

    def without_shadow(self, choice: Choice) -> Choice:
        """If a part that SAM doubts spreads out by the feet, the sounder answer to a box without it."""
        if not (inside := choice.logits > 0).any():
            return choice
        whole, sure = Bounds.around(inside), choice.logits > DOUBTED * choice.logits[inside].median()
        kept = inside & (sure | (self.extent.bounds.centres()[1] < whole.bottom - LOW * whole.height))
        if not kept.any() or Bounds.around(kept).extent.area > SPREADS * whole.extent.area:
            return choice
        again = self.most_like(kept.float(), [Prompt(box_of(kept)), Prompt(add=inner_points(kept, 3))])
        better = again.quality > choice.quality and again.score > SPREADS * again.quality**SOUNDNESS
        return choice._replace(logits=again.logits, quality=again.quality) if better else choice

    def grown(self, choice: Choice, prompts: Sequence[Prompt], most: float) -> Choice:
        """The same thing with more of its parts, up to the share `most`, if SAM finds that about as sound."""
        masks, inside = self.masks(*prompts), choice.logits > 0
        found, area = masks.logits > 0, inside.sum()
        added, lost = (found & ~inside).sum((1, 2)) / area, (inside & ~found).sum((1, 2)) / area
        gain = (masks.quality - choice.quality + added.clamp(max=MOST_GAIN) - lost).masked_fill(
            added > most, -1
        )
        best = int(gain.argmax())
        return (
            Choice(masks.logits[best, None], float(masks.quality[best]))
            if gain[best] > LEAST_GAIN
            else choice
        )

    def in_box(self, box: Box) -> Choice:
        """The sound answer whose own box best fits this one."""
        wanted, masks = box_bounds(box, self.extent), self.masks(Prompt(box))
        middle = wanted.centred(wanted.extent.scaled(0.5))
        # For a loose box SAM may give the backdrop, which fills more of the box's margin than of its middle.
        if (middle.crop(masks.logits) > 0).float().mean() < (wanted.crop(masks.logits) > 0).float().mean():
            centre = ((box[0] + box[2]) / 2, (box[1] + box[3]) / 2)
            masks = self.masks(Prompt(box), Prompt(box, [centre]))
        inside = (masks.logits > 0).float()
        central = middle.crop(inside).mean((1, 2)) / wanted.crop(inside).mean((1, 2)).clamp(min=1e-6)
        found = [Bounds.around(each > 0) for each in inside]
        fits = torch.tensor([(each & wanted).extent.area / (each | wanted).extent.area for each in found])
        best = int((masks.quality * fits * central.clamp(HOLLOW, 1)).argmax())
        return Choice(masks.logits[best, None], float(masks.quality[best]))

    def at(self, point: Point) -> Choice:
        """The thing under one click: of those that SAM finds about equally sound, the largest."""
        masks = self.masks(Prompt(add=[point]))
        best = int((masks.quality * (masks.logits > 0).sum((1, 2)) ** LARGER)[1:].argmax()) + 1
        return Choice(masks.logits[best, None], float(masks.quality[best]))

    def corrected(self, logits: Tensor, picks: Picks) -> Tensor:
        """A mask with the thing under each click added or removed, where it disagrees with the click."""
        for point in picks.add:
            if not holds(logits, point):
                logits = torch.maximum(logits, self._part(point, logits, picks.remove, adding=True))
        for point in picks.remove:
            if holds(logits, point):
                logits = torch.minimum(logits, -self._part(point, logits, picks.add, adding=False))
        return logits

    def _part(self, point: Point, selected: Tensor, spared: Sequence[Point], *, adding: bool) -> Tensor:
        """The thing under a click, without the points that the artist has said the opposite of."""
        # The second prompt tells SAM that the thing is not the body of the other side.
        opposite = [*spared, *inner_points(selected <= 0 if adding else selected > 0, 1)]
        masks = self.masks(Prompt(add=[point]), Prompt(add=[point], remove=opposite))
        usable = torch.tensor(
            [holds(each, point) and not any(holds(each, p) for p in spared) for each in masks.logits[:, None]]
        )
        other_side = selected <= 0 if adding else selected > 0
        usable &= ((masks.logits > 0) & other_side).sum((1, 2)) < MAX_REMOVED * other_side.sum()
        if usable.any():
            return masks.logits[(masks.quality * usable).argmax(), None]
        x, y = self.extent.bounds.centres()
        distance = torch.hypot(x - point[0] * self.extent.width, y - point[1] * self.extent.height)
        return (SURE * (DAB * max(self.extent) - distance)).clamp(-SURE, SURE)[None]


def holds(logits: Tensor, point: Point) -> bool:
    x, y = (torch.tensor([[share * side]]) for share, side in zip(point, Extent.of(logits), strict=True))
    return bool(sample(logits, x, y, outside="border") > 0)


def box_of(mask: Tensor) -> Box:
    """Round a boolean mask, in fractions."""
    return fractions_of(Bounds.around(mask), Extent.of(mask).bounds)


def inner_points(mask: Tensor, count: int) -> list[Point]:
    """Points that lie deep inside a boolean mask, and far from each other."""
    if not mask.any():
        return []
    depth = torch.from_numpy(ndimage.distance_transform_edt(np.pad(mask[0].numpy(), 1))[1:-1, 1:-1])
    (width, height), (x, y) = Extent.of(mask), Extent.of(mask).bounds.centres()
    apart, points = torch.full_like(depth, width + height), []
    for _ in range(count):
        row, column = divmod(int((depth * apart).argmax()), width)
        points.append(((column + 0.5) / width, (row + 0.5) / height))
        apart = torch.minimum(apart, torch.hypot(x - column - 0.5, y - row - 0.5))
    return points


def prompts_for(target: Tensor) -> list[Prompt]:
    """Several ways to ask for the thing that a rough map marks, since no one of them always works."""
    whole, core = target > 0.25, target > 0.9 * target.max()
    regions = Regions(core)
    core = regions.select(regions.areas() == regions.areas().max())
    points = inner_points(whole, 3)
    boxes = dict.fromkeys(box_of(each) for each in (whole, core))
    return [*map(Prompt, boxes), *(Prompt(add=[point]) for point in points), Prompt(add=points)]
