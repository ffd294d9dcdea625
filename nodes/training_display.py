"""What a training node shows and gives: progress, time left, the loss curve and the result."""

import time
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from comfy_api.latest import io

from ..models.host import progress
from ..models.host.weights import with_lora
from ..models.training.fine_tune import FineTune
from ..models.training.store import Trained
from .base import loss_output
from .previews import for_canvas

REDRAW_SECONDS = 1  # sending the curve at every step would slow a GPU's training
LAST_SHARE = 10  # the final loss is the mean of the last tenth: one step's mostly shows its noise level


class TrainingDisplay:
    """Feeds `web/training.js`."""

    def __init__(self) -> None:
        self._first: tuple[int, float] | None = None
        self._drawn_at = 0.0

    def __call__(self, done: int, steps: int, losses: Sequence[float]) -> None:
        now = time.monotonic()
        # Timed from the end of the first step, which also pays for warming up.
        first_step, first_time = self._first = self._first or (done, now)
        if now - self._drawn_at < REDRAW_SECONDS:
            progress.show(done, steps)
            return
        text, self._drawn_at = f"Step {done} of {steps}", now
        if done > first_step:
            minutes, seconds = divmod(round((now - first_time) / (done - first_step) * (steps - done)), 60)
            text += f", {minutes}:{seconds:02} left"
        progress.show(done, steps, text, _curve(losses, steps))

    def result(self, trained: Trained, advice: str = "") -> dict[str, list[str]]:
        """The node's `ui`."""
        losses, steps = trained.losses, len(trained.losses)
        if self._first is None:
            how = "Found"
        else:
            how = f"Resumed after step {had}, and saved as" if (had := self._first[0] - 1) else "Saved as"
        final = fmean(losses[-max(1, steps // LAST_SHARE) :])
        lines = (f"{how} {trained.file}", f"Loss {final:.4f} after {steps} step{'s' * (steps != 1)}", advice)
        return for_canvas(
            {"note": "\n".join(filter(None, lines)), "lora": trained.file} | _curve(losses, steps)
        )


def _curve(losses: Sequence[float], steps: int) -> dict[str, Any]:
    return {"losses": [round(loss, 5) for loss in losses], "steps": steps}


def fine_tune_outputs() -> list[Any]:
    return [
        io.Model.Output(display_name="model", tooltip="With what it has learned."),
        io.LoraModel.Output(display_name="lora", tooltip="For Load LoRA Model. It is saved already."),
        loss_output(),
    ]


def fine_tune_result(model: Any, fine_tune: FineTune, display: TrainingDisplay) -> io.NodeOutput:
    tuned = with_lora(model, fine_tune.weights, 1.0, "The saved training")
    return io.NodeOutput(tuned, fine_tune.weights, {"loss": fine_tune.losses}, ui=display.result(fine_tune))
