"""Timing a trainer in a process of its own, so that one's memory does not count against the next."""

import json
import subprocess
import sys
import threading
import time
from itertools import count
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from ..tools.comfyui import import_comfyui
from ..tools.operators import Recorder
from .common import resident_gigabytes

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# Without bf16 instructions a CPU emulates it, many times slower than fp32, for every trainer alike.
DTYPE = torch.bfloat16 if DEVICE == "cuda" or torch.cpu._is_avx512_bf16_supported() else torch.float32


def now() -> float:
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def start_host(base: str) -> None:
    precision = "--bf16-unet" if torch.bfloat16 == DTYPE else "--fp32-unet"
    import_comfyui(
        *["--cpu"] * (DEVICE == "cpu"), precision, "--use-pytorch-cross-attention", "--base-directory", base
    )
    from comfy import model_management

    from ..models.training import loop

    if DEVICE == "cpu":  # ComfyUI computes in fp32 on any CPU, and the peers use `DTYPE`
        model_management.unet_manual_cast = lambda *_, **__: None
    loop.CHECKPOINT_SECONDS = sys.maxsize  # no peer writes checkpoints here, so neither do we


class StepClock:
    """Notes the time after each step of any optimiser, and the most memory held from the first on."""

    def __init__(self) -> None:
        self.marks, self._peak = [now()], 0.0
        register_optimizer_step_post_hook(lambda *_: self.marks.append(now()))
        threading.Thread(target=self._watch, daemon=True).start()

    def seconds(self) -> torch.Tensor:
        return torch.tensor(self.marks, dtype=torch.float64).diff()

    def elapsed(self) -> float:
        return now() - self.marks[0]

    def gigabytes(self) -> float:
        return torch.cuda.max_memory_allocated() / 1e9 if DEVICE == "cuda" else self._peak

    def _watch(self) -> None:
        while True:
            if len(self.marks) > 1:
                self._peak = max(self._peak, resident_gigabytes())
            time.sleep(0.1)


def count_step(number: int) -> Recorder:
    """Record the operators between two steps of any optimiser, up to the end of step `number`."""
    recorder, steps = Recorder(), count(1)

    def after_step(*_: Any) -> None:
        if (done := next(steps)) == number - 1:
            recorder.__enter__()
        elif done == number:
            recorder.__exit__(None, None, None)

    register_optimizer_step_post_hook(after_step)
    return recorder


def training_row(name: str, found: dict[str, float], steps: int) -> str:
    step, setup = found["step"], found["setup"]
    return f"| {name} | {step:.2f} | {setup:.0f} | {setup + steps * step:.0f} | {found['memory']:.1f} |"


def in_worker(module: str, name: str) -> dict[str, Any] | None:
    """What `module --worker name` prints last, as JSON. If it fails, a table row says why."""
    command = [sys.executable, "-I", "-m", module, *sys.argv[1:], "--worker", name]
    worker = subprocess.run(command, capture_output=True, text=True, check=False)
    if not worker.returncode:
        return json.loads(worker.stdout.splitlines()[-1])
    reason = "killed: out of memory?" if worker.returncode < 0 else worker.stderr.strip().splitlines()[-1]
    print(f"| {name} | {reason} |", flush=True)
    return None
