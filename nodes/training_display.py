"""What a training node shows and gives: progress, time left, the loss curve and the result."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from comfy_api.latest import io, ui
from PIL import Image, ImageDraw
from scipy.ndimage import uniform_filter1d

from ..compositing.images import from_pil
from ..models.host import progress
from ..models.host.weights import with_lora
from ..models.training.fine_tune import FineTune
from .base import loss_output
from .batches import image_batch

WIDTH, HEIGHT, MARGIN = 480, 200, 14
REDRAW_SECONDS = 1  # drawing the curve at every step would slow a GPU's training


class TrainingDisplay:
    def __init__(self) -> None:
        self._first: tuple[int, float] | None = None
        self._drawn_at = 0.0

    def __call__(self, done: int, steps: int, losses: Sequence[float]) -> None:
        now = time.monotonic()
        # Timed from the end of the first step, which also pays for warming up.
        first_step, first_time = self._first = self._first or (done, now)
        text = f"Step {done} of {steps}"
        if done > first_step:
            minutes, seconds = divmod(round((now - first_time) / (done - first_step) * (steps - done)), 60)
            text += f", {minutes}:{seconds:02} left"
        curve = None
        if losses and now - self._drawn_at > REDRAW_SECONDS:
            curve, self._drawn_at = loss_curve(losses, steps), now
        progress.show(done, steps, text, curve)


def fine_tune_outputs() -> list[Any]:
    return [
        io.Model.Output(display_name="model", tooltip="With what it has learned."),
        io.LoraModel.Output(display_name="lora", tooltip="For core's Load LoRA Model. It is saved already."),
        loss_output(),
    ]


def fine_tune_result(model: Any, fine_tune: FineTune) -> io.NodeOutput:
    tuned = with_lora(model, fine_tune.weights, 1.0, "The saved training")
    return io.NodeOutput(
        tuned, fine_tune.weights, {"loss": fine_tune.losses}, ui=loss_preview(fine_tune.losses)
    )


def loss_preview(losses: Sequence[float]) -> ui.PreviewImage:
    return ui.PreviewImage(image_batch([from_pil(loss_curve(losses, len(losses)))]))


def loss_curve(losses: Sequence[float], steps: int) -> Image.Image:
    """Each step's loss, which mostly shows the noise level that it drew, under a running mean."""
    values = np.array(losses)
    mean = uniform_filter1d(values, max(1, steps // 10))
    image = Image.new("RGB", (WIDTH, HEIGHT), "#1e1e1e")
    draw = ImageDraw.Draw(image)
    x = MARGIN + np.arange(len(values)) * (WIDTH - 2 * MARGIN) / max(1, steps - 1)
    for series, colour, width in ((values, "#41505f", 1), (mean, "#ffb84d", 2)):
        y = HEIGHT - MARGIN - series / max(values.max(), 1e-9) * (HEIGHT - 3 * MARGIN)
        draw.line(list(zip(x, y, strict=True)), colour, width)
    draw.text((MARGIN, 6), f"loss {mean[-1]:.4f} after {len(values)} steps", "#dddddd", font_size=13)
    return image
