"""Which kind of diffusion model a MODEL is."""

from enum import Enum
from typing import Any

from comfy import supported_models

from ..errors import UnsupportedModelError


class Family(Enum):
    SD15 = "SD1.5"
    SDXL = "SDXL"

    @property
    def resolution(self) -> int:
        return 1024 if self is Family.SDXL else 512

    @property
    def text_encoders(self) -> tuple[str, ...]:
        return ("l", "g") if self is Family.SDXL else ("l",)


def family_of(model: Any, node: str, *, allow_inpainting: bool = False) -> Family:
    config = model.model.model_config
    name = type(config).__name__
    if isinstance(config, supported_models.SD15 | supported_models.SDXL):
        if allow_inpainting or config.unet_config["in_channels"] == 4:
            return Family.SDXL if isinstance(config, supported_models.SDXL) else Family.SD15
        name = f"an inpainting or editing variant of {name}"
    raise UnsupportedModelError(f"{node} takes an SDXL or SD1.5 model. This one is {name}.")
