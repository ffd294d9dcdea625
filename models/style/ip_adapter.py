"""IP-Adapter files (Ye et al., 2023): basic and Plus, for SDXL and SD1.5."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from ...common.errors import ModelFileError
from .. import tensor_files
from .projection import HEAD_WIDTH, LinearProjection, Resampler


@dataclass(frozen=True)
class Adapter:
    name: str
    projection: dict[str, Tensor]
    layers: list[tuple[Tensor, Tensor]]  # key and value weights of each cross-attention layer

    @staticmethod
    def load(path: Path) -> Adapter:
        tensors, _ = tensor_files.read(path)
        projection = {
            k.removeprefix("image_proj."): v for k, v in tensors.items() if k.startswith("image_proj.")
        }
        layers: list[tuple[Tensor, Tensor]] = []
        while (prefix := f"ip_adapter.{2 * len(layers) + 1}.to_") + "k_ip.weight" in tensors:
            layers.append((tensors[f"{prefix}k_ip.weight"], tensors[f"{prefix}v_ip.weight"]))
        if not layers or not {"proj.weight", "latents"} & projection.keys():
            if projection:
                found = "a kind that is not supported, such as FaceID or full-face"
            else:
                found = "a LoRA" if any("lora" in key for key in tensors) else "some other model"
            raise ModelFileError(f"{path.name} is {found}. `adapter` takes a basic or Plus IP-Adapter.")
        return Adapter(path.name, projection, layers)

    @property
    def plus(self) -> bool:
        return "latents" in self.projection

    @property
    def vision_width(self) -> int:
        """Of CLIP's hidden states for Plus, and of its projected embedding for basic."""
        return self.projection["proj_in.weight" if self.plus else "proj.weight"].shape[1]

    @property
    def context_width(self) -> int:
        return self.layers[0][0].shape[1]

    def projector(self) -> nn.Module:
        """The network from CLIP features to style tokens, in fp32."""
        module: nn.Module
        with torch.device("meta"):
            if self.plus:
                _, tokens, width = self.projection["latents"].shape
                heads = len(self.projection["layers.0.0.to_q.weight"]) // HEAD_WIDTH
                depth = sum(key.endswith("to_q.weight") for key in self.projection)
                module = Resampler(self.vision_width, self.context_width, tokens, width, heads, depth)
            else:
                tokens = len(self.projection["proj.weight"]) // self.context_width
                module = LinearProjection(self.vision_width, self.context_width, tokens)
        module.load_state_dict({key: weight.float() for key, weight in self.projection.items()}, assign=True)
        return module.requires_grad_(False)
