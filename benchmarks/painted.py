"""Layers From Edit, Restyle and Pick Best on the authors' results, with pretrained SAM 2 and DINOv2."""

import random
import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from scipy import ndimage
from torch import Tensor

from ..compositing.composite import Composite
from ..compositing.cutout import Cutout
from ..compositing.cutout.regions import touching
from ..compositing.filters import blur, dilate
from ..compositing.geometry import Bounds, Extent, Placement
from ..compositing.paste import paste
from ..compositing.registration import cancel_drift
from ..tools.comfyui import import_comfyui
from ..tools.pretrained import model_folders
from .authors import Result, results
from .common import parser_with_data

SHADOW = 12 / 255  # darkening above the noise of these results
FALSE_SLOPE, MARGIN = 0.2 / 255, 12  # per pixel, and pixels from the subject
ROUGHLY = (0.015, 0.015, 0.03)  # the most by which the original is pasted off the authors' x, y and size


def _smooth(change: Tensor, subject: Tensor) -> Tensor:
    return blur(change.mean(0, keepdim=True) * (subject < 0.01), 3)


def _distance(mask: Tensor) -> Tensor:
    return torch.from_numpy(ndimage.distance_transform_edt((mask[0] < 0.5).numpy()))[None]


def shadow_kept(found: Tensor, result: Result, mask: Tensor) -> float:
    """Of the darkening that touches the subject, once the result's gain and offset are taken out."""
    scene, away = result.scene, _distance(mask)
    theirs, ours = (_smooth(scene - p, mask) for p in (cancel_drift(result.picture, scene, 1 - mask), found))
    shadow = touching(theirs > SHADOW, away < 8) & (away > 4)
    return float(ours[shadow].sum() / theirs[shadow].sum())


def false_contour(found: Tensor, result: Result) -> int:
    ours, theirs = (
        torch.hypot(*torch.gradient(_smooth(each - result.scene, result.mask)[0]))[None]
        for each in (found, result.picture)
    )
    return int(((ours > dilate(theirs, 2) + FALSE_SLOPE) & (_distance(result.mask) > MARGIN)).sum())


def pasted_back(result: Result) -> Composite:
    """The authors' own subject in the clean scene, with no shadow."""
    box, (width, height) = Bounds.around(result.mask > 0), Extent.of(result.mask)
    place = Placement((box.left + box.right) / 2 / width, box.bottom / height, box.height / height)
    return paste(Cutout(box.crop(torch.cat([result.picture, result.mask])), box), result.scene, place)


def carried(result: Result) -> dict[str, float]:
    from ..models.insertion.from_edit import layers_from_edit

    outcome = layers_from_edit(pasted_back(result), result.picture, take_subject=False)
    found = outcome.composite.render()
    return {
        "shadow kept": shadow_kept(found, result, result.mask),
        "false contour, px": false_contour(found, result),
        "scene exact": float((found == result.scene).all(0)[result.mask[0] == 0].float().mean()),
        "no shadow found": float(not outcome.grounded),
    }


def restyled(result: Result) -> dict[str, float]:
    from ..models.insertion.retake import carry_subject
    from ..models.insertion.window import Window

    x, y, size = (
        random.Random(f"{result.path.stem}{n}").uniform(-1, 1) * most for n, most in enumerate(ROUGHLY)
    )
    place = replace(result.place, x=result.place.x + x, y=result.place.y + y, size=result.place.size + size)
    given = paste(result.cutout, result.scene, place)
    window = Window.around(given, 1024)
    outcome = carry_subject(window, window.take(result.picture), given)
    found, new, true = outcome.composite.render(), outcome.composite.mask() > 0.5, result.mask > 0.5
    # Where only the old paste stood, and differed clearly from the authors' picture.
    old, theirs = given.render(), result.picture
    vacated = (given.mask() > 0.9) & ~dilate(true, 4) & ((old - theirs).abs().amax(0, keepdim=True) > 0.15)
    left = (found - old).abs().amax(0, keepdim=True) < 0.05
    return {
        "overlap of the paste": float(
            ((given.mask() > 0.5) & true).sum() / ((given.mask() > 0.5) | true).sum()
        ),
        "overlap of the selection": float((new & true).sum() / (new | true).sum()),
        "old paste left": float((left & vacated).sum() / vacated.sum().clamp(min=1)),
        "shadow kept": shadow_kept(found, result, (new | true).float()),
        "doubted": float(bool(outcome.doubts)),
    }


def picked(scored: Sequence[Result], every: Sequence[Result]) -> dict[str, list[float]]:
    """Each candidate is a result's subject on white, as a model would paint it, and is selected afresh."""
    from ..models.ranking.candidate import Candidate, Look
    from ..models.ranking.ranking import judge
    from ..models.subject.photos import Photo

    seen = {
        each: Candidate.of(Photo.of(each.picture, each.mask, "subject").portrait(512)[0]) for each in every
    }
    wins: dict[str, list[float]] = {"right subject": [], "right scene": []}
    for result in scored:
        wanted, parts = Look.of(result.original, result.original[3:]), result.path.stem.split("-")
        for axis, found in enumerate(wins.values()):
            rivals = [each for each in every if _same_but(axis, each.path.stem.split("-"), parts)]
            scores = [
                verdict.score for verdict in judge([seen[each] for each in rivals], wanted, result.scene)
            ]
            found.append(float(rivals[scores.index(max(scores))] == result))
            if not found[-1]:
                print(f"{result.path.stem} lost to {rivals[scores.index(max(scores))].path.stem}")
    return wins


def _same_but(axis: int, one: list[str], other: list[str]) -> bool:
    return all(a == b for index, (a, b) in enumerate(zip(one, other, strict=True)) if index != axis)


def _report(title: str, columns: dict[str, list[float]]) -> None:
    for name, values in columns.items():
        mean, middle = statistics.mean(values), statistics.median(values)
        print(
            f"{title}, {name}: mean {mean:.3f}, median {middle:.3f}, {min(values):.3f} to {max(values):.3f}"
        )


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--part", choices=("tuning", "held-out"), default="held-out")
    parser.add_argument("--only", choices=("edit", "restyle", "pick"))
    parser.add_argument("--masks", type=Path, help="a folder in which to keep the results' masks")
    arguments = parser.parse_args()
    import_comfyui("--cpu")
    import folder_paths

    for kind, folder in model_folders().items():
        folder_paths.add_model_folder_path(kind, str(folder))
    with tempfile.TemporaryDirectory() as scratch:
        masks = arguments.masks or Path(scratch)
        scored = results(arguments.data, masks, arguments.part)
        for name, measure in (("edit", carried), ("restyle", restyled)):
            if arguments.only in (None, name):
                # Restyle is the slow one, and the two sides show the same painting.
                rows = [measure(each) for each in (scored if name == "edit" else scored[::2])]
                _report(name, {key: [row[key] for row in rows] for key in rows[0]})
        if arguments.only in (None, "pick"):
            every = scored if arguments.part == "tuning" else results(arguments.data, masks, "all")
            _report("pick", picked(scored, every))


if __name__ == "__main__":
    main()
