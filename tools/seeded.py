"""Model files with the real layouts and seeded random weights, which ComfyUI's stock loaders read.

They prove that a workflow runs, and how fast. They say nothing about its pictures.
"""

import argparse
import json
import math
import zlib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from ..models import catalog
from .comfyui import find_root, import_comfyui

# Transformer depth at each level, and in the middle. `small` is Segmind Vega's, the least that loads as SDXL.
DEPTHS = {"small": ((0, 1, 2), -1), "full": ((0, 2, 10), 10)}
POOL = 1 << 22


@cache
def _pool() -> Tensor:
    return torch.randn(POOL, generator=torch.Generator().manual_seed(0))


def weights(
    shapes: Mapping[str, Any], dtype: torch.dtype = torch.float16, seed: int = 0
) -> dict[str, Tensor]:
    """A value for each named shape, scaled so that activations stay near 1 at any depth."""
    result = {}
    for name, shape in shapes.items():
        shape = getattr(shape, "shape", shape)
        count = math.prod(shape)
        # Slices of one pool, since drawing billions of normals takes a minute.
        start = zlib.crc32(f"{seed}/{name}".encode()) % POOL
        values = _pool()[start : start + count]
        values = torch.cat([values, _pool().repeat(math.ceil((count - len(values)) / POOL))])[:count].view(
            shape
        )
        if len(shape) < 2:
            values = values * 0.05 + name.endswith("weight")
        else:
            values = values * (0.3 if "embedding." in name else 0.7 / math.sqrt(count / shape[0]))
        result[name] = values.to(dtype)
    return result


def unet_config(family: str, depths: tuple[int, ...], middle: int, **changes: Any) -> dict[str, Any]:
    """What the host detects for an SDXL or SD1.5 UNet."""
    sdxl = family == "sdxl"
    return {
        "image_size": 32,
        "in_channels": 4,
        "out_channels": 4,
        "model_channels": 320,
        "channel_mult": [1, 2, 4, 4][: len(depths)],
        "num_res_blocks": [2] * len(depths),
        "transformer_depth": [depth for depth in depths for _ in range(2)],
        "transformer_depth_output": [depth for depth in depths for _ in range(3)],
        "transformer_depth_middle": middle,
        "context_dim": 2048 if sdxl else 768,
        "adm_in_channels": 2816 if sdxl else None,
        "num_classes": "sequential" if sdxl else None,
        "use_linear_in_transformer": sdxl,
        "use_spatial_transformer": True,
        "use_temporal_attention": False,
        "legacy": False,
    } | changes


def adapter_shapes(
    widths: list[int], context: int, vision: int, plus_width: int = 0
) -> dict[str, tuple[int, ...]]:
    """The released IP-Adapter layout: Plus if `plus_width` is given, else basic."""
    shapes: dict[str, tuple[int, ...]] = {"proj.weight": (4 * context, vision), "proj.bias": (4 * context,)}
    norms = {"norm": context}
    if d := plus_width:
        shapes = {"latents": (1, 16, d), "proj_in.weight": (d, vision), "proj_in.bias": (d,)}
        shapes |= {"proj_out.weight": (context, d), "proj_out.bias": (context,)}
        norms = {"norm_out": context} | {
            f"layers.{i}.{n}": d for i in range(4) for n in ("0.norm1", "0.norm2", "1.0")
        }
        linears = {
            "0.to_q": (d, d),
            "0.to_kv": (2 * d, d),
            "0.to_out": (d, d),
            "1.1": (4 * d, d),
            "1.3": (d, 4 * d),
        }
        shapes |= {f"layers.{i}.{name}.weight": shape for i in range(4) for name, shape in linears.items()}
    shapes |= {f"{name}.{part}": (width,) for name, width in norms.items() for part in ("weight", "bias")}
    layers = {
        f"ip_adapter.{2 * i + 1}.to_{x}_ip.weight": (w, context) for i, w in enumerate(widths) for x in "kv"
    }
    return {f"image_proj.{name}": shape for name, shape in shapes.items()} | layers


def vae_shapes() -> dict[str, Tensor]:
    from comfy.ldm.models.autoencoder import AutoencoderKL

    config = {"double_z": True, "z_channels": 4, "resolution": 256, "in_channels": 3, "out_ch": 3, "ch": 128}
    with torch.device("meta"):
        layout = config | {"ch_mult": [1, 2, 4, 4], "num_res_blocks": 2, "attn_resolutions": []}
        return AutoencoderKL(ddconfig=layout, embed_dim=4).state_dict()


def write_models(folder: Path, size: str, *, checkpoint_only: bool = False) -> None:
    """The workflows' model files under their real names, in a `models` folder. Keeps what is there."""
    from comfy import clip_model, ops, sdxl_clip, supported_models
    from comfy.cldm.cldm import ControlNet
    from comfy.ldm.modules.diffusionmodules.openaimodel import UNetModel

    def write(file: catalog.ModelFile, shapes: Mapping[str, Any]) -> None:
        path = folder / file.folder / file.name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            tensors = weights({name: shape for name, shape in shapes.items() if "position_ids" not in name})
            safetensors.torch.save_file(tensors, path.with_suffix(".partial"))
            path.with_suffix(".partial").rename(path)

    config = supported_models.SDXL(unet_config("sdxl", *DEPTHS[size]))
    unet: nn.Module = UNetModel(**config.unet_config, device="meta")
    clip = config.process_clip_state_dict_for_saving(sdxl_clip.SDXLClipModel(device="meta").state_dict())
    parts = {"model.diffusion_model.": unet.state_dict(), "first_stage_model.": vae_shapes(), "": clip}
    write(
        catalog.SDXL, {prefix + name: shape for prefix, part in parts.items() for name, shape in part.items()}
    )
    if checkpoint_only:
        return

    keys = [name for name in unet.state_dict() if name.endswith("attn2.to_k.weight")]
    widths = [
        len(unet.get_parameter(name)) for name in sorted(keys, key=lambda name: name.startswith("middle"))
    ]
    write(catalog.STYLE_ADAPTER, adapter_shapes(widths, 2048, 1024))
    vision = json.loads((find_root() / "comfy" / "clip_vision_config_h.json").read_text("utf-8"))
    write(
        catalog.CLIP_VISION,
        clip_model.CLIPVisionModelProjection(vision, None, "meta", ops.manual_cast).state_dict(),
    )
    control = {name: value for name, value in config.unet_config.items() if name != "out_channels"}
    write(catalog.CANNY, ControlNet(**control, hint_channels=3, device="meta").state_dict())


def main() -> None:
    parser = argparse.ArgumentParser(prog="nox -s tool -- tools.seeded", description=__doc__)
    parser.add_argument("folder", type=Path, help="a `models` folder for tests; never your real one")
    parser.add_argument("--size", choices=DEPTHS, default="small")
    arguments = parser.parse_args()
    import_comfyui("--cpu")
    write_models(arguments.folder, arguments.size)


if __name__ == "__main__":
    main()
