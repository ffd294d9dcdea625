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

import torch
from torch import Tensor, nn

from ..common.files import atomic
from ..models import catalog, tensor_files
from .comfyui import PACK, find_root, import_comfyui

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
        first = _pool()[start : start + count]
        repeats, rest = divmod(count - len(first), POOL)
        if len(shape) < 2:
            scale, offset = 0.05, int(name.endswith(("weight", "scale", "gamma", "running_var")))
        else:
            scale, offset = 0.3 if "embedding." in name else 0.7 / math.sqrt(count / shape[0]), 0
        # Scaled before they are repeated, so that a large tensor is written only once.
        first, loop = ((each * scale + offset).to(dtype) for each in (first, _pool()[: count - len(first)]))
        result[name] = torch.cat([first, *[loop] * repeats, loop[:rest]]).view(shape)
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


def vae_shapes(channels: int = 4) -> dict[str, Any]:
    from ..models.host import objectstitch

    return objectstitch.vae_shapes(channels, **{"batch_norm_latent": True} if channels == 32 else {})


def objectstitch_shapes() -> dict[str, tuple[int, ...]]:
    """The checkpoint's tensors as the authors' code builds them, and so independent of our loader."""
    lines = (PACK / "tests" / "data" / "objectstitch-shapes.txt").read_text("utf-8").splitlines()
    rows = (line.split() for line in lines if not line.startswith("#"))
    return {name: tuple(map(int, shape)) for name, *shape in rows}


def write_objectstitch(folder: Path, dtype: torch.dtype = torch.float16) -> Path:
    """A full-size checkpoint, wrapped as the released one is."""
    if not (path := folder / catalog.OBJECTSTITCH.folder / catalog.OBJECTSTITCH.name).exists():
        state = weights(objectstitch_shapes(), dtype)
        with atomic(path) as partial, partial.open("wb") as file:
            torch.save({"state_dict": state}, file)
    return path


def flux_config(kind: str, width: int, context: int, singles: int = 1) -> dict[str, Any]:
    """What the host detects for a `flux2` or a `kontext` model with one double block."""
    shared = {"hidden_size": width, "num_heads": width // 128, "context_in_dim": context}
    shared |= {"depth": 1, "depth_single_blocks": singles}
    if kind == "flux2":
        own = {"image_model": "flux2", "axes_dim": [32] * 4, "mlp_ratio": 3.0, "theta": 2000, "patch_size": 1}
        own |= {"in_channels": 128, "out_channels": 128, "vec_in_dim": None, "txt_ids_dims": [3]}
        own |= {"global_modulation": True, "mlp_silu_act": True, "default_ref_method": "index"}
        own |= {"qkv_bias": False, "ops_bias": False, "guidance_embed": False, "ref_index_scale": 10.0}
    else:
        own = {
            "image_model": "flux",
            "axes_dim": [16, 56, 56],
            "mlp_ratio": 4.0,
            "theta": 10000,
            "patch_size": 2,
        }
        own |= {"in_channels": 16, "out_channels": 16, "vec_in_dim": 768, "txt_ids_dims": []}
        own |= {"qkv_bias": True, "guidance_embed": True}
    from comfy.ldm.flux.model import FluxParams

    known = {"image_model", *FluxParams.__dataclass_fields__}
    return {name: value for name, value in (shared | own).items() if name in known}


def inpainting_shapes() -> dict[str, Any]:
    """A 9-channel UNet of two levels, the least that loads as SD1.5."""
    from comfy.ldm.modules.diffusionmodules.openaimodel import UNetModel

    return UNetModel(**unet_config("sd15", (1, 0), 1, in_channels=9, num_heads=8), device="meta").state_dict()


def has_klein() -> bool:
    from comfy.text_encoders import flux

    return hasattr(flux, "KleinTokenizer")


def write(folder: Path, file: catalog.ModelFile, shapes: Mapping[str, Any]) -> None:
    if not (path := folder / file.folder / file.name).exists():
        tensors = weights({name: shape for name, shape in shapes.items() if "position_ids" not in name})
        tensor_files.write(path, tensors, {})


def write_edit_models(folder: Path) -> None:
    """A FLUX.2 of a million parameters as klein, or on a host that cannot load one, a Kontext of one block.

    The text encoder's file holds CLIP-L, since the host builds the real one at 4 billion parameters only.
    """
    from comfy import ops, sd1_clip
    from comfy.ldm.flux.model import Flux

    config = flux_config("flux2", 128, 768) if has_klein() else flux_config("kontext", 3072, 768, 0)
    write(folder, catalog.KLEIN, Flux(**config, device="meta", operations=ops.manual_cast).state_dict())
    if not (base := folder / catalog.KLEIN_BASE.folder / catalog.KLEIN_BASE.name).exists():
        base.hardlink_to(base.with_name(catalog.KLEIN.name))
    write(folder, catalog.KLEIN_VAE, vae_shapes(32 if has_klein() else 16))
    write(folder, catalog.KLEIN_TEXT, sd1_clip.SDClipModel(device="meta").transformer.state_dict())


def write_models(folder: Path, size: str, *, checkpoint_only: bool = False) -> None:
    """The workflows' model files under their real names, in a `models` folder. Keeps what is there."""
    from comfy import clip_model, ops, sdxl_clip, supported_models
    from comfy.cldm.cldm import ControlNet
    from comfy.ldm.modules.diffusionmodules.openaimodel import UNetModel

    config = supported_models.SDXL(unet_config("sdxl", *DEPTHS[size]))
    unet: nn.Module = UNetModel(**config.unet_config, device="meta")
    clip = config.process_clip_state_dict_for_saving(sdxl_clip.SDXLClipModel(device="meta").state_dict())
    parts = {"model.diffusion_model.": unet.state_dict(), "first_stage_model.": vae_shapes(), "": clip}
    write(
        folder,
        catalog.SDXL,
        {prefix + name: shape for prefix, part in parts.items() for name, shape in part.items()},
    )
    if checkpoint_only:
        return

    keys = [name for name in unet.state_dict() if name.endswith("attn2.to_k.weight")]
    widths = [
        len(unet.get_parameter(name)) for name in sorted(keys, key=lambda name: name.startswith("middle"))
    ]
    write(folder, catalog.STYLE_ADAPTER, adapter_shapes(widths, 2048, 1024))
    vision = json.loads((find_root() / "comfy" / "clip_vision_config_h.json").read_text("utf-8"))
    write(
        folder,
        catalog.CLIP_VISION,
        clip_model.CLIPVisionModelProjection(vision, None, "meta", ops.manual_cast).state_dict(),
    )
    control = {name: value for name, value in config.unet_config.items() if name != "out_channels"}
    write(folder, catalog.CANNY, ControlNet(**control, hint_channels=3, device="meta").state_dict())


def main() -> None:
    parser = argparse.ArgumentParser(prog="nox -s tool -- tools.seeded", description=__doc__)
    parser.add_argument("folder", type=Path, help="a `models` folder for tests; never your real one")
    parser.add_argument("--size", choices=DEPTHS, default="small")
    arguments = parser.parse_args()
    import_comfyui("--cpu")
    write_models(arguments.folder, arguments.size)
    write_edit_models(arguments.folder)
    write_objectstitch(arguments.folder)


if __name__ == "__main__":
    main()
