"""The host's CLIP vision encoder."""

from typing import Any, NamedTuple

import torch
from comfy import model_management
from torch import Tensor
from torch.nn import functional as F
from torchvision.transforms.functional import normalize

from ...compositing.filters import quantize

CLIP_STATISTICS = ((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711))


class VisionWidths(NamedTuple):
    hidden: int
    projected: int


def vision_widths(clip_vision: Any) -> VisionWidths | None:
    """None for encoders that are not CLIP, such as SigLIP and DINO."""
    projection = getattr(clip_vision.model, "visual_projection", None)
    if not hasattr(projection, "in_features"):
        return None
    return VisionWidths(projection.in_features, projection.out_features)  # type: ignore[union-attr]


def encode_pictures(clip_vision: Any, pictures: Tensor, *, hidden: bool) -> tuple[Tensor, Tensor]:
    """Features of square (count, 3, side, side) pictures, and the features that stand for no picture.

    With `hidden` they are the penultimate states, else the projected embeddings.
    """
    model_management.load_models_gpu([clip_vision.patcher])
    small = F.interpolate(pictures, clip_vision.image_size, mode="bicubic", antialias=True)
    pixels = normalize(quantize(small), *CLIP_STATISTICS).to(clip_vision.load_device)
    if hidden:
        # IP-Adapter Plus was trained with zeros after normalisation, which no 8-bit picture gives.
        pixels = torch.cat([pixels, torch.zeros_like(pixels[:1])])
    outputs = (
        clip_vision.model(pixel_values=part.float(), intermediate_output=-2) for part in pixels.split(4)
    )
    features = torch.cat([output[1 if hidden else 2].float().cpu() for output in outputs])
    return (features[:-1], features[-1:]) if hidden else (features, torch.zeros_like(features[:1]))
