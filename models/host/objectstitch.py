"""ObjectStitch's networks, built from the host's classes and left to its model manager."""

from collections.abc import Mapping
from typing import Any

import comfy.sd
import torch
from comfy import clip_model, model_management, ops
from comfy.ldm.models.autoencoder import AutoencoderKL
from comfy.ldm.modules.diffusionmodules.openaimodel import UNetModel
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.transforms.functional import normalize

from .family import OBJECTSTITCH_CHANNELS
from .memory import Managed, unload
from .vision import CLIP_STATISTICS
from .weights import effective_weight

Shapes = dict[str, tuple[int, ...]]

UNET = {
    "image_size": 32,
    "in_channels": 9,
    "out_channels": 4,
    "model_channels": 320,
    "channel_mult": [1, 2, 4, 4],
    "num_res_blocks": [2] * 4,
    "transformer_depth": [1] * 6 + [0] * 2,
    "transformer_depth_output": [1] * 9 + [0] * 3,
    "transformer_depth_middle": 1,
    "context_dim": 768,
    "num_heads": 8,
    "use_spatial_transformer": True,
    "legacy": False,
}
VIT_L = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "intermediate_size": 4096}
REFERENCE_TOKENS = 257  # 16 by 16 patches, and the class token
MAPPER_BLOCKS = 5
ENCODE_BATCH = 5  # pictures at a time, to bound memory
CLIP_PREFIX = "cond_stage_model.transformer.vision_model."


class _Block(nn.Module):
    """Pre-norm attention with one head, then an MLP."""

    def __init__(self, width: int) -> None:
        super().__init__()
        linear, norm = ops.manual_cast.Linear, ops.manual_cast.LayerNorm
        self.ln_1, self.ln_2 = norm(width), norm(width)
        self.attn = nn.ModuleDict({"c_qkv": linear(width, 3 * width), "c_proj": linear(width, width)})
        self.mlp = nn.ModuleDict({"c_fc": linear(width, 4 * width), "c_proj": linear(4 * width, width)})

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.attn["c_qkv"](self.ln_1(x))[:, None].chunk(3, -1)
        x = x + self.attn["c_proj"](F.scaled_dot_product_attention(q, k, v)[:, 0])
        return x + self.mlp["c_proj"](F.gelu(self.mlp["c_fc"](self.ln_2(x))))


class _Network(nn.Module):
    """CLIP and the adaptor, under the checkpoint's names."""

    def __init__(self, vision: Mapping[str, int], context: int) -> None:
        super().__init__()
        width = vision["hidden_size"]
        fixed = {"hidden_act": "quick_gelu", "model_type": "clip_vision_model", "num_channels": 3}
        config = {**vision, **fixed, "patch_size": 14, "image_size": 224}
        self.cond_stage_model: Any = nn.ModuleDict(
            {
                "transformer": nn.ModuleDict(
                    {"vision_model": clip_model.CLIPVision(config, None, None, ops.manual_cast)}
                ),
                "mapper": nn.ModuleDict(
                    {"resblocks": nn.Sequential(*(_Block(width) for _ in range(MAPPER_BLOCKS)))}
                ),
                "final_ln": ops.manual_cast.LayerNorm(width),
            }
        )
        self.proj_out = ops.manual_cast.Linear(width, context)

    def forward(self, pixels: Tensor) -> Tensor:
        stage = self.cond_stage_model
        clip = stage.transformer.vision_model
        # The host norms only the class token. ObjectStitch was trained with all 257 normed.
        return self.proj_out(stage.final_ln(stage.mapper.resblocks(clip.post_layernorm(clip(pixels)[0]))))


class ReferenceEncoder(Managed):
    def __init__(self, weights: Mapping[str, Tensor], vision: Mapping[str, int] = VIT_L) -> None:
        self.null = weights["learnable_vector"].to(torch.float32, copy=True)
        device = model_management.text_encoder_device()
        # Stored in half precision on a GPU, as the host's own encoders are. The arithmetic is fp32.
        dtype = torch.float32 if device.type == "cpu" else model_management.text_encoder_dtype(device)
        with torch.device("meta"):
            network = _Network(vision, self.null.shape[-1])
        state = {name: weights[name].to(dtype, copy=True) for name in _shapes(network)}
        network.requires_grad_(False).load_state_dict(state, assign=True)
        super().__init__(network)

    def encode(self, pictures: Tensor) -> Tensor:
        """From (count, 3, 224, 224) in [0, 1] to (count, 257, 768), on the CPU."""
        network, parts = self.ready(), normalize(pictures, *CLIP_STATISTICS).split(ENCODE_BATCH)
        return torch.cat([network(part.to(self.patcher.load_device)).cpu() for part in parts])


def clip_weights(clip_vision: Any) -> dict[str, Tensor]:
    """A CLIP_VISION's weights, under the checkpoint's names."""
    unload(clip_vision.patcher)
    names = (name for name in clip_vision.model.state_dict() if name.startswith("vision_model."))
    return {
        CLIP_PREFIX + name.removeprefix("vision_model."): effective_weight(
            clip_vision.patcher, name, torch.float32
        )
        for name in names
    }


def _shapes(network: nn.Module) -> Shapes:
    shapes = {name: tuple(weight.shape) for name, weight in network.state_dict().items()}
    for name, layer in network.named_modules():
        # With dynamic VRAM the host's linear layers have no weights until a file gives them some.
        if isinstance(layer, nn.Linear):
            shapes[f"{name}.weight"] = (layer.out_features, layer.in_features)
            if getattr(layer, "comfy_need_lazy_init_bias", False):
                shapes[f"{name}.bias"] = (layer.out_features,)
    return shapes


def vae_shapes(channels: int = 4, **extra: Any) -> Shapes:
    config = {
        "double_z": True,
        "z_channels": channels,
        "resolution": 256,
        "in_channels": 3,
        "out_ch": 3,
        "ch": 128,
    }
    layout = config | {"ch_mult": [1, 2, 4, 4], "num_res_blocks": 2, "attn_resolutions": []}
    with torch.device("meta"):
        return _shapes(AutoencoderKL(ddconfig=layout | extra, embed_dim=channels))


def expected_shapes(vision: Mapping[str, int] = VIT_L, context: int = 768) -> Shapes:
    """Every weight that our networks need from ObjectStitch.pth."""
    with torch.device("meta"):
        parts = {
            "model.diffusion_model.": _shapes(UNetModel(**UNET)),
            "first_stage_model.": vae_shapes(),
            "": _shapes(_Network(vision, context)) | {"learnable_vector": (1, 1, context)},
        }
    return {prefix + name: shape for prefix, part in parts.items() for name, shape in part.items()}


def build_model_and_vae(weights: Mapping[str, Tensor]) -> tuple[Any, Any]:
    unet, vae = (
        {name.removeprefix(prefix): weight for name, weight in weights.items() if name.startswith(prefix)}
        for prefix in ("model.diffusion_model.", "first_stage_model.")
    )
    model = comfy.sd.load_diffusion_model_state_dict(unet)
    model.model.concat_keys = OBJECTSTITCH_CHANNELS
    return model, comfy.sd.VAE(vae)
