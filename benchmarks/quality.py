"""The instant path's quality figures, and contact sheets to judge it by eye."""

import math
import random
from pathlib import Path
from statistics import mean, median

import torch
from kornia.color import rgb_to_lab
from torch import Tensor
from torchvision.utils import make_grid

from ..compositing.composite import Composite
from ..compositing.cutout import Cutout, cut_out
from ..compositing.filters import resize
from ..compositing.geometry import Bounds, Extent, Placement
from ..compositing.harmonize import DEFAULT_STRENGTH, harmonize
from ..compositing.images import to_pil
from ..compositing.lighting import estimate_light
from ..compositing.paste import paste
from ..compositing.shadow import cast_shadow
from ..models.catalog import DINO
from ..models.subject.photos import Photo
from ..tools import pretrained
from ..tools.rendered import render_scene
from ..tools.staged import BACKDROPS, stage
from .common import listed, load, parser_with_data


def cutting(subjects: dict[str, Tensor]) -> None:
    truths = [picture for picture in subjects.values() if len(picture) == 4 and picture[3].min() == 0]
    stages = [stage(truth, backdrop) for truth in truths for backdrop in BACKDROPS]
    overlaps, shadows = zip(*(staged.score(cut_out(staged.picture)) for staged in stages), strict=True)
    print(f"Cut-out, {len(stages)} pictures: IoU {mean(overlaps):.3f} (worst {min(overlaps):.3f}), ", end="")
    print(f"shadow kept {mean(shadows):.1%} (worst {max(shadows):.1%})")


def palette_distance(composite: Composite) -> float:
    """The mean CIELAB distance from a subject pixel to the nearest of every 397th pixel of the scene."""
    rgba = composite.visible_subject.pixels
    own, palette = (
        rgb_to_lab(rgba[:3])[:, rgba[3] > 0.5].T[::7],
        rgb_to_lab(composite.scene).flatten(1).T[::397],
    )
    return float(torch.cdist(own, palette).amin(1).mean())


def harmonizing(pasted: list[Composite]) -> None:
    from transformers import AutoModel

    dino = AutoModel.from_pretrained(pretrained.fetch(DINO))
    centre, spread = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[:, :, None, None]

    def identity(composite: Composite) -> Tensor:
        rgba = composite.visible_subject.pixels
        square, _ = Photo(rgba[:3], Cutout(rgba, Extent.of(rgba).bounds)).portrait(224)
        return dino(((square - centre) / spread)[None]).pooler_output

    originals = [identity(composite) for composite in pasted]
    print(
        f"Palette distance of the raw subject, {len(pasted)} pairs: {mean(map(palette_distance, pasted)):.1f}"
    )
    for strength in (DEFAULT_STRENGTH, 1.0):
        results = [harmonize(composite, strength) for composite in pasted]
        likeness = [
            float(torch.cosine_similarity(identity(r), o)) for r, o in zip(results, originals, strict=True)
        ]
        print(
            f"Harmonize at {strength}: palette {mean(map(palette_distance, results)):.1f}, "
            f"DINOv2 {mean(likeness):.3f}"
        )


def lighting(count: int = 200) -> None:
    draw, seeds = random.Random(1), range(1000, 1000 + count)  # other scenes than the estimate was tuned on
    truths = [draw.uniform(-180, 180) for _ in seeds]
    found = [
        estimate_light(render_scene(s, angle, draw.uniform(20, 60)))
        for s, angle in zip(seeds, truths, strict=True)
    ]
    sure = [
        (each.direction, truth) for each, truth in zip(found, truths, strict=True) if each.confidence > 0.5
    ]
    sides = [guess * truth > 0 for guess, truth in sure if abs(math.sin(math.radians(truth))) > 0.5]
    errors = [abs((guess - truth + 180) % 360 - 180) for guess, truth in sure]
    print(
        f"Light, {count} sunny scenes: confident in {len(sure) / count:.0%}; of those, the right side in ",
        end="",
    )
    print(f"{mean(sides):.0%} of the side-lit, and a median error of {median(errors):.0f} degrees")
    overcast = [
        estimate_light(render_scene(s, 0, 45, sunny=False)).confidence > 0.5 for s in seeds[: count // 4]
    ]
    print(f"Light, {len(overcast)} overcast scenes: confident in {mean(overcast):.0%}")


def sheets(pasted: dict[tuple[str, str], Composite], authors: Path, folder: Path) -> None:
    """A sheet for each scene. The authors' result, where there is one, follows ours."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in {scene for _, scene in pasted}:
        cells = []
        for (subject, scene), composite in pasted.items():
            if scene == name:
                cells.append(
                    cast_shadow(harmonize(composite), estimate_light(composite.scene).light()).render()
                )
                cells += [load(path) for path in authors.glob(f"{subject}-{scene}-l.*")]
        crops = [
            resize(Bounds(0, 320, 704, 1024).crop(resize(cell, Extent(1024, 1024))), Extent(384, 384))
            for cell in cells
        ]
        to_pil(make_grid(crops, 5)).save(folder / f"{name}.jpg", quality=90)
    print(f"Contact sheets are in {folder}")


@torch.inference_mode()
def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--sheets", type=Path, default=Path("output", "sheets"))
    arguments = parser.parse_args()
    subjects, scenes = (
        {path.stem: load(path) for path in listed(arguments.data / kind)} for kind in ("subjects", "scenes")
    )
    cutting(subjects)
    lighting()
    pasted: dict[tuple[str, str], Composite] = {}
    for subject, picture in subjects.items():
        cutout = cut_out(picture)
        size = 0.44 * min(1, cutout.bounds.height / cutout.bounds.width)
        pasted |= {
            (subject, name): paste(cutout, scene, Placement(0.36, 0.93, size))
            for name, scene in scenes.items()
        }
    harmonizing(list(pasted.values()))
    sheets(pasted, arguments.data / "results", arguments.sheets)


if __name__ == "__main__":
    main()
