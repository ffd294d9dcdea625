"""Select Subject against stock SAM 2.1 tiny, on pictures that it was not tuned to."""

import argparse
import json
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import mean, median
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..compositing.cutout import cut_out
from ..compositing.geometry import Bounds, Extent, Placement
from ..compositing.images import to_pil
from ..compositing.paste import paste
from ..models.catalog import SAM
from ..models.selection.picks import Box, Picks, box_bounds, fractions_of
from ..tools import pretrained
from ..tools.comfyui import import_comfyui
from ..tools.staged import overlap
from .common import SUBJECTPLOP, load, machine

# The method was tuned on the other subjects, scenes and photos of each set.
SUBJECTS, SCENES = ("clown", "gnome"), ("brick", "cave", "forest", "red", "street", "winter")
CARS = (2, 3, 4)
BOXES = Path(__file__).with_name("selection_boxes.json")  # model-labelled, for the DreamBooth photos


class Case(NamedTuple):
    group: str
    name: str
    picture: Tensor
    box: Box
    truth: Tensor | None


def cases(data: Path) -> Iterator[Case]:
    def known(group: str, name: str, picture: Tensor, truth: Tensor) -> Case:
        return Case(
            group, name, picture, fractions_of(Bounds.around(truth > 0.5), Extent.of(truth).bounds), truth
        )

    for name, box in json.loads(BOXES.read_bytes()).items():
        yield Case("DreamBooth photos", name, load(data / "dreambooth" / name), tuple(box), None)
    for number in CARS:
        picture, truth = (load(data / f"murecom/Car/fg1/{number}.{kind}") for kind in ("jpg", "png"))
        yield known("MureCom photos", f"car {number}", picture, truth[:1])
    draw = random.Random(0)
    for subject in SUBJECTS:
        cutout = cut_out(load(data / f"subjectplop/subjects/{subject}.png"))
        for scene in SCENES:
            where = Placement(draw.uniform(0.35, 0.65), draw.uniform(0.88, 0.98), draw.uniform(0.4, 0.8))
            pasted = paste(cutout, load(data / f"subjectplop/scenes/{scene}.jpg"), where)
            yield known(
                "Subjects pasted into scenes", f"{subject} in {scene}", pasted.render(), pasted.mask()
            )


def stock_sam() -> Callable[[Case], Tensor]:
    """A box to a mask, as transformers' documentation has it."""
    from transformers import Sam2ImageProcessor, Sam2Model, Sam2Processor

    model, processor = Sam2Model.from_pretrained(pretrained.fetch(SAM)), Sam2Processor(Sam2ImageProcessor())

    def select(case: Case) -> Tensor:
        box = list(box_bounds(case.box, Extent.of(case.picture)))
        inputs = processor(images=to_pil(case.picture), input_boxes=[[box]], return_tensors="pt")
        masks = model(**inputs, multimask_output=False).pred_masks
        return processor.post_process_masks(masks, inputs["original_sizes"])[0][0]

    return select


def measure(case: Case, stock: Callable[[Case], Tensor]) -> tuple[dict[str, float], dict[str, float], Any]:
    """Each way's overlap with the truth, its seconds, and the selection with no pick."""
    from ..models.selection import networks
    from ..models.selection.selector import SubjectSelector

    seconds: dict[str, float] = {}

    def timed(name: str, work: Callable[[], Any]) -> Any:
        start = time.perf_counter()
        result = work()
        seconds[name] = time.perf_counter() - start
        return result

    def fresh() -> SubjectSelector:
        networks.forget()
        return SubjectSelector(networks.Networks(), case.picture)

    theirs, boxed = timed("transformers' own call, one box", lambda: stock(case)), Picks(case.box)
    selector = fresh()
    timed("First outline, no pick", lambda: selector.select(Picks(), sketch=True))
    found = timed("Finished matte, no pick", lambda: selector.select(Picks()))
    seconds["Finished matte, no pick"] += seconds["First outline, no pick"]
    selector = fresh()
    timed("First outline, one box", lambda: selector.select(boxed, sketch=True))
    in_box = timed("Finished matte, one box", lambda: selector.select(boxed))
    seconds["Finished matte, one box"] += seconds["First outline, one box"]
    truth = theirs if case.truth is None else case.truth
    masks = {"no pick": found.alpha, "one box": in_box.alpha, "stock, one box": theirs}
    return {name: overlap(mask, truth) for name, mask in masks.items()}, seconds, found


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=SUBJECTPLOP.parent, help="holds the three data sets")
    parser.add_argument("--cutouts", type=Path, help="a folder for the results, to look at")
    parser.add_argument("--every", type=int, default=1, help="take only one picture in this many")
    arguments = parser.parse_args()
    import_comfyui("--cpu")
    pretrained.register()
    stock, all_cases = stock_sam(), list(cases(arguments.data))[:: arguments.every]
    measure(all_cases[0], stock)  # loads the networks
    overlaps, times = defaultdict(list), defaultdict(list)
    for case in all_cases:
        scores, seconds, found = measure(case, stock)
        print(
            case.name, *(f"{score:.3f}" for score in scores.values()), found.note * found.doubtful, flush=True
        )
        overlaps[case.group].append(list(scores.values()))
        for name, each in seconds.items():
            times[name].append(each)
        if arguments.cutouts:
            arguments.cutouts.mkdir(parents=True, exist_ok=True)
            rgba = cut_out(case.picture, found.alpha, "subject").rgba
            to_pil(rgba).save(arguments.cutouts / f"{case.name.replace('/', '-')}.png")
    print("\n| Pictures | Count | No pick | One box | Stock, one box |\n|---|---|---|---|---|")
    for group, rows in overlaps.items():
        cells = (f"{mean(column):.3f} ({min(column):.2f})" for column in zip(*rows, strict=True))
        print(f"| {group} | {len(rows)} | {' | '.join(cells)} |")
    print(f"\n| On {machine()} | Median seconds |\n|---|---|")
    print(*(f"| {name} | {median(each):.2f} |" for name, each in times.items()), sep="\n")


if __name__ == "__main__":
    main()
