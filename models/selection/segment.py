"""Finding an object in two looks: a quick one at the whole picture, then a close-up for its outline."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import mean

import torch
from scipy import ndimage
from torch import Tensor

from ...compositing.cutout.regions import Regions, touching
from ...compositing.cutout.touch_up import PlainPicture, leaves_out
from ...compositing.filters import blur, dilate, resize, sample
from ...compositing.geometry import Bounds, Extent
from .networks import Networks, Prompt
from .picks import Picks, Point, box_bounds, fractions_of, marked
from .saliency import Patches
from .view import SURE, Choice, View, box_of, holds, inner_points, prompts_for

# Resolutions. SAM's windows of attention tile the first and the last with no padding.
OVERVIEW, CLOSE_UP, SCENE_OVERVIEW = 448, 640, 672
MARGIN = 0.08  # of the object's longer side: what a close-up shows round it
BLANK = 0.02  # a picture with no more range than this shows nothing
SALIENT = 0.25  # of the saliency map
CANDIDATES = 2  # salient regions that are tried as the main subject
PLAIN_SOUNDNESS = 0.25  # SAM's opinion counts for little where the backdrop shows the subject's extent
CLOSE_SECOND = 0.8  # of the best score: another reading that the artist may have meant
UNEXPLAINED = 0.15  # of a guess's area: if this much beside it is as salient, that could be the subject too
DULL_PARTS = (0.05, 0.4)  # of a guess's area: less is only its edge, and more is another thing
PART = 0.3  # of the main subject's area: a smaller thing that is clicked beside it belongs to it
WHOLE = 0.25  # the score at which an object fills enough of what DINOv2 finds like the clicked part
STROKE, DAB = 0.15, 0.08  # paint this narrow for its length, or this small for the picture, only points
PAINTED_OVER = 0.5  # the score at which paint has the object's own shape, and is not just drawn round it
TIGHT = (
    0.7  # the overlap of the artist's box with the object's, above which it shows the object's true extent
)
FAINT = -3.0  # a logit at which the first look shows the thin parts that it is too coarse to hold
THIN_PARTS = 0.25  # of the object's area: a roomier box that adds more has taken in something else
AGREES = 0.7  # the score at which a close-up shows the same thing as the first look
CRUMB = 0.004  # of the object's area: SAM leaves islands and pinholes up to this size
APART = 0.04  # of the picture: with nothing picked, a piece this far from the subject is another thing


@dataclass(frozen=True)
class Segment:
    logits: Tensor  # (1, H, W), positive on the object
    window: Bounds  # the part of the picture that they cover
    quality: float = 1.0
    picks: Picks = field(default_factory=Picks)  # those that are about this object
    rival: bool = False  # another object was nearly as good a guess

    def over(self, bounds: Bounds, extent: Extent) -> Tensor:
        """The logits across another box of the picture, at any size."""
        return self.at(*bounds.grid(extent))

    def at(self, x: Tensor, y: Tensor) -> Tensor:
        """The logits at points of the picture."""
        cells, window = Extent.of(self.logits), self.window
        x, y = (
            (x - window.left) * (cells.width / window.width),
            (y - window.top) * (cells.height / window.height),
        )
        logits = sample(blur(self.logits, 0.4), x, y, "bicubic", "border")
        return logits.masked_fill_((x < 0) | (x > cells.width) | (y < 0) | (y > cells.height), -SURE)


@dataclass(frozen=True)
class Segmenter:
    networks: Networks
    picture: Tensor
    resolution: int = OVERVIEW

    @cached_property
    def _small(self) -> Tensor:
        return resize(self.picture, Extent.of(self.picture).within(2 * self.resolution))

    @cached_property
    def _overview(self) -> View:
        return View.of(self.networks, self._small, self.resolution)

    @cached_property
    def is_blank(self) -> bool:
        return bool((self._small.amax((1, 2)) - self._small.amin((1, 2))).max() < BLANK)

    @cached_property
    def plain(self) -> PlainPicture | None:
        return PlainPicture.of(self._small)

    @cached_property
    def _patches(self) -> Patches:
        return Patches.of(self.networks, self._small)

    @cached_property
    def _guesses(self) -> list[Choice]:
        """The likeliest subjects, the best first."""
        guesses = self._salient_things()
        if not (guesses and self.plain) or (figure := self.plain.figure(guesses[0].logits > 0)) is None:
            return guesses
        # On a plain backdrop, a subject's stand and clothes belong to it, however dull DINOv2 finds them.
        target = resize(figure, self._overview.extent)
        whole = self._overview.most_like(target, prompts_for(target), soundness=PLAIN_SOUNDNESS)
        if whole.score < AGREES:
            return guesses
        salient, figure = guesses[0], (whole.logits > 0) & (target > 0.9)
        if not leaves_out(salient.logits > 0, figure):
            return [salient._replace(runner_up=0)]
        # If most of it is dull, it may be a plinth.
        return [whole._replace(runner_up=whole.score * bool((salient.logits > 0).sum() < figure.sum() / 2))]

    def _salient_things(self) -> list[Choice]:
        salient, guesses = self._patches.salient(), []
        regions = Regions(salient > SALIENT)
        mass = regions.total(salient**2)
        for label in mass.argsort(descending=True)[:CANDIDATES]:
            if mass[label] > 0.2 * mass.max():
                target = salient * dilate(regions.select(torch.arange(len(mass)) == label), 1)
                guess, weight = (
                    self._overview.without_shadow(self._overview.most_like(target, prompts_for(target))),
                    float(mass[label]) ** 0.5,
                )
                score, runner_up = guess.score * weight, guess.runner_up * weight
                covered = resize((guess.logits > 0).float(), self._patches.grid) > 0.1
                if ((target > 0.9) & ~dilate(covered, 1)).sum() > UNEXPLAINED * covered.sum():
                    runner_up = score
                guesses.append(Choice(_one_piece(guess.logits), guess.quality, score, runner_up))
        guesses.sort(key=lambda each: -each.score)
        return [self._completed(self._parted(best)) for best in guesses[:1]] + guesses[1:]

    def _parted(self, guess: Choice) -> Choice:
        """Saliency runs together things that touch. If DINOv2 and SAM both see two, the guess is in doubt."""
        halves = self._patches.halves(guess.logits > 0)
        halves.sort(key=lambda half: -Bounds.around(half > 0).bottom)
        things = [self._overview.most_like(half, prompts_for(half)) for half in halves]
        if not things or mean(each.quality for each in things) <= guess.quality:
            return guess
        # The lower one stands in front, unless it is duller, as a cushion under a dog is.
        lower, upper = map(self._patches.attended, halves)
        if lower > CLOSE_SECOND * upper:
            guess = guess._replace(logits=_one_piece(things[0].logits), quality=things[0].quality)
        return guess._replace(runner_up=guess.score)

    def _completed(self, guess: Choice) -> Choice:
        """With the parts, such as shoes, that draw no attention but are like the rest."""
        body, alike = guess.logits > 0, self._patches.like(guess.logits > 0)
        region = touching(alike > 0.5, resize(body.float(), self._patches.grid) > 0.5)
        if not region.any():
            return guess
        box = box_of(body | (resize(region.float(), self._overview.extent) > 0.5))
        whole = self._overview.grown(guess, [Prompt(box), Prompt(box, inner_points(body, 3))], DULL_PARTS[1])
        if ((whole.logits > 0) & ~body).sum() < DULL_PARTS[0] * body.sum():
            return guess
        return guess._replace(logits=_one_piece(whole.logits), quality=whole.quality)

    def subject(self, picks: Picks, mask: Tensor | None = None, *, finished: bool = False) -> list[Segment]:
        """From the box, the mask, the first click or else saliency; with any other thing that is clicked."""
        view, rival = self._overview, False
        if picks.box:
            start = view.in_box(picks.box)
        elif mask is not None and finished:
            start = Choice(SURE * (2 * resize(mask, view.extent) / mask.max() - 1), 1)
        elif mask is not None:
            start = self._snapped(mask)
        elif picks.add:
            start = self._clicked(picks.add[0])
        elif self._guesses:
            start, *others = self._guesses
            rival = max([start.runner_up, *(each.score for each in others)]) > CLOSE_SECOND * start.score
        else:
            return []
        return self._separate([start], picks, self._clicked, rival=rival)

    def things(self, picks: Picks) -> list[Segment]:
        """What is in the box, and each other thing that is clicked."""
        return self._separate(
            [self._overview.in_box(picks.box)] if picks.box else [], picks, self._overview.at
        )

    def _separate(
        self, starts: list[Choice], picks: Picks, find: Callable[[Point], Choice], *, rival: bool = False
    ) -> list[Segment]:
        """A segment for each thing that stands apart, so that each gets a close-up of its own."""
        view = self._overview
        own = [Picks(picks.box, (), picks.remove) for _ in starts]
        for point in picks.add:
            index = next((i for i, each in enumerate(starts) if holds(each.logits, point)), None)
            if index is None:
                near = dilate(view.at(point).logits > 0, 2)
                index = next(
                    (i for i, each in enumerate(starts) if (near & (each.logits > 0)).any()), len(starts)
                )
            if index == len(starts):
                starts, own = [*starts, find(point)], [*own, Picks(None, (), picks.remove)]
            own[index] = replace(own[index], add=(*own[index].add, point))
        whole = Extent.of(self.picture).bounds
        found = (
            Segment(_tidied(view.corrected(start.logits, each), each), whole, start.quality, each, rival)
            for start, each in zip(starts, own, strict=True)
        )
        return [each for each in found if (each.logits > 0).any()]

    def close_up(self, first: Segment) -> Segment:
        """The same object at a higher resolution. `first` covers the whole picture and is not empty."""
        whole, found, picks = Extent.of(self.picture), first.logits > 0, first.picks
        box = box_bounds(box_of(found), whole)
        drawn = box_bounds(picks.box, whole) if picks.box else box
        if picks.box and (drawn & box).extent.area > TIGHT * (drawn | box).extent.area and not picks.remove:
            roomy = box = (
                drawn | box if picks.add else drawn
            )  # it knows of thin parts that the first look misses
        else:
            faint = box_bounds(box_of(touching(dilate(first.logits > FAINT, 1), found)), whole)
            roomy = faint & box.padded(THIN_PARTS * max(box.extent))
        window = roomy.padded(max(8, MARGIN * max(box.extent))) & whole.bounds
        view, clicks = (
            View.of(self.networks, window.crop(self.picture), CLOSE_UP),
            picks.inside(window, whole),
        )
        before = first.over(window, view.extent)
        asked, wider = (
            Prompt(fractions_of(each, window), clicks.add, clicks.remove) for each in (box, roomy)
        )
        # A box alone gives the finest outline. Where it is ambiguous, SAM is also told of the first look.
        target, prompts = (before > 0).float(), [Prompt(asked.box)]
        best = view.most_like(target, prompts, soundness=1)
        if best.score < AGREES or clicks:
            anchored = asked._replace(add=[*clicks.add, *inner_points(before > 0, 3)])
            best = view.most_like(
                target, [*prompts, asked, anchored, asked._replace(logits=before)], soundness=0.5
            )
        if best.score < AGREES / 2:
            return first
        if roomy != box and not picks.remove:
            best = view.grown(
                best, [Prompt(wider.box), wider._replace(add=inner_points(before > 0, 3))], THIN_PARTS
            )
        # A click that just misses a thin part adds no more here than it did in the first look.
        most = torch.maximum(best.logits, before - FAINT)
        logits = _tidied(torch.minimum(view.corrected(best.logits, clicks), most), clicks)
        return replace(first, logits=logits, window=window, quality=max(first.quality, best.quality))

    def _clicked(self, point: Point) -> Choice:
        """A whole subject under or beside the click, where SAM alone often gives a part of it."""
        thing = self._overview.at(point)
        area = thing.logits > 0
        for guess in self._guesses:
            body = guess.logits > 0
            beside = (dilate(area, 2) & body).any() and area.sum() < PART * body.sum()
            # A doubtful guess may be two things, of which the click has chosen one.
            split = guess.runner_up > CLOSE_SECOND * guess.score and area.sum() > PART * body.sum()
            if (holds(guess.logits, point) or beside) and guess.quality > thing.quality * (
                1 if split else 0.5
            ):
                return guess
        return self._whole(area, [point]) or thing

    def _whole(self, part: Tensor, points: list[Point]) -> Choice | None:
        """The object that a boolean mask is part of, if DINOv2 and SAM agree on one."""
        alike = self._patches.like(part)
        target = alike * dilate(touching(alike > SALIENT, marked(points, self._patches.grid)), 1)
        if not target.any():
            return None
        prompts = [Prompt(box_of(target > SALIENT), points), Prompt(add=points)]
        whole = self._overview.most_like(target, prompts, soundness=1, holding=points[0])
        return whole if whole.score > WHOLE else None

    def _snapped(self, rough: Tensor) -> Choice:
        small = resize(rough, self._overview.extent)
        painted = (small > 0.25 * small.max())[0].numpy()
        filled = torch.from_numpy(ndimage.binary_fill_holes(painted))[None].float()  # it may be a lasso
        length = max(Bounds.around(filled > 0).extent)
        if length > DAB * max(filled.shape) and filled.sum() > STROKE * length**2:
            best = self._overview.most_like(filled, prompts_for(filled), soundness=1)
            return best if best.score > PAINTED_OVER else self._overview.in_box(box_of(filled > 0))
        points = inner_points(filled > 0, 3)
        start = self._clicked(points[0])
        if not all(holds(start.logits, point) for point in points):
            start = self._whole(filled > 0, points) or start
        return start._replace(logits=self._overview.corrected(start.logits, Picks(add=tuple(points))))


def _one_piece(logits: Tensor) -> Tensor:
    """The largest piece and what lies close to it."""
    groups = Regions(dilate(logits > 0, round(APART * max(logits.shape) / 2)))
    areas = groups.total(logits > 0)
    return torch.where(groups.select(areas < areas.max()), -logits.abs(), logits)


def _tidied(logits: Tensor, picks: Picks) -> Tensor:
    """Less the islands and pinholes that SAM is unsure of, but for those that were clicked."""
    area = float((logits > 0).sum())
    for sign, clicks in ((1, picks.add), (-1, picks.remove)):
        regions = Regions(sign * logits > 0)
        unsure = ~regions.holding(sign * logits > SURE / 3)
        limit = torch.where(unsure, 10 * CRUMB, CRUMB) if sign > 0 else CRUMB * unsure
        crumbs = (regions.areas() < area * limit) & ~regions.holding(marked(clicks, Extent.of(logits)))
        logits = torch.where(regions.select(crumbs), -sign * SURE / 2, logits)
    return logits
