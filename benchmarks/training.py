"""Training a subject on full-size SDXL with seeded weights: this pack against its peers, in one run."""

import argparse
import json
import tempfile
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..common.errors import NoSubjectError
from ..compositing.filters import resize
from ..compositing.geometry import Extent
from ..models.catalog import SDXL
from ..models.subject.photos import Photo
from ..models.subject.recipes import RECIPES
from ..models.training.loop import step_generator
from ..tools import seeded
from ..tools.comfyui import PACK
from . import training_peers as peers
from .common import listed, load, machine, parser_with_data
from .workers import DEVICE, DTYPE, StepClock, count_step, in_worker, start_host, training_row

PEERS: dict[str, Any] = {
    "diffusers + peft": peers.diffusers_peft,
    "diffusers + peft, no text encoders": partial(peers.diffusers_peft, text=False),
    "TrainLoraNode": peers.comfyui_train_lora,
}
OURS = {f"Personalize Subject, {recipe}": recipe for recipe in ("paper", "default", "fast")}
FULL_RUN = 500
WARM_UP = 2  # steps; a CPU builds its kernels for each new size, and `fast` has two
TIMED = 5 if DEVICE == "cpu" else 50


def median_subject(folder: Path, resolution: int) -> tuple[Path, float]:
    """The picture whose subject's box takes the median share of its frame, and that share."""
    shares = []
    for path in listed(folder):
        with suppress(NoSubjectError):  # the node gets no mask here, so it would refuse this one
            frame, box = Photo.of(load(path), None, "auto").framing(resolution, subject_only=True)
            shares.append((box.extent.area / frame.area, path))
    share, path = sorted(shares)[len(shares) // 2]
    return path, share


def personalize_node(checkpoint: Path, picture: Tensor, resolution: int, recipe: str, seed: int) -> peers.Run:
    import comfy.sd

    from ..nodes.subject import PersonalizeSubject

    with torch.inference_mode():
        model, clip, vae, _ = comfy.sd.load_checkpoint_guess_config(str(checkpoint))

    def run(steps: int) -> None:
        with torch.inference_mode():
            inputs = {"model": model, "clip": clip, "vae": vae, "image": picture.movedim(0, -1)[None]}
            PersonalizeSubject.execute(**inputs, recipe=recipe, steps=steps, resolution=resolution, seed=seed)

    return run


def typical_seed(recipe: str) -> int:
    """A seed that warms up at each size, and times the recipe's own share of steps at half size."""
    start = RECIPES[recipe].half_size_from
    if start == 1:
        return 0

    def is_typical(seed: int) -> bool:
        generators = (step_generator(seed, step) for step in range(WARM_UP + TIMED))
        half = [int(torch.randint(1000, (), generator=each)) >= start * 1000 for each in generators]
        return len(set(half[:WARM_UP])) == 2 and sum(half[WARM_UP:]) == round((1 - start) * TIMED)

    return next(filter(is_typical, count()))


def measure(name: str, arguments: argparse.Namespace) -> dict[str, Any]:
    """One trainer, in this process."""
    checkpoint = arguments.models / SDXL.folder / SDXL.name
    picture = load(median_subject(arguments.data / "subjects", arguments.resolution)[0])
    if name in OURS:
        seed = typical_seed(OURS[name])
        run = personalize_node(checkpoint, picture, arguments.resolution, OURS[name], seed)
    else:
        square = resize(picture[:3], Extent(arguments.resolution, arguments.resolution))
        run = PEERS[name](checkpoint, square, DTYPE, DEVICE, arguments.checkpointing)
    steps = WARM_UP + TIMED + 1  # the last is counted, which slows it
    clock, recorder = StepClock(), count_step(steps)
    run(steps)
    step = float(clock.seconds()[WARM_UP:-1].mean())
    setup = max(0, clock.elapsed() - (steps - 1) * step - float(clock.seconds()[-1]))
    return {"step": step, "setup": setup, "memory": clock.gigabytes()} | recorder.count()._asdict()


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument(
        "--models", type=Path, default=PACK / ".cache" / "seeded-full", help="written if missing"
    )
    parser.add_argument("--resolution", type=int, default=1024 if DEVICE == "cuda" else 512)
    parser.add_argument("--checkpointing", action="store_true", help="for the peers, on a small device")
    parser.add_argument("--only", nargs="+", choices=(*OURS, *PEERS), help="some of the trainers")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as base:
        start_host(base)
        if arguments.worker:
            print("\n" + json.dumps(measure(arguments.worker, arguments)))
            return
        seeded.write_models(arguments.models, "full", checkpoint_only=True)

    path, share = median_subject(arguments.data / "subjects", arguments.resolution)
    print(
        f"{machine()}, {DTYPE}, {arguments.resolution} px. {path.name}: its box is {share:.0%} of the frame."
    )
    print(
        f"\n| Trainer | Seconds a step | Set-up, s | {FULL_RUN} steps with set-up, s | Peak GB "
        "| Operator calls a step | Not views |\n|---|---|---|---|---|---|---|"
    )
    for name in arguments.only or (*OURS, *PEERS):
        if found := in_worker(__spec__.name, name):
            print(
                training_row(name, found, FULL_RUN), f"{found['calls']} | {found['computing']} |", flush=True
            )


if __name__ == "__main__":
    main()
