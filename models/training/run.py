"""Running the training loop under the model manager, within the memory that is free."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from ..host.denoiser import Segment
from ..host.memory import borrowed, free_memory
from ..host.twin import differentiable
from .going_on import go_on, keep_state
from .loop import Loss, Trainer
from .recompute import recompute_to_fit
from .store import RunFiles

# Beside the network's activations: a LoRA's optimiser, any text encoders' activations, one layer's scratch.
HEADROOM = 900 << 20

Progress = Callable[[int, int, Sequence[float]], None]  # steps done, steps in all, losses read so far


@contextmanager
def train(
    network: Any,
    model: Any,
    segments: Sequence[Segment],
    loss: Loss,
    steps: int,
    seed: int,
    files: RunFiles[Any],
    after_step: Callable[[Trainer, int], None],
    reserved: int = 0,
) -> Iterator[Trainer]:
    """Train, then hold the weights while the caller stores them. Only then is the checkpoint deleted.

    `network` is a module with a `denoiser`, whose `prepare(device, seed)` gives the parameter groups.
    `reserved` is the bytes that those will take, if they are many. `after_step` may raise to cancel.
    """
    headroom = HEADROOM + reserved
    needed = int(headroom + sum(segment.kept for segment in segments))
    wanted = int(needed + sum(segment.recomputable for segment in segments))
    # Weights that train cannot be left off the device.
    with borrowed(network, model, wanted, 0 if reserved else needed) as device, differentiable():
        recompute_to_fit(segments, free_memory(device) - headroom)
        trainer = Trainer(network.prepare(device, seed), network.denoiser.dtype, files.checkpoint)
        try:
            go_on(trainer, files, steps)
            with closing(trainer.run(loss, steps, seed)) as run:
                for done in run:
                    after_step(trainer, done)
            trainer.check(weights=True)
            yield trainer
            trainer.checkpoint.unlink(missing_ok=True)
            keep_state(trainer, files)
        finally:
            trainer.release()
