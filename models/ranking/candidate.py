"""What can be seen in one picture of a subject, whatever it is compared with."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from kornia.color import rgb_to_lab
from torch import Tensor
from torch.nn import functional as F

from ...common.errors import NoSubjectError
from ...compositing.cutout.regions import Regions
from ...compositing.filters import dilate, resize
from ...compositing.geometry import Extent
from ..selection.networks import DINO_PATCH, Networks
from ..selection.picks import Picks
from ..selection.saliency import RIM_SHARE
from ..selection.selector import Selection, SubjectSelector
from ..subject.photos import Photo

SIDE = 224  # DINOv2's own
COVERED = 0.3  # of a patch, for it to count as the subject's
SWATCHES = 1500  # about as many pixels make a palette
LAB_WEIGHTS = torch.tensor([0.4, 1, 1])  # lightness says more of a thing's form than of its style
MIDDLE = (0.1, 0.05, 0.9, 0.95)  # where a subject is looked for if nothing stands out
SMALLEST = 0.005  # of the picture; a selection this small is a speck
CUT = 0.04  # of the subject's width or height: this much of it along the picture's edge is cut off
TWIN_LIKENESS, TWIN_AREA = 0.6, 0.35  # patches this like the subject's, over this share of its area
TWIN_MARGIN = 0.35  # by which they are more like the subject than like the backdrop

NO_SUBJECT, TWO, UNCLEAR = "No clear subject", "More than one", "Unclear outline"
CUT_OFF = ("Feet cut off", "Top cut off", "Left cut off", "Right cut off")


@dataclass(frozen=True)
class Look:
    patches: Tensor  # (count, width): DINOv2's unit features of the cut-out alone
    palette: Tensor

    @staticmethod
    def of(picture: Tensor, alpha: Tensor) -> Look:
        portrait, alpha = Photo.of(picture[:3], alpha, "subject").portrait(SIDE)
        patches, cover = _patches(portrait, alpha)
        solid = alpha[0] > 0.9 * alpha.max()
        return Look(patches[cover >= COVERED * cover.max()], palette_of(portrait, solid))


@dataclass(frozen=True)
class Candidate:
    alpha: Tensor  # at the picture's size; empty if it has no look
    look: Look | None
    faults: tuple[str, ...]

    @staticmethod
    def of(picture: Tensor) -> Candidate:
        selector = SubjectSelector(Networks(), picture)
        for picks in (Picks(), Picks(MIDDLE)):
            try:
                selection = selector.select(picks)
                if selection.alpha.mean() > SMALLEST:
                    faults = (NO_SUBJECT,) if picks else _faults(picture[:3], selection)
                    return Candidate(selection.alpha, Look.of(picture, selection.alpha), faults)
            except NoSubjectError:
                continue
        return Candidate(torch.zeros_like(picture[:1]), None, (NO_SUBJECT,))


def palette_of(picture: Tensor, among: Tensor | None = None) -> Tensor:
    """Some of a picture's colours, as (count, 3) in weighted CIELAB."""
    lab = rgb_to_lab(picture[:3].clamp(0, 1))
    colours = (lab.flatten(1) if among is None else lab[:, among]).T
    return colours[:: max(1, len(colours) // SWATCHES)] * LAB_WEIGHTS


def _patches(picture: Tensor, alpha: Tensor) -> tuple[Tensor, Tensor]:
    """DINOv2's unit features, and how much of each patch `alpha` covers."""
    features, _ = Networks().patches(picture)
    return F.normalize(features, dim=1), F.avg_pool2d(alpha, DINO_PATCH).flatten()


def _faults(picture: Tensor, selection: Selection) -> tuple[str, ...]:
    solid = selection.alpha[0] > 0.5
    width, height = solid.any(0).sum(), solid.any(1).sum()
    edges = (
        solid[-1].sum() / width,
        solid[0].sum() / width,
        solid[:, 0].sum() / height,
        solid[:, -1].sum() / height,
    )
    found = {name: bool(share > CUT) for name, share in zip(CUT_OFF, edges, strict=True)}
    faults = found | {TWO: _has_twin(picture, selection.alpha)}
    names = tuple(name for name, holds in faults.items() if holds)
    return names or (UNCLEAR,) * selection.doubtful


def _has_twin(picture: Tensor, alpha: Tensor) -> bool:
    """Whether the selection is two things, or another like it stands beside it."""
    extent = Extent(
        *(min(side, 3 * SIDE) for side in Extent.of(picture).at_resolution(SIDE * 3 // 2, DINO_PATCH))
    )
    alpha = resize(alpha, extent)
    areas = Regions(dilate(alpha > 0.5, 1)).areas().sort(descending=True).values
    if len(areas) > 2 and areas[1] > 2 * TWIN_AREA * areas[0]:
        return True
    patches, cover = _patches(resize(picture, extent), alpha)
    free = F.max_pool2d(alpha, DINO_PATCH)[0] < 0.1
    rim = free.clone()
    rim[1:-1, 1:-1] = False
    inside, others, backdrop = cover > 0.5 * cover.max(), patches[free.flatten()], patches[rim.flatten()]
    if len(backdrop) < RIM_SHARE:
        return False
    # DINOv2 writes some of the subject into a plain backdrop's patches, so a twin must be unlike those.
    like_backdrop = (others @ backdrop.T).topk(len(backdrop) // RIM_SHARE, 1).values.mean(1)
    alike = (others @ patches[inside].T).amax(1) > (like_backdrop + TWIN_MARGIN).clamp(min=TWIN_LIKENESS)
    return bool(alike.sum() > TWIN_AREA * inside.sum())
