"""The authors' results, as stand-ins for what a model gives back. They are real diffusion output."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch
from scipy import signal
from torch import Tensor

from ..compositing.cutout import Cutout, cut_out
from ..compositing.drift import drifted
from ..compositing.filters import blur, ramp, resize
from ..compositing.geometry import Extent, Placement
from ..compositing.images import to_pil
from ..compositing.paste import paste
from .common import listed, load

TUNED_ON = (
    "alien",
    "chest",
)  # both sides of a scene show one painting of a subject, so the split is by subject
SIDE = 192  # of the pictures in which a subject is looked for
CHANGED = 0.06  # a result differs from its scene by more than this on the subject


@dataclass(frozen=True)
class Result:
    path: Path  # SUBJECT-SCENE-SIDE
    masks: Path  # a folder in which masks are kept between runs

    @property
    def subject_name(self) -> str:
        return self.path.stem.split("-")[0]

    @property
    def scene_name(self) -> str:
        return self.path.stem.split("-")[1]

    @property
    def picture(self) -> Tensor:
        return load(self.path)

    @property
    def scene(self) -> Tensor:
        return load(next((self.path.parents[1] / "scenes").glob(f"{self.scene_name}.*")))

    @property
    def original(self) -> Tensor:
        return load(self.path.parents[1] / "subjects" / f"{self.subject_name}.png")

    @cached_property
    def cutout(self) -> Cutout:
        return cut_out(self.original)

    @cached_property
    def place(self) -> Placement:
        """Where the original's silhouette best covers what differs between the result and its scene."""
        scene, picture = (blur(resize(p, Extent(SIDE, SIDE)), 0.5) for p in (self.scene, self.picture))
        change = (picture - drifted(scene, picture, torch.ones_like(scene[:1]))).abs().amax(0)
        evidence, alpha, found = (ramp(change, 0, 2 * CHANGED) - 0.5).numpy(), self.cutout.rgba[3:], []
        for height in range(SIDE // 4, 3 * SIDE // 4, 2):
            shape = resize(alpha, Extent.of(alpha).scaled(height / alpha.shape[1]))[0].numpy()
            fit = signal.correlate(evidence, shape, "full", "fft")
            bottom, right = divmod(int(fit.argmax()), fit.shape[1])
            x = right + 1 - shape.shape[1] / 2
            found.append((fit.max(), x / SIDE, (bottom + 1) / SIDE, height / SIDE))
        return Placement(*max(found)[1:])

    @property
    def mask(self) -> Tensor:
        """Model-labelled: Select Subject, snapped from the original's silhouette at that place."""
        from ..models.selection.networks import Networks
        from ..models.selection.picks import Picks
        from ..models.selection.selector import SubjectSelector

        if not (file := self.masks / f"{self.path.stem}.png").exists():
            rough = paste(self.cutout, self.scene, self.place).mask()
            selection = SubjectSelector(Networks(), self.picture, rough, "subject", "snap").select(Picks())
            self.masks.mkdir(parents=True, exist_ok=True)
            to_pil(selection.alpha).save(file)
        return load(file)[:1]


def results(data: Path, masks: Path, part: str) -> list[Result]:
    """`part` is `tuning`, `held-out` or `all`."""
    found = [Result(path, masks) for path in listed(data / "results")]
    return [each for each in found if part == "all" or (each.subject_name in TUNED_ON) == (part == "tuning")]
