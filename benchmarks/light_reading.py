"""How well `auto` reads the light: in real pictures, and in path-traced yards whose sun is known."""

import math
import random
from statistics import mean, median

import torch

from ..compositing.lighting import Estimate, estimate_light
from ..tools.rendered import render_scene
from .common import SUBJECTPLOP, load

# Model-labelled: where the light is, in each picture that shows it plainly.
# An overhead sun gives short shadows, and the others long ones.
TUNING = {
    "subjectplop/scenes/desert_oil.jpg": "right",
    "subjectplop/scenes/temple.jpg": "behind",
    "dreambooth/monster_toy/02.jpg": "right",
    "murecom/Car/fg1/0.jpg": "overhead",
    "murecom/Car/fg1/2.jpg": "overhead",
    "murecom/Car/fg1/4.jpg": "overhead",
}
OTHERS = {
    "subjectplop/scenes/brick.jpg": "left",
    "subjectplop/scenes/impressionism.jpg": "left",
    "subjectplop/scenes/room.jpg": "right",
    "murecom/Car/bg/10.jpg": "overhead",
    "murecom/Car/fg1/1.jpg": "overhead",
    "murecom/Car/fg1/3.jpg": "overhead",
}
HIGH = 52  # the elevation that parts short shadows from long ones
SIDES = {"left": (-165, -15), "right": (15, 165), "behind": (-30, 30)}
SURE = 0.5
YARDS = range(1000, 1100)  # other seeds than the estimate was tuned on


def agrees(estimate: Estimate, label: str) -> bool:
    if label == "overhead":
        return estimate.elevation >= HIGH
    return estimate.elevation < HIGH and SIDES[label][0] <= estimate.direction <= SIDES[label][1]


def real_pictures() -> None:
    for half, labels in (("Tuning", TUNING), ("Others", OTHERS)):
        found = {name: estimate_light(load(SUBJECTPLOP.parent / name)) for name in labels}
        wrong = [name for name in labels if not agrees(found[name], labels[name])]
        print(f"{half}: right in {len(labels) - len(wrong)} of {len(labels)}")
        for name in wrong:
            print(f"  {name} is lit from {labels[name]}, not {found[name].light()}")


def yards() -> None:
    draw = random.Random(1)
    suns = [(draw.uniform(-180, 180), draw.uniform(20, 60)) for _ in YARDS]
    found = [
        estimate_light(render_scene(seed, *sun, side=192, samples=9))
        for seed, sun in zip(YARDS, suns, strict=True)
    ]
    sure = [(each, *sun) for each, sun in zip(found, suns, strict=True) if each.confidence > SURE]
    sides = [each.direction * true > 0 for each, true, _ in sure if abs(math.sin(math.radians(true))) > 0.5]
    turn = median(abs((each.direction - true + 180) % 360 - 180) for each, true, _ in sure)
    rise = median(abs(each.elevation - true) for each, _, true in sure)
    print(f"{len(YARDS)} sunny yards: sure in {len(sure)}; the right side in {sum(sides)} of {len(sides)}")
    print(f"  median errors of {turn:.0f} degrees in direction and {rise:.0f} in elevation")
    overcast = [render_scene(seed, 0, 45, sunny=False, side=192, samples=9) for seed in YARDS[::4]]
    fooled = mean(estimate_light(each).confidence > SURE for each in overcast)
    print(f"{len(overcast)} overcast: sure in {fooled:.0%}")


@torch.inference_mode()
def main() -> None:
    real_pictures()
    yards()


if __name__ == "__main__":
    main()
