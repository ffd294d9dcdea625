"""Which kind of diffusion model a MODEL is."""

from enum import Enum
from typing import Any

from comfy import model_base, model_sampling, supported_models
from comfy.ldm.flux.model import Flux

from ...common.errors import UnsupportedModelError

# After the noisy latent: the erased scene, then 1 where it is kept. Stock inpainting reverses both.
OBJECTSTITCH_CHANNELS = ("masked_image", "mask_inverted")


class Family(Enum):
    SD15 = "SD1.5"
    SDXL = "SDXL"

    @property
    def text_encoders(self) -> tuple[str, ...]:
        return ("l", "g") if self is Family.SDXL else ("l",)


class Role(Enum):
    """How a model takes the picture that it is to change."""

    EDIT = "edit"  # as a reference latent
    INPAINT = "inpainting"  # as extra input channels, with a mask
    PLAIN = "plain"  # only as the start of sampling


def role_of(model: Any, node: str) -> Role:
    inner = model.model
    config = inner.model_config
    is_flow = isinstance(model.get_model_object("model_sampling"), model_sampling.CONST)
    is_fill = isinstance(config, supported_models.FluxInpaint)
    if is_flow and "ref_latents" in inner.memory_usage_factor_conds and not is_fill:
        return Role.EDIT
    if isinstance(config, supported_models.SD15 | supported_models.SDXL):
        if config.unet_config["in_channels"] == 4:
            return Role.PLAIN
        if config.unet_config["in_channels"] == 9 and not is_objectstitch(model):
            return Role.INPAINT
    raise UnsupportedModelError(
        f"{node} takes an edit model (FLUX.2, Qwen-Image-Edit, Kontext), or a plain or inpainting "
        f"SDXL or SD1.5 model. This one is {name_of(model)}."
    )


def name_of(model: Any) -> str:
    return "ObjectStitch" if is_objectstitch(model) else type(model.model.model_config).__name__


def is_objectstitch(model: Any) -> bool:
    return model.model.concat_keys == OBJECTSTITCH_CHANNELS


def native_resolution(model: Any) -> int:
    return 512 if isinstance(model.model.model_config, supported_models.SD15) else 1024


def is_flux_or_qwen(model: Any) -> bool:
    # The host counts Chroma as a FLUX, but its network is another one, and reads no reference.
    return isinstance(model.model.diffusion_model, Flux) or isinstance(model.model, model_base.QwenImage)


def family_of(model: Any, node: str, *, allow_inpainting: bool = False) -> Family:
    config = model.model.model_config
    name = type(config).__name__
    if isinstance(config, supported_models.SD15 | supported_models.SDXL):
        if allow_inpainting or config.unet_config["in_channels"] == 4:
            return Family.SDXL if isinstance(config, supported_models.SDXL) else Family.SD15
        name = f"an inpainting or editing variant of {name}"
    raise UnsupportedModelError(f"{node} takes an SDXL or SD1.5 model. This one is {name}.")
