"""Gradient checkpointing of only as many segments as free memory demands."""

from collections.abc import Iterable
from functools import partial

from torch.utils.checkpoint import checkpoint

from ..host.denoiser import Segment


def recompute_to_fit(segments: Iterable[Segment], budget: float) -> list[Segment]:
    """Have segments run again in the backward pass, cheapest per byte first, until the rest fit `budget`."""
    queue = sorted(segments, key=lambda segment: segment.flops / segment.recomputable)
    excess = sum(segment.kept + segment.recomputable for segment in queue) - budget
    chosen = []
    for segment in queue:
        if excess <= 0:
            break
        segment.module.forward = partial(
            checkpoint, segment.module.forward, use_reentrant=False, preserve_rng_state=False
        )
        excess -= segment.recomputable
        chosen.append(segment)
    return chosen
