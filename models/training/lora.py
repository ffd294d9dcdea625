"""A trainable LoRA on a twin, and the stock file format for it."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..host.frozen import Conv2d, Linear
from .loop import Weights, by_name

ATTENTION = r"attn[12]\.(to_q|to_k|to_v|to_out\.0)"  # a UNet's attention layers


def add_lora(denoiser: nn.Module, targets: str, rank: int, seed: int, device: torch.device) -> Weights:
    """Adapt the layers whose names match `targets`. Returns the new fp32 weights under their kohya names.

    Weights of one shape are a stack, so that a step converts and updates a few tensors and not a thousand.
    """
    alike: defaultdict[tuple[int, ...], list[Linear | Conv2d]] = defaultdict(list)
    for layer in denoiser.modules():
        if isinstance(layer, Linear | Conv2d) and re.fullmatch(targets, layer.names[0]):
            alike[(len(layer.names), *layer.weight.shape)].append(layer)
    generator, weights = torch.Generator().manual_seed(seed), {}
    for (parts, outputs, *inputs), layers in alike.items():
        names = [name.replace(".", "_") for layer in layers for name in layer.names]
        # Initialised as peft does, but from our seed.
        down = (torch.rand(len(names), rank, *inputs, generator=generator) * 2 - 1) / math.sqrt(
            math.prod(inputs)
        )
        up = torch.zeros(len(names), outputs // parts, rank, *[1] * len(inputs[1:]))
        stacks = [nn.Parameter(each.to(device)) for each in (down, up)]
        for half, stack in zip(("down", "up"), stacks, strict=True):
            weights[tuple(f"lora_unet_{name}.lora_{half}.weight" for name in names)] = stack
        denoiser.register_forward_pre_hook(partial(_hand_out, layers, *stacks))
    return weights


def stored_lora(weights: Weights) -> dict[str, Tensor]:
    """A copy for a file that ComfyUI, diffusers and other tools read."""
    halved = by_name({names: stack.detach().to("cpu", torch.float16) for names, stack in weights.items()})
    tensors = {name: weight.clone() for name, weight in halved.items()}
    for name, weight in halved.items():
        if name.endswith(".lora_down.weight"):
            tensors[name.replace(".lora_down.weight", ".alpha")] = torch.tensor(float(len(weight)))
    return tensors


def _hand_out(layers: Sequence[Linear | Conv2d], downs: Tensor, ups: Tensor, denoiser: Any, _: Any) -> None:
    """Give each layer its weights for this step, in the step's precision."""
    downs, ups = downs.to(denoiser.dtype), ups.to(denoiser.dtype)
    if (parts := len(layers[0].names)) > 1:
        downs, ups = downs.view(len(layers), -1, downs.shape[-1]), ups.unflatten(0, (-1, parts))
    for layer, down, up in zip(layers, downs.unbind(), ups.unbind(), strict=True):
        layer.lora = down, up
