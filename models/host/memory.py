"""Running our own networks under ComfyUI's model manager."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from comfy import model_management
from comfy.model_patcher import ModelPatcher
from torch import nn


def unload(patcher: Any) -> None:
    """Take a model and its clones off the device, which also restores their unpatched weights."""
    for entry in list(model_management.current_loaded_models):
        if entry.model is not None and entry.model.model is patcher.model:
            model_management.current_loaded_models.remove(entry)
            entry.model_unload()


def free_memory(device: torch.device) -> int:
    return int(model_management.get_free_memory(device) - model_management.extra_reserved_memory())


def total_memory(device: torch.device) -> int:
    return int(model_management.get_total_memory(device))


class Managed:
    """A network for inference, which the manager loads when it is wanted and evicts when it is not."""

    def __init__(self, network: nn.Module) -> None:
        devices = (self.device(), model_management.text_encoder_offload_device())
        # In a list, since the manager sets `.device`, which some networks do not allow.
        self.network, self.patcher = network, ModelPatcher(nn.ModuleList([network]), *devices)

    @staticmethod
    def device() -> torch.device:
        return model_management.text_encoder_device()

    def ready(self) -> nn.Module:
        model_management.load_models_gpu([self.patcher], force_full_load=True)
        return self.network


@contextmanager
def borrowed(network: nn.Module, like: Any, wanted: int = 0, needed: int = 0) -> Iterator[torch.device]:
    """Load `network` on the device of the patcher `like`, and destroy it on the way out.

    The manager evicts other models to leave `wanted` bytes free, and leaves some of this one's weights
    off the device if it must, to keep `needed` free. With no `needed`, it loads them all.
    """
    holder = nn.ModuleList([network])  # the manager sets `.device`, which some networks do not allow
    patcher = ModelPatcher(holder, like.load_device, like.offload_device)
    try:
        model_management.load_models_gpu(
            [patcher], memory_required=wanted, minimum_memory_required=needed, force_full_load=not needed
        )
        if not needed:  # --novram leaves weights behind even so
            patcher.unpin_all_weights()
            holder.to(patcher.load_device)
        yield patcher.load_device
    finally:
        # A traceback can keep the modules alive, so they are emptied. Then nothing is copied back to RAM.
        patcher.unpin_all_weights()
        for module in holder.modules():
            module._parameters.clear()
        unload(patcher)
        model_management.soft_empty_cache()
