"""Putting a picture into CONDITIONING, and reading CONDITIONING as the host's sampler does."""

from collections.abc import Iterator
from typing import Any

import torch
from node_helpers import conditioning_set_values
from torch import Tensor

from ...common.errors import UnsupportedModelError
from ...compositing.geometry import Extent
from .family import name_of


def with_reference(conditioning: Any, latent: Tensor) -> Any:
    """For an edit model, which edits its first reference. The host's helper can only add a last one."""
    return [
        [text, options | {"reference_latents": [latent, *options.get("reference_latents", ())]}]
        for text, options in conditioning
    ]


def with_channels(conditioning: Any, latent: Tensor, mask: Tensor) -> Any:
    """For an inpainting model. `mask` is (1, height, width) at the latent's size, and 1 in the hole."""
    return conditioning_set_values(conditioning, {"concat_latent_image": latent, "concat_mask": mask[None]})


def check_text(model: Any, **prompts: Any) -> None:
    config = model.model.model_config.unet_config
    layer = getattr(model.model.diffusion_model, "txt_in", None)
    wanted = config.get("context_dim") or getattr(layer, "in_features", None)
    for name, conditioning in prompts.items():
        if conditioning and wanted and (found := conditioning[0][0].shape[-1]) != wanted:
            raise UnsupportedModelError(
                f"`{name}` is {found} wide, but this {name_of(model)} model reads text that is "
                f"{wanted} wide. "
                "Encode it with the model's own text encoder."
            )


def network_conditions(model: Any, conditioning: Any, latent: Tensor) -> dict[str, Any]:
    """What the sampler would hand the network for the first entry of `conditioning`, on the CPU."""
    text, options = conditioning[0]
    width, height = Extent.of(latent).scaled(8)
    given = {"width": width, "height": height, "prompt_type": "positive", **options, "cross_attn": text}
    found = model.model.extra_conds(**given, device=torch.device("cpu"), noise=latent)
    return {name: condition.cond for name, condition in found.items()}


def hash_parts(value: Any) -> Iterator[str | bytes]:
    """Parts for a hash that tells prompts apart."""
    if isinstance(value, Tensor):
        yield value.detach().float().cpu().numpy().tobytes()
    elif isinstance(value, dict | list | tuple):
        for item in sorted(value.items()) if isinstance(value, dict) else value:
            yield from hash_parts(item)
    else:
        yield repr(value) if isinstance(value, str | int | float) else type(value).__name__
