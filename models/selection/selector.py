"""What Select Subject and Select Foreground do with one picture, for a run and for the canvas alike."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Literal

import torch
from torch import Tensor

from ...common.errors import NoSubjectError
from ...compositing.cutout.backdrop import SIDE
from ...compositing.cutout.masks import CLEAR, Polarity, hidden_blank, read_alpha
from ...compositing.cutout.plain import off_backdrop
from ...compositing.cutout.rough import is_finished, opaque_frame, tightened
from ...compositing.cutout.touch_up import PlainPicture
from ...compositing.filters import resize
from ...compositing.geometry import Extent
from ...compositing.layer import canvas
from ...compositing.painted import painted_part
from ..catalog import DINO, SAM
from .networks import Networks
from .outline import amended, coarse_alpha, fine_alpha, traced
from .picks import Picks
from .segment import SCENE_OVERVIEW, Segment, Segmenter
from .tracking import Track

MaskUse = Literal["auto", "keep", "snap"]
SOUND = 0.75  # SAM's own opinion of a mask, below which the artist should look at it
FOLLOWED = "Followed it, as in a clip."
MOST_OF_THE_RIM = 0.5  # a selection that holds this much of the picture's edge may be its backdrop


@dataclass(frozen=True)
class Selection:
    alpha: Tensor  # at the picture's size, or smaller for a sketch
    note: str
    doubtful: bool = False
    segments: Sequence[Segment] = ()  # what the next frame of a clip is followed from

    def doubting(self, doubt: str) -> Selection:
        return replace(self, note=f"{doubt} {self.note}", doubtful=True)


@dataclass(frozen=True)
class SubjectSelector:
    networks: Networks
    picture: Tensor  # RGB or RGBA
    mask: Tensor | None = None
    mask_marks: Polarity = "auto"
    mask_use: MaskUse = "auto"

    @cached_property
    def _reading(self) -> tuple[Tensor | None, bool]:
        return read_alpha(self.picture, self.mask, self.mask_marks)

    @cached_property
    def _use(self) -> Literal["none", "keep", "snap"]:
        given, from_file = self._reading
        if given is None:
            return "none"
        if self.mask_use != "auto":
            return self.mask_use
        if opaque_frame(self.picture, given):
            return "none"
        return "keep" if is_finished(self.picture, given, from_file=from_file) else "snap"

    @cached_property
    def _segmenter(self) -> Segmenter:
        colour, given = self.picture[:3], self._reading[0]
        if self._use == "keep" and given is not None and hidden_blank(colour, given < CLEAR) == 0:
            colour = torch.lerp(torch.tensor(0.5), colour, given)  # a dark subject would vanish on black
        return Segmenter(self.networks, colour)

    def select(self, picks: Picks, *, sketch: bool = False) -> Selection:
        """With `sketch` it takes only the first look, which is all that a further click needs."""
        given = self._reading[0]
        if given is not None and self._use == "keep" and not picks:
            return Selection(given, "Kept the picture's own transparency, or its mask, as it is.")
        if picks:
            self.networks.require(SAM, DINO)
        elif missing := self.networks.missing(SAM, DINO):
            return self._without_model(missing)
        if self._segmenter.is_blank:
            raise NoSubjectError("the picture is all backdrop", "Load a picture of the subject.")
        start = None if self._use == "none" else given
        segments = self._segmenter.subject(picks, start, finished=self._use == "keep")
        if not segments:
            raise NoSubjectError(
                "nothing is left of it" if picks else "nothing in the picture stands out",
                "Click the subject on Select Subject's picture, or drag a box round it.",
            )
        segments = segments if sketch else _looked_at(self._segmenter, segments, self._segmenter.plain)
        done = "Snapped the mask to the subject." if self._use == "snap" else "Found the main subject."
        picked = bool(picks) or start is not None
        return self._finished(
            segments, "Selected what you picked." if picks else done, picked=picked, sketch=sketch
        )

    def follow(self, tracks: Sequence[Track], mask: Tensor | None) -> Selection | None:
        """From another frame, which had `mask`. A mask of this frame's own overrules it."""
        if self._use == "keep" or (self._use == "snap" and self.mask is not mask):
            return None
        segments = _followed(tracks, self.picture, self._segmenter.plain)
        return self._finished(segments, FOLLOWED, picked=True) if segments else None

    def _finished(
        self, segments: list[Segment], note: str, *, picked: bool, sketch: bool = False
    ) -> Selection:
        alpha, given = (
            _matted(self._segmenter.picture, segments, self._segmenter.plain, sketch=sketch),
            self._reading[0],
        )
        if given is not None and self._use != "snap":
            given = resize(given, Extent.of(alpha))
            alpha = amended(given, alpha) if self._use == "keep" else torch.minimum(given, alpha)
        if doubt := _doubt(segments[0], alpha, picked=picked):
            note = f"{doubt} Check the outline, and click to correct it."
        return Selection(alpha, note, bool(doubt), segments)

    def _without_model(self, missing: str) -> Selection:
        if (given := self._reading[0]) is not None:
            alpha = tightened(self.picture[:3], given)
            if alpha is given:
                return Selection(alpha, f"Used the mask as it is, with no model. {missing}", doubtful=True)
        else:
            try:
                alpha = off_backdrop(self.picture[:3])
            except NoSubjectError as error:
                raise NoSubjectError(
                    error.reason, f"This picture needs the selection model. {missing}"
                ) from None
        return Selection(alpha, f"Cut from the plain backdrop, with no model. {missing}", doubtful=True)


