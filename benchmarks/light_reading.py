"""How well `auto` reads the light: in real pictures, and in path-traced yards whose sun is known."""

import argparse
import json
import math
import random
from pathlib import Path
from statistics import mean, median

import torch

from ..compositing.lighting import Estimate, estimate_light
from ..tools.rendered import render_scene
from .common import load

# Model-labelled direction and elevation, by file name. Null is a picture with no sun.
LABELS = json.loads(Path(__file__).with_name("light_labels.json").read_text("utf-8"))
SIDE, LENGTH = 60, 20  # degrees of direction and of elevation that count as right
OVERHEAD = 62  # from this elevation a shadow has no side
HARD, SURE = 0.4, 0.5  # a softness, and a confidence
YARDS = range(1000, 1100)


def _turn(estimate: Estimate, direction: float) -> float:
    return abs((estimate.direction - direction + 180) % 360 - 180)


def real_pictures(folder: Path) -> None:
    for half, labels in LABELS.items():
        found = [(estimate_light(load(folder / name)), label) for name, label in labels.items()]
        sunny, dull = (
            [(each, label[0], label[1]) for each, label in found if label],
            [e for e, label in found if not label],
        )
        sides = [rise >= OVERHEAD or _turn(each, turn) <= SIDE for each, turn, rise in sunny]
        lengths = [abs(each.elevation - rise) <= LENGTH for each, _, rise in sunny]
        both = sum(map(all, zip(sides, lengths, strict=True)))
        print(f"{half}: of {len(sunny)} in the sun, side {sum(sides)}, length {sum(lengths)}, both {both}")
        hard = [sum(each.softness < HARD for each in group) for group in ([e for e, _, _ in sunny], dull)]
        print(f"  a hard shadow in {hard[0]} of those, and in {hard[1]} of {len(dull)} with no sun")


def yards() -> None:
    draw = random.Random(1)
    suns = [(draw.uniform(-180, 180), draw.uniform(20, 60)) for _ in YARDS]
    found = [
        estimate_light(render_scene(seed, *sun, side=192, samples=9))
        for seed, sun in zip(YARDS, suns, strict=True)
    ]
    sure = [(each, *sun) for each, sun in zip(found, suns, strict=True) if each.confidence > SURE]
    sides = [each.direction * true > 0 for each, true, _ in sure if abs(math.sin(math.radians(true))) > 0.5]
    turn = median(_turn(each, true) for each, true, _ in sure)
    rise = median(abs(each.elevation - true) for each, _, true in sure)
    print(f"{len(YARDS)} sunny yards: sure in {len(sure)}; the right side in {sum(sides)} of {len(sides)}")
    print(f"  median errors of {turn:.0f} degrees in direction and {rise:.0f} in elevation")
    overcast = [render_scene(seed, 0, 45, sunny=False, side=192, samples=9) for seed in YARDS[::4]]
    fooled = mean(estimate_light(each).softness < HARD for each in overcast)
    print(f"{len(overcast)} overcast: a hard shadow in {fooled:.0%}")


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, help="a folder with the pictures that light_labels.json names")
    if folder := parser.parse_args().photos:
        real_pictures(folder)
    yards()


if __name__ == "__main__":
    main()
