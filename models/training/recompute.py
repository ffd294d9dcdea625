"""Trading time for memory in the backward pass, no more than free memory demands."""

from collections.abc import Iterable
from functools import partial

from torch.utils.checkpoint import checkpoint

from ..host.denoiser import Part


def recompute_to_fit(parts: Iterable[Part], budget: float) -> list[Part]:
    """Have parts run again in the backward pass, cheapest per byte first, until the rest fit `budget`."""
    queue = sorted(parts, key=lambda part: part.flops / part.optional)
    excess = sum(part.kept + part.optional for part in queue) - budget
    chosen = []
    for part in queue:
        if excess <= 0:
            break
        part.module.forward = partial(
            checkpoint, part.module.forward, use_reentrant=False, preserve_rng_state=False
        )
        excess -= part.optional
        chosen.append(part)
    return chosen
