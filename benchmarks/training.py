"""Training a subject on full-size SDXL with seeded weights: this pack against its peers, in one run."""

import argparse
import json
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.flop_counter import FlopCounterMode, sdpa_backward_flop_count, sdpa_flop_count

from ..compositing.filters import resize
from ..compositing.geometry import Extent
from ..models.catalog import SDXL
from ..models.subject.recipes import RECIPES
from ..models.training.loop import step_generator
from ..tools import seeded
from ..tools.comfyui import PACK
from . import training_peers as peers
from .common import listed, load, machine, parser_with_data
from .workers import DEVICE, DTYPE, StepClock, in_worker, now, start_host

PEERS = {
    "diffusers + peft": partial(peers.diffusers_peft, checkpointing=False),
    "diffusers + peft, checkpointing": partial(peers.diffusers_peft, checkpointing=True),
    "TrainLoraNode": partial(peers.comfyui_train_lora, checkpointing=False),
    "TrainLoraNode, checkpointing": partial(peers.comfyui_train_lora, checkpointing=True),
}
OURS = {"Personalize Subject, default": "default", "Personalize Subject, fast": "fast"}
FULL_RUN = 500


def matrix_rate() -> float:
    matrix = torch.randn(*[8192 if DEVICE == "cuda" else 2048] * 2, device=DEVICE).to(DTYPE)
    times = []
    for _ in range(6):
        start = now()
        matrix @ matrix
        times.append(now() - start)
    return 2 * len(matrix) ** 3 / min(times)


def personalize_node(
    checkpoint: Path, subjects: Tensor, resolution: int, recipe: str, seed: int
) -> peers.Run:
    import comfy.sd

    from ..nodes.subject import PersonalizeSubject

    with torch.inference_mode():
        model, clip, vae, _ = comfy.sd.load_checkpoint_guess_config(str(checkpoint))

    def run(steps: int) -> None:
        with torch.inference_mode():
            inputs = {"model": model, "clip": clip, "vae": vae, "image": subjects.movedim(1, -1)}
            PersonalizeSubject.execute(**inputs, recipe=recipe, steps=steps, resolution=resolution, seed=seed)

    return run


def typical_seed(recipe: str, steps: range) -> int:
    """A seed that puts the recipe's own share of these few steps at half size, as a long run would."""
    start = RECIPES[recipe].half_size_from

    def share(seed: int) -> float:
        levels = torch.stack(
            [torch.randint(1000, (), generator=step_generator(seed, step)) for step in steps]
        )
        return float((levels >= start * 1000).float().mean())

    return min(range(50), key=lambda seed: abs(share(seed) - (1 - start)))


def flop_counter() -> FlopCounterMode:
    aten = torch.ops.aten  # torch counts attention only on a GPU
    attention = {
        aten._scaled_dot_product_flash_attention_for_cpu: lambda *shapes, **_: sdpa_flop_count(*shapes[:3]),
        aten._scaled_dot_product_flash_attention_for_cpu_backward: lambda *shapes, **_: (
            sdpa_backward_flop_count(*shapes[:4])
        ),
    }
    return FlopCounterMode(display=False, custom_mapping=attention)


def measure(name: str, arguments: argparse.Namespace) -> dict[str, Any]:
    """One trainer, in this process. Ours takes a step on each subject in turn, since their boxes differ."""
    checkpoint = arguments.models / SDXL.folder / SDXL.name
    subjects = torch.stack([load(path) for path in listed(arguments.data / "subjects")])
    if name in OURS:
        warm_up, timed = (len(subjects) if torch.bfloat16 == DTYPE else 2), arguments.rounds * len(subjects)
        seed = typical_seed(OURS[name], range(warm_up, warm_up + timed))
        run = personalize_node(checkpoint, subjects, arguments.resolution, OURS[name], seed)
    else:
        run = PEERS[name](
            checkpoint, resize(subjects[0, :3], Extent(*[arguments.resolution] * 2)), DTYPE, DEVICE
        )
        warm_up, timed = 1, 2 if DEVICE == "cpu" else 30

    clock, counter = StepClock(), flop_counter()
    marks = clock.marks

    def after_step(*_: Any) -> None:
        if name in OURS and len(marks) == 2:  # arithmetic is counted in the second step, which is not timed
            counter.__enter__()
        elif name in OURS and len(marks) == 3:
            counter.__exit__(None, None, None)

    register_optimizer_step_post_hook(after_step)
    run(warm_up + timed)
    finish, seconds = now() - marks[-1], clock.seconds()
    step = float(seconds[warm_up:].mean())
    result = {"step": step, "setup": max(0, float(seconds[0]) - step) + finish}
    if name in OURS and OURS[name] == "default":
        same_subject_again = float(seconds[1 + len(subjects)])
        result["rate"] = counter.get_total_flops() / same_subject_again
    return result | {"memory": clock.gigabytes()}


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument(
        "--models", type=Path, default=PACK / ".cache" / "seeded-full", help="written if missing"
    )
    parser.add_argument("--resolution", type=int, default=1024 if DEVICE == "cuda" else 512)
    parser.add_argument(
        "--rounds", type=int, default=4 if DEVICE == "cuda" else 1, help="timed passes over the subjects"
    )
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as base:
        start_host(base)
        if arguments.worker:
            print("\n" + json.dumps(measure(arguments.worker, arguments)))
            return
        seeded.write_models(arguments.models, "full", checkpoint_only=True)

    rate = matrix_rate()
    print(f"{machine()}, {DTYPE}, {arguments.resolution} px, matrix rate {rate / 1e9:.0f} GFLOP/s\n")
    print(
        f"| Trainer | Seconds a step | Set-up, s | {FULL_RUN} steps with set-up, s "
        "| Peak GB | Share of matrix rate |"
    )
    print("|---|---|---|---|---|---|")
    for name in (*OURS, *PEERS):
        if not (found := in_worker(__spec__.name, name)):
            continue
        total, share = (
            found["setup"] + FULL_RUN * found["step"],
            f"{found['rate'] / rate:.0%}" if "rate" in found else "",
        )
        print(
            f"| {name} | {found['step']:.2f} | {found['setup']:.0f} | {total:.0f} "
            f"| {found['memory']:.1f} | {share} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
