"""Filter Pairs on good and spoiled removals, built from SubjectPlop so that the truth is known."""

import io
import random
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..compositing.composite import Composite
from ..compositing.cutout import Cutout
from ..compositing.filters import blur, dilate, sample, spread
from ..compositing.geometry import Extent, Placement
from ..compositing.harmonize import harmonize
from ..compositing.images import from_pil, to_pil
from ..compositing.lighting import Light
from ..compositing.paste import paste
from ..compositing.shadow import cast_shadow
from ..compositing.shadow.reflection import Gloss
from ..models.bootstrap.faults import LIMITS, measure
from ..models.bootstrap.pairs import Original, aligned_removal
from ..models.insertion.window import Window
from .common import listed, load, parser_with_data, selected

GOOD = "good"
RESOLUTION = 512
Case = tuple[str, dict[str, float]]  # the truth, and the scores


def placed(cutout: Cutout, scene: Tensor, where: Placement, draw: random.Random) -> Composite:
    size = where.size * min(1, cutout.bounds.height / cutout.bounds.width)
    return harmonize(paste(cutout, scene, Placement(where.x, where.y, size)), draw.uniform(0.3, 1))


def removals(
    scene: Tensor, cutouts: Sequence[Cutout], draw: random.Random
) -> tuple[Original, dict[str, Tensor]]:
    """A subject with its shadow, and a removal of each kind. The faults vary from faint to gross."""
    where = Placement(draw.uniform(0.3, 0.7), draw.uniform(0.75, 0.9), draw.uniform(0.2, 0.4))
    subject, other = draw.sample(cutouts, 2)
    light = Light(draw.uniform(-180, 180), draw.uniform(30, 70), draw.random())
    gloss = Gloss(draw.choice([0, 0, 0.4]))
    composite = cast_shadow(placed(subject, scene, where, draw), light, draw.uniform(0.8, 1.5), gloss, 0)
    window = Window.around(composite, RESOLUTION)
    original, extent = Original(window.picture, window.alpha), Extent.of(window.picture)
    seen = window.take
    clean, figure, (x, y) = seen(scene), original.subject_bounds, extent.bounds.centres()
    shade = seen(composite.shadow.over(composite.extent.bounds))
    hole = blur(dilate(original.mask, 4), 2)
    part = draw.choice([y > figure.top + 0.6 * figure.height, x < figure.left + 0.45 * figure.width])
    shares: list[Any] = [draw.uniform(0.3, 1), part]
    ghost = original.mask * draw.choice(shares)
    left: Any = draw.choice(
        [1, draw.uniform(0.4, 0.8), blur((x + 0 * y < (figure.left + figure.right) / 2)[None].float(), 3)]
    )
    stranger = Placement(where.x + draw.uniform(-0.05, 0.05), where.y, where.size * draw.uniform(0.5, 1))
    filled = draw.choice([blur(clean, draw.uniform(4, 12)), spread(clean, 1 - hole)])
    corner = (
        torch.hypot(x - draw.choice([0.1, 0.9]) * extent.width, y - 0.1 * extent.height) < 0.2 * extent.width
    )
    elsewhere = draw.choice([clean.flip(1), clean * torch.tensor([1.25, 0.8, 1.1])[:, None, None]])
    return original, {
        GOOD: clean,
        "subject remains": torch.lerp(clean, original.picture, ghost),
        "shadow remains": clean * (1 + (shade - 1) * left),
        "new object": seen(placed(other, scene, stranger, draw).render()),
        "smeared": torch.lerp(clean, filled, hole),
        "scene changed": torch.lerp(clean, elsewhere, blur(corner[None].float(), 6)),
    }


def as_a_model_gives_it(picture: Tensor, draw: random.Random) -> Tensor:
    """Moved, softened, tinted and compressed a little, in place of a VAE's round trip."""
    (x, y), zoom = Extent.of(picture).bounds.centres(), draw.uniform(0.995, 1.005)
    picture = sample(
        picture, x * zoom + draw.uniform(-2, 2), y * zoom + draw.uniform(-2, 2), "bicubic", "border"
    )
    picture = blur(picture, draw.uniform(0, 0.7)) * draw.uniform(0.96, 1.04) + draw.uniform(-0.02, 0.02)
    to_pil(picture).save(buffer := io.BytesIO(), "jpeg", quality=draw.randint(75, 95))
    return from_pil(Image.open(buffer))


def cases(scenes: Sequence[Path], cutouts: Sequence[Cutout], each: int) -> Iterator[Case]:
    """As many good removals as spoiled ones."""
    for path in scenes:
        scene, draw, faults = load(path), random.Random(path.stem), list(LIMITS)
        for index in range(each):
            original, kinds = removals(scene, cutouts, draw)
            for truth in (GOOD, faults[index % len(faults)]):
                output = as_a_model_gives_it(kinds[truth], draw)
                yield truth, measure(original, aligned_removal(original, output))


def choose_limits(found: Sequence[Case]) -> dict[str, float]:
    """Each limit rejects the same 3% of the good removals."""
    good = [scores for truth, scores in found if truth == GOOD]
    return {name: float(f"{np.quantile([each[name] for each in good], 0.97):.2g}") for name in LIMITS}


def report(title: str, found: Sequence[Case], limits: dict[str, float]) -> None:
    kept = [(truth, all(scores[name] <= limits[name] for name in limits)) for truth, scores in found]
    shares = {kind: mean(ok for truth, ok in kept if truth == kind) for kind in (GOOD, *limits)}
    precision = mean(truth == GOOD for truth, ok in kept if ok)
    print(f"{title}: {len(found)} removals, precision {precision:.3f}, recall {shares.pop(GOOD):.3f}")
    print("  let through: " + ", ".join(f"{kind} {share:.0%}" for kind, share in shares.items()))


@torch.inference_mode()
def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--each", type=int, default=30, help="subjects placed in each scene")
    arguments = parser.parse_args()
    cutouts = [selected(path) for path in listed(arguments.data / "subjects")]
    scenes = listed(arguments.data / "scenes")
    tuning = list(cases(scenes[::2], cutouts, arguments.each))
    print(f"Limits from the tuning scenes: {choose_limits(tuning)}\nLimits in the pack: {LIMITS}")
    report("FineTune scenes", tuning, LIMITS)
    report("Held-out scenes", list(cases(scenes[1::2], cutouts, arguments.each)), LIMITS)


if __name__ == "__main__":
    main()
