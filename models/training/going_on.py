"""Going on from a finished run, when more steps are asked for."""

import logging
from pathlib import Path
from typing import Any

from ...common.files import keep_newest
from ..host import folders
from .loop import Trainer
from .store import RunFiles

BUDGET = 10**9  # bytes of disk for all finished runs' optimisers: about seven SDXL subjects
BYTES_PER_WEIGHT = 12  # in fp32: the weight and Adam's two moments


def go_on(trainer: Trainer, files: RunFiles[Any], steps: int) -> None:
    """Bring `trainer` to the end of the longest shorter run: by its kept state, or else by its file."""
    earlier = files.before(steps)
    if earlier is None or trainer.load(_state(files, len(earlier.losses)), steps):
        return
    learned = earlier.learned({name: weight.data for name, weight in trainer.parameters.items()})
    for name, weight in trainer.parameters.items():
        weight.data.copy_(learned[name])
    trainer.losses = list(earlier.losses)


def keep_state(trainer: Trainer, files: RunFiles[Any]) -> None:
    if BYTES_PER_WEIGHT * sum(weight.numel() for weight in trainer.parameters.values()) > BUDGET:
        return
    path = _state(files, len(trainer.losses))
    try:
        trainer.save(path)
        keep_newest(path.parent, BUDGET)
    except OSError as error:  # the result itself is saved already
        logging.warning("Magic Insert: the optimiser's state is not kept. %s", error)


def _state(files: RunFiles[Any], steps: int) -> Path:
    return folders.cache("optimisers") / f"{files.key}-{steps}.safetensors"
