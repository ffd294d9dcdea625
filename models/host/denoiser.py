"""A MODEL's network and noise schedule, as training needs them."""

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from comfy.ldm.flux.model import Flux
from comfy.ldm.modules.diffusionmodules.openaimodel import Downsample, ResBlock, UNetModel, Upsample
from comfy.ldm.qwen_image.model import QwenImageTransformerBlock
from torch import Tensor, nn

from ...compositing.geometry import Bounds, Extent
from . import flux_blocks, frozen, unet_blocks
from .attention import PYTORCH_ATTENTION
from .devices import uploaded
from .twin import twin

# What a block keeps for the backward pass, in tensors the size of its input: those in its own precision,
# and those in fp32 from the queries' and keys' norms. The tests count them again with autograd's hooks.
BLOCK_TENSORS = {
    flux_blocks.DoubleBlock: (18, 1),
    flux_blocks.SingleBlock: (13, 4),
    QwenImageTransformerBlock: (18, 2),
}
GATED_MLP_TENSORS = 4  # more in FLUX.2
BLOCK_MARGIN = 1.35  # for a GPU's kernels and fragmentation, which have not been measured
TRANSFORMER_BLOCKS = tuple(BLOCK_TENSORS)
POOLED = 1280  # SDXL's conditioning vector starts with the pooled prompt


def compute_dtype(model: Any) -> torch.dtype:
    return model.get_model_object("manual_cast_dtype") or model.model.get_dtype()


class Schedule:
    def __init__(self, model: Any) -> None:
        self._sampling = copy.deepcopy(model.get_model_object("model_sampling")).cpu()
        self.sigmas: Tensor = self._sampling.sigmas

    def fingerprint(self) -> str:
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
class Segment:
    """A piece of a network that gradient checkpointing can run again."""

    module: nn.Module
    kept: float  # bytes held for the backward pass in any case
    recomputable: float  # bytes that running it again would free
    flops: float  # of running it again


class Denoiser(nn.Module):
    def __init__(self, model: Any, *, weights_train: bool = False) -> None:
        super().__init__()
        self.dtype = compute_dtype(model)
        self.unet: Any = twin(model, "diffusion_model", self.dtype)
        if isinstance(self.unet, UNetModel):
            unet_blocks.replace_transformers(self.unet, frozen.SideBySide if weights_train else frozen.joined)
            if self.dtype != torch.float32:
                # Half-precision convolutions run in this layout, and would convert to it and back each time.
                self.unet.to(memory_format=torch.channels_last)
        elif isinstance(self.unet, Flux):
            flux_blocks.replace_blocks(self.unet)

    def host_weights(self) -> dict[str, nn.Parameter]:
        """A UNet's weights under the host's names. It must have been built with `weights_train`."""
        return {
            f"{layer.names[0]}.{part}": weight
            for layer in self.modules()
            if isinstance(layer, frozen.Frozen)
            for part, weight in layer.named_parameters()
        }

    def conditions_on(self, device: torch.device, conditions: dict[str, Any]) -> dict[str, Any]:
        return {name: uploaded(value, device, self.dtype) for name, value in conditions.items()}

    def forward(
        self, x: Tensor, timestep: Tensor, c_crossattn: Tensor, c_concat: Tensor | None = None, **extra: Any
    ) -> Tensor:
        """The network's output for one picture. The conditions go by the host's names."""
        x = x.to(self.dtype) if c_concat is None else torch.cat([x.to(self.dtype), c_concat], 1)
        options: dict[str, Any] = dict(PYTORCH_ATTENTION)  # for Qwen-Image, whose blocks are the host's
        if isinstance(self.unet, Flux):
            text = c_crossattn.shape[1]
            patches = math.prod(math.ceil(side / self.unet.patch_size) for side in x.shape[2:])
            options[flux_blocks.OUTPUT_TOKENS] = slice(text, text + patches)
        context = c_crossattn.squeeze(0) if isinstance(self.unet, UNetModel) else c_crossattn
        return self.unet(x, timestep, context=context, transformer_options=options, **extra).float()

    def transformer_segments(self, tokens: int) -> list[Segment]:
        """The blocks of a FLUX or Qwen-Image model. They all cost about the same to run again."""
        values = tokens * self.unet.img_in.out_features
        size = values * self.dtype.itemsize
        gated = getattr(getattr(self.unet, "params", None), "mlp_silu_act", False)
        segments = []
        for block in (each for each in self.unet.modules() if isinstance(each, TRANSFORMER_BLOCKS)):
            own, wide = next(counts for kind, counts in BLOCK_TENSORS.items() if isinstance(block, kind))
            held = (own + GATED_MLP_TENSORS * gated) * size + wide * values * torch.float32.itemsize
            segments.append(Segment(block, size, BLOCK_MARGIN * held - size, flops=1))
        return segments

    def stop_gradients_at_middle(self) -> None:
        for block in (*self.unet.input_blocks, self.unet.middle_block or ()):
            for layer in block:
                layer.forward = torch.no_grad()(layer.forward)

    def unet_segments(
        self,
        latent_area: int,
        up_blocks_only: bool = False,
        context_tokens: int = 77,
        convolutions: bool = False,
    ) -> Iterator[Segment]:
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
                yield _residual_segment(module, area, self.dtype.itemsize, convolutions)
            elif isinstance(module, unet_blocks.Block):
                yield from _attention_segments(module, area, self.dtype.itemsize, context_tokens)


def _residual_segment(block: Any, area: float, itemsize: int, convolutions: bool) -> Segment:
    before, after, plane = block.channels, block.out_channels, area * itemsize
    # The first norm's output, and the second norm's input and output.
    channels = before + 2 * after
    if convolutions:  # each keeps its own input too
        channels += before + after
    flops = 2 * 3 * 3 * area * before * after  # one 3x3 convolution
    return Segment(block, plane * before, plane * channels, flops)


def _attention_segments(block: Any, area: float, itemsize: int, context_tokens: int) -> Iterator[Segment]:
    width = block.attn2.query.in_features
    size, projection = (
        area * width * itemsize,
        2 * area * width**2,
    )  # a tensor's bytes, a linear layer's flops
    kept = 2 * size  # the input of the norm before each segment, and its output
    # GEGLU's projection is 8 times as wide as its input, which need not then be kept.
    yield Segment(block.ff, kept, (8 - 1) * size, 8 * projection)
    # Query, key, value and output, from four projections and two products over all pairs of pixels.
    yield Segment(block.attn1, kept, 4 * size, 4 * projection + 4 * area**2 * width)
    # Query and output. The keys and values are made for several blocks at once, and stay.
    prompt = 2 * context_tokens * width
    yield Segment(block.attn2, kept + prompt * itemsize, 2 * size, 2 * projection + 2 * area * prompt)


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
