"""How a subject is trained. `docs/training.md` gives the source of each figure."""

from dataclasses import dataclass

from ..training.lora import ATTENTION


@dataclass(frozen=True)
class SubjectRecipe:
    steps: int
    learning_rate: float
    weight_decay: float
    token_learning_rate: float = 1e-3
    token_weight_decay: float = 0.1
    rank: int = 8
    subject_only: bool = True  # train on the subject's box, with the loss masked to the subject
    up_blocks_only: bool = False  # the backward pass stops at the middle of the UNet
    half_size_from: float = 1.0  # steps in this noisiest part of the schedule use half the resolution

    @property
    def targets(self) -> str:
        return (r"output_blocks\..*" if self.up_blocks_only else ".*") + ATTENTION


RECIPES = {
    "default": SubjectRecipe(steps=500, learning_rate=1e-4, weight_decay=0.01),
    "paper": SubjectRecipe(steps=600, learning_rate=1e-5, weight_decay=0.3, subject_only=False),
    "fast": SubjectRecipe(
        steps=500, learning_rate=1e-4, weight_decay=0.01, up_blocks_only=True, half_size_from=0.4
    ),
}
