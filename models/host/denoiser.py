"""A MODEL's network and noise schedule, as training needs them."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from comfy.ldm.flux.layers import DoubleStreamBlock, SingleStreamBlock
from comfy.ldm.modules.attention import BasicTransformerBlock
from comfy.ldm.modules.diffusionmodules.openaimodel import Downsample, ResBlock, Upsample
from comfy.ldm.qwen_image.model import QwenImageTransformerBlock
from torch import Tensor, nn

from ...compositing.geometry import Bounds, Extent
from .attention import PYTORCH_ATTENTION
from .devices import moved
from .twin import twin

TRANSFORMER_BLOCKS = (DoubleStreamBlock, SingleStreamBlock, QwenImageTransformerBlock)
POOLED = 1280  # SDXL's conditioning vector starts with the pooled prompt


def compute_dtype(model: Any) -> torch.dtype:
    return model.get_model_object("manual_cast_dtype") or model.model.get_dtype()


class Schedule:
    def __init__(self, model: Any) -> None:
        self._sampling = copy.deepcopy(model.get_model_object("model_sampling")).cpu()
        self.sigmas: Tensor = self._sampling.sigmas

    def identity(self) -> str:
        kinds = [kind.__name__ for kind in type(self._sampling).__mro__]
        return repr((kinds, self.sigmas[::50].tolist()))

    def draw(self, generator: torch.Generator) -> int:
        """A noise level, evenly over the model's own table of them."""
        return int(torch.randint(len(self.sigmas), (), generator=generator))

    def noised(self, latent: Tensor, noise: Tensor, index: int) -> tuple[Tensor, Tensor, Tensor]:
        """The network's input and timestep at noise level `index`, and the output that would be right."""
        sampling, sigma = self._sampling, self.sigmas[index, None].double()
        noisy = sampling.noise_scaling(sigma, noise.double(), latent.double())
        # Epsilon, v and flow all make the clean latent linear in the output, so two probes invert any.
        zero = torch.zeros_like(noisy)
        offset, slope = (
            sampling.calculate_denoised(sigma, zero, noisy),
            sampling.calculate_denoised(sigma, zero + 1, zero),
        )
        timestep = sampling.timestep(sigma.float()).float()
        return sampling.calculate_input(sigma, noisy).float(), timestep, ((latent - offset) / slope).float()


@dataclass(frozen=True)
class Part:
    module: nn.Module
    kept: float  # bytes held for the backward pass in any case
    optional: float  # bytes that running it again would free
    flops: float  # of running it again


class Denoiser(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.dtype = compute_dtype(model)
        self.unet: Any = twin(model, "diffusion_model", self.dtype)
        self._blocks = [block for block in self.unet.modules() if isinstance(block, TRANSFORMER_BLOCKS)]
        for block in self._blocks:
            block.forward = partial(_on_copies, block.forward)

    def forward(
        self, x: Tensor, timestep: Tensor, c_crossattn: Tensor, c_concat: Tensor | None = None, **extra: Any
    ) -> Tensor:
        """The network's output. The conditions go by the host's names, and may be on any device."""

        def placed(value: Any) -> Any:
            if isinstance(value, list):
                return [placed(item) for item in value]
            if not isinstance(value, Tensor):
                return value
            return moved(value, x.device).to(self.dtype if value.is_floating_point() else value.dtype)

        x = placed(x) if c_concat is None else torch.cat([placed(x), placed(c_concat)], 1)
        extra = {name: placed(value) for name, value in extra.items()}
        options = dict(PYTORCH_ATTENTION)  # Sage and the int8 kernels have no backward pass
        return self.unet(
            x, timestep, context=placed(c_crossattn), transformer_options=options, **extra
        ).float()

    def transformer_parts(self, tokens: int) -> list[Part]:
        """What each block of a FLUX or Qwen-Image model keeps for the backward pass, roughly."""
        size = tokens * self.unet.img_in.out_features * self.dtype.itemsize
        return [Part(block, size, 36 * size, 1) for block in self._blocks]

    def stop_gradients_at_middle(self) -> None:
        for block in (*self.unet.input_blocks, self.unet.middle_block or ()):
            for layer in block:
                layer.forward = torch.no_grad()(layer.forward)

    def parts(
        self,
        latent_area: int,
        up_blocks_only: bool = False,
        context_tokens: int = 77,
        convolutions: bool = False,
    ) -> Iterator[Part]:
        """What each piece of a UNet keeps for the backward pass, and what running it again would cost.

        `convolutions` says that those train too, and so keep their inputs.
        """
        area = float(latent_area)
        for name, module in self.unet.named_modules():
            if isinstance(module, Downsample | Upsample):
                area *= 4 if isinstance(module, Upsample) else 1 / 4
            elif up_blocks_only and not name.startswith("output_blocks"):
                continue
            elif isinstance(module, ResBlock):
                before, after = module.channels, module.out_channels
                size = area * self.dtype.itemsize
                inputs = (before + after) * convolutions
                yield Part(
                    module, size * before, size * (before + 2 * after + inputs), 18 * area * before * after
                )
            elif isinstance(module, BasicTransformerBlock):
                width = module.attn1.to_q.in_features
                size, product = area * width * self.dtype.itemsize, 2 * area * width**2
                yield Part(module.ff, 2 * size, 7 * size, 8 * product)
                yield Part(module.attn1, 2 * size, 4 * size, 4 * product + 4 * area**2 * width)
                yield Part(module.attn2, 2 * size, 2 * size + 2 * context_tokens * size / area, 2.3 * product)


def _on_copies(forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """FLUX's blocks add to their inputs in place, which would spoil running them again."""
    kwargs |= {name: kwargs[name].clone() for name in ("img", "txt") if name in kwargs}
    return forward(*(arg.clone() for arg in args), **kwargs)


def size_conditioning(model: Any, frame: Extent, crop: Bounds) -> Tensor | None:
    """SDXL's vector after the pooled prompt, saying that the picture is `crop` of one of size `frame`."""
    vector = model.model.encode_adm(
        pooled_output=torch.zeros(1, POOLED),
        width=frame.width,
        height=frame.height,
        crop_w=crop.left,
        crop_h=crop.top,
        target_width=crop.width,
        target_height=crop.height,
    )
    return None if vector is None else vector[:, POOLED:]


def to_model_space(model: Any, latent: Tensor) -> Tensor:
    return model.model.process_latent_in(latent.float().cpu())
