"""Trainable LoRA layers on a twin, and the stock file format for them."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

ADAPTER = "default"
ATTENTION = r"attn[12]\.(to_q|to_k|to_v|to_out\.0)"  # a UNet's attention layers


class _MasterWeightLinear(nn.Linear):
    """Keeps its weight in fp32 but computes in the input's precision, so that no fp32 input is stored."""

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight.to(x.dtype))


class _MasterWeightConv(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        return self._conv_forward(x, self.weight.to(x.dtype), None)


def add_lora(
    network: nn.Module, targets: str, rank: int, seed: int, device: torch.device
) -> dict[str, nn.Parameter]:
    """Adapt the layers whose names match `targets`. Returns the new weights under their kohya names."""
    from peft import LoraConfig, inject_adapter_in_model
    from peft.tuners.lora import LoraLayer

    config = LoraConfig(r=rank, lora_alpha=rank, target_modules=targets)
    inject_adapter_in_model(config, network, ADAPTER, low_cpu_mem_usage=True)
    generator = torch.Generator().manual_seed(seed)
    weights = {}
    for name, layer in network.named_modules():
        if isinstance(layer, LoraLayer):
            layer.cast_input_dtype_enabled = False
            # Initialised as peft does, but from our seed, and on the device even if the base weight is not.
            for half, module in (("down", layer.lora_A[ADAPTER]), ("up", layer.lora_B[ADAPTER])):
                start = torch.zeros(module.weight.shape)
                if half == "down":
                    start = (torch.rand(start.shape, generator=generator) * 2 - 1) / math.sqrt(
                        start[0].numel()
                    )
                module.__class__ = _MasterWeightLinear if start.ndim == 2 else _MasterWeightConv
                module.weight = nn.Parameter(start.to(device))
                weights[f"lora_unet_{name.replace('.', '_')}.lora_{half}.weight"] = module.weight
    return weights


def stored_lora(weights: dict[str, nn.Parameter]) -> dict[str, Tensor]:
    """A copy for a file that ComfyUI, diffusers and other tools read."""
    tensors = {name: weight.detach().to("cpu", torch.float16, copy=True) for name, weight in weights.items()}
    for name, weight in weights.items():
        if name.endswith(".lora_down.weight"):
            tensors[name.replace(".lora_down.weight", ".alpha")] = torch.tensor(float(len(weight)))
    return tensors
