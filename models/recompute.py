"""Trading time for memory in the backward pass, no more than free memory demands."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from torch import nn
from torch.utils.checkpoint import checkpoint


@dataclass(frozen=True)
class Part:
    module: nn.Module
    kept: float  # bytes held for the backward pass in any case
    optional: float  # bytes that running it again would free
    flops: float  # of running it again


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
