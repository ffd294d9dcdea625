"""Draw the sample pictures, the README's picture and the workflows' thumbnails."""

from pathlib import Path

import torch
from PIL import ImageDraw, ImageOps
from torch import Tensor
from torchvision.transforms.functional import adjust_hue

from ..compositing.composite import Composite
from ..compositing.cutout import cut_out
from ..compositing.filters import quantize, resize
from ..compositing.geometry import Extent, Placement
from ..compositing.harmonize import harmonize
from ..compositing.images import to_pil
from ..compositing.lighting import Light, estimate_light
from ..compositing.paste import paste
from ..compositing.shadow import cast_shadow
from .comfyui import PACK
from .rendered import render_scene
from .sample_scene import draw_scene
from .sample_subject import draw_subject
from .workflows import WORKFLOWS

SAMPLES, THUMBNAIL = PACK / "samples", 448
CAPTIONS = {
    "behind-things": "hidden by depth",
    "generated-shadow": "shadow by an edit model",
    "magic-insert": "restyled, pose kept",
    "restyle": "restyled in four steps",
    "magic-insert-repose": "restyled, pose by prompt",
    "magic-insert-llm": "restyled, pose by an LLM",
    "magic-insert-sdxl": "restyled with SDXL alone",
    "no-training": "restyled, no training",
    "bootstrap": "teach shadows a style",
    "murestitch": "from several photos",
    "murestitch-styled": "several photos, restyled",
}


def inserted(subject: Tensor, scene: Tensor, where: Placement, light: Light | None = None) -> Composite:
    return cast_shadow(
        harmonize(paste(cut_out(subject), scene, where)), light or estimate_light(scene).light()
    )


def save(picture: Tensor, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    to_pil(picture).save(path, quality=88, optimize=True)


def thumbnail(name: str, *pictures: Tensor) -> None:
    """Side by side, each cut to its share of the square."""
    page, width = to_pil(torch.ones(3, THUMBNAIL, THUMBNAIL)), -(-THUMBNAIL // len(pictures))
    for index, picture in enumerate(pictures):
        page.paste(ImageOps.fit(to_pil(picture), (width, THUMBNAIL)), (index * width, 0))
    if name in CAPTIONS:
        draw = ImageDraw.Draw(page)
        draw.rectangle((0, 376, THUMBNAIL, THUMBNAIL), "#20242c")
        draw.text((THUMBNAIL / 2, 412), CAPTIONS[name], "white", anchor="mm", font_size=32)
    page.save(PACK / "workflows" / f"{name}.jpg", quality=85)


def main() -> None:
    subject, scene = quantize(draw_subject()), quantize(draw_scene())
    other = quantize(resize(adjust_hue(subject, 0.45).flip(-1), Extent(640, 640)))
    save(subject, SAMPLES / "magic-insert-subject.png")
    save(other, SAMPLES / "magic-insert-subject-2.png")
    to_pil(scene).save(SAMPLES / "magic-insert-scene.jpg", quality=92, subsampling=0)
    yards = [
        render_scene(seed, 70 * seed - 140, 40, side=640, samples=36)[:, 60 * seed :] for seed in (1, 2, 3)
    ]
    photos = []
    for number, yard in enumerate(yards, 1):
        save(yard, SAMPLES / "magic-insert-scenes" / f"{number}.jpg")
        sun = Light(70 * number - 140, 40, 0.05)
        photo = inserted(subject, yard, Placement(0.5, 0.92, 0.5 + number / 10, flip=number == 2), sun)
        photos.append(photo.render())
        save(photos[-1], SAMPLES / "magic-insert-object" / f"{number}.jpg")
        save(photo.mask(), SAMPLES / "magic-insert-object" / f"{number}-mask.png")

    result = inserted(subject, scene, Placement()).render()
    inputs = torch.cat(
        [resize(subject, Extent(528, 528)), torch.ones(3, 16, 528), resize(scene, Extent(528, 352))], 1
    )
    save(torch.cat([inputs, torch.ones(3, 896, 16), result], 2), PACK / "docs" / "instant.jpg")
    first = inserted(subject, scene, Placement(0.42, 0.82, 0.38)).render()
    results = {
        "instant": [result],
        "two-subjects": [inserted(other, first, Placement(0.6, 0.92, 0.44)).render()],
        "many-scenes": [inserted(subject, yard, Placement(0.5, 0.94, 0.4)).render() for yard in yards],
    }
    for name in WORKFLOWS:  # the others show their inputs: a result would need pretrained weights
        thumbnail(name, *results.get(name, [*photos[:2], scene] if "mure" in name else [subject, scene]))


if __name__ == "__main__":
    main()
