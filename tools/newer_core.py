"""Core nodes that 0.3.75 lacks, so that any host builds the same workflow files. A test checks them."""

from typing import Any


def _node(inputs: dict[str, Any], output: str, name: str) -> dict[str, Any]:
    """An input is a type, or a type and a default. A dynamic combo's inputs follow it, under dotted names."""
    fields = {
        key: [kind, {}] if isinstance(kind, str) else [kind[0], {"default": kind[1]}]
        for key, kind in inputs.items()
    }
    return {"input": {"required": fields}, "output": [output], "output_name": [name]}


NEWER_CORE = {
    "LoadDA3Model": _node(
        {"model_name": "COMBO", "weight_dtype": ("COMBO", "default")}, "DA3_MODEL", "DA3_MODEL"
    ),
    "DA3Inference": _node(
        {
            "da3_model": "DA3_MODEL",
            "image": "IMAGE",
            "resolution": ("INT", 504),
            "resize_method": ("COMBO", "upper_bound_resize"),
            "mode": ("COMBO", "mono"),
        },
        "DA3_GEOMETRY",
        "da3_geometry",
    ),
    "DA3Render": _node(
        {
            "da3_geometry": "DA3_GEOMETRY",
            "output": ("COMBO", "depth"),
            "output.normalization": ("COMBO", "v2_style"),
            "output.apply_sky_clip": ("BOOLEAN", False),
        },
        "IMAGE",
        "IMAGE",
    ),
    "TextGenerate": _node(
        {
            "clip": "CLIP",
            "prompt": ("STRING", ""),
            "max_length": ("INT", 512),
            "sampling_mode": ("COMBO", "off"),
            "image": "IMAGE",
            "thinking": ("BOOLEAN", False),
            "use_default_template": ("BOOLEAN", True),
        },
        "STRING",
        "generated_text",
    ),
}
