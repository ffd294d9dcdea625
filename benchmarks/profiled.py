"""Where one call of a network spends its time, and how much arithmetic it does."""

import math
from itertools import count
from typing import Any

from torch import nn
from torch.profiler import profile

from .workers import DEVICE

ATTENTION = "aten::scaled_dot_product_attention"
KINDS = {"convolutions": "aten::conv2d", "products": "aten::linear", "attention": ATTENTION}


class ProfiledCall:
    def __init__(self, network: nn.Module, number: int) -> None:
        self._profile, calls = profile(with_flops=True), count(1)

        def before(*_: Any) -> None:
            if next(calls) == number:
                network.register_forward_hook(lambda *_: self._profile.stop(), prepend=True)
                self._profile.start()

        network.register_forward_pre_hook(before)

    def arithmetic(self) -> dict[str, float]:
        """The floating-point operations, and each kind's share of all the operators' time."""
        events = [event for event in self._profile.events() if event.name.startswith("aten::")]
        flops = sum(event.flops or 0 for event in events)
        for query, key, *_ in (event.input_shapes for event in events if event.name == ATTENTION):
            flops += 4 * math.prod(query) * key[-2]  # two products, which the profiler does not count
        clock = "cpu_time_total" if DEVICE == "cpu" else "device_time_total"
        whole = sum(getattr(event, f"self_{clock}") for event in events)
        return {"flops": flops} | {
            kind: sum(getattr(event, clock) for event in events if event.name == name) / whole
            for kind, name in KINDS.items()
        }