@dataclass(frozen=True)
class ForegroundSelector:
    networks: Networks
    picture: Tensor
    mask: Tensor | None = None  # painted white on what is in front

    @cached_property
    def _segmenter(self) -> Segmenter:
        return Segmenter(self.networks, self.picture[:3], SCENE_OVERVIEW)

    @cached_property
    def _painted(self) -> Tensor | None:
        return painted_part(self.picture, self.mask, "mask")

    def select(self, picks: Picks, *, sketch: bool = False) -> Selection:
        if not (picks.box or picks.add):
            note = "Nothing is in front." if self._painted is None else "Kept what is painted."
            return self._finished([], note, sketch=sketch)
        self.networks.require(SAM)
        things = self._segmenter.things(picks)
        things = things if sketch else _looked_at(self._segmenter, things, None)
        return self._finished(things, "What you picked stands in front.", sketch=sketch)

    def follow(self, tracks: Sequence[Track], _: Tensor | None) -> Selection | None:
        things = _followed(tracks, self.picture, None)
        return self._finished(things, FOLLOWED) if things else None

    def _finished(self, things: list[Segment], note: str, *, sketch: bool = False) -> Selection:
        whole = Extent.of(self.picture)
        extent, painted = whole.within(SIDE) if sketch else whole, self._painted
        blank = canvas(1, extent.height, extent.width)  # most scenes have nothing in front
        alpha = blank if painted is None else resize(painted, extent)
        if things:
            alpha = torch.maximum(alpha, _matted(self.picture[:3], things, None, sketch=sketch))
        return Selection(alpha, note, segments=things)


def _looked_at(segmenter: Segmenter, segments: list[Segment], plain: PlainPicture | None) -> list[Segment]:
    return [traced(segmenter.close_up(each), Extent.of(segmenter.picture), plain) for each in segments]


def _followed(tracks: Sequence[Track], picture: Tensor, plain: PlainPicture | None) -> list[Segment]:
    return [found for each in tracks if (found := each.follow(picture[:3], plain))]


def _matted(picture: Tensor, segments: list[Segment], plain: PlainPicture | None, *, sketch: bool) -> Tensor:
    if sketch:
        return reduce(torch.maximum, (coarse_alpha(each, Extent.of(picture), plain) for each in segments))
    return reduce(torch.maximum, (fine_alpha(picture, each) for each in segments))


def _doubt(segment: Segment, alpha: Tensor, *, picked: bool) -> str:
    rim = torch.cat([alpha[0, 0], alpha[0, -1], alpha[0, :, 0], alpha[0, :, -1]])
    if rim.mean() > MOST_OF_THE_RIM:
        return "This may be the backdrop, not the subject."
    if segment.quality < SOUND:
        return "The subject's outline is not clear."
    return "Something else could be the subject." if segment.rival and not picked else ""
