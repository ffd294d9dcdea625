"""Draw the sample pictures, the README's picture and the workflows' thumbnails."""

from pathlib import Path

import torch
from torch import Tensor
from torchvision.transforms.functional import adjust_hue

from ..compositing.filters import quantize, resize
from ..compositing.geometry import Extent, Placement
from ..compositing.images import to_pil
from ..compositing.lighting import Light
from .comfyui import PACK
from .rendered import render_scene
from .sample_scene import draw_scene
from .sample_subject import draw_subject
from .thumbnails import draw_thumbnails, inserted

SAMPLES = PACK / "samples"


def save(picture: Tensor, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    to_pil(picture).save(path, quality=88, optimize=True)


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
    draw_thumbnails(subject, other, scene, yards, photos)


if __name__ == "__main__":
    main()
