"""Two looks of a tiny world whose shadows are known, and a small diffusion model to learn them."""

import random
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..compositing.composite import Composite
from ..compositing.cutout import cut_out
from ..compositing.filters import blur, quantize, ramp, resize
from ..compositing.geometry import Extent, Placement
from ..compositing.layer import Layer
from ..compositing.paste import paste
from ..tools import seeded

SIDE, RESOLUTION, CONTEXT = 48, 32, 32


@dataclass(frozen=True)
class Scene:
    shadowless: Composite
    truth: Tensor


def render(look: str, seed: int) -> Scene:
    """A lit egg or block on a floor. Its shadow falls away from its bright side.

    `photo` is mottled and muted, with grey shadows. `cartoon` is flat and bright, with hard violet ones.
    """
    draw, noise = random.Random(f"{look}/{seed}"), torch.Generator().manual_seed(seed)
    cartoon, extent, sun = look == "cartoon", Extent(SIDE, SIDE), draw.choice([-1, 1])
    x, y = extent.bounds.centres()

    def colour(low: float, high: float) -> Tensor:
        vivid = 0.2 if cartoon else 0.12
        level = draw.uniform(low, high)
        return torch.tensor([level + draw.uniform(-vivid, vivid) for _ in range(3)]).clamp(0.05, 0.95)[
            :, None, None
        ]

    scene = torch.where(y < draw.uniform(8, 16), colour(0.5, 0.8), colour(0.45, 0.75)).expand(3, SIDE, SIDE)
    if not cartoon:
        mottle = resize(torch.randn(1, 6, 6, generator=noise), extent, "bicubic")
        scene = scene * (1 + draw.uniform(0, 0.06) * mottle)

    u, v = (2 * each / SIDE - 1 for each in (x, y))
    power = draw.choice([2, 2, 5])
    radius = ((u / draw.uniform(0.6, 0.95)).abs() ** power + (v / 0.95).abs() ** power)[None]
    shading = 1 + 0.4 * (torch.sign(sun * u + 0.3).clamp(max=0) if cartoon else sun * u - 0.4)
    body = (colour(0.3, 0.8) * shading).expand(3, SIDE, SIDE).clamp(0, 1)
    cutout = cut_out(torch.cat([body, (radius < 1).float()]))
    where = Placement(draw.uniform(0.45, 0.55), draw.uniform(0.55, 0.62), draw.uniform(0.28, 0.34))
    composite = paste(cutout, quantize(scene), where)

    figure = composite.subject_bounds
    centre = (figure.left + figure.right) / 2 - sun * 0.4 * figure.width
    distance = torch.hypot((x - centre) / (0.7 * figure.width), (y - figure.bottom) / (0.27 * figure.height))[
        None
    ]
    if cartoon:
        cover, tint = ramp(distance, 1.1, 0.95), torch.tensor([0.5, 0.42, 0.72])
    else:
        cover = blur(ramp(distance, 1.0, 0.8), draw.uniform(0.5, 2))
        tint = draw.uniform(0.5, 0.8) + torch.tensor([draw.uniform(-0.05, 0.05) for _ in range(3)])
    shadow = 1 + (tint[:, None, None] - 1) * cover
    return Scene(composite, composite.with_effects(Layer(extent.bounds, shadow, 1)).render())


class Pixels:
    """In place of a VAE: the latent is the picture, with an empty fourth channel."""

    latent_channels = 4

    def __init__(self) -> None:
        from comfy.model_patcher import ModelPatcher

        self.patcher = ModelPatcher(torch.nn.Module(), torch.device("cpu"), torch.device("cpu"))

    def encode(self, pixels: Tensor) -> Tensor:
        return torch.cat([4 * pixels - 2, 0 * pixels[..., :1]], -1).movedim(-1, 1)

    def decode(self, latent: Tensor) -> Tensor:
        return ((latent[:, :3] + 2) / 4).clamp(0, 1).movedim(1, -1)


def prompt(task: str) -> list[Any]:
    generator = torch.Generator().manual_seed(len(task) + ord(task[0]))
    return [[torch.randn(1, 2, CONTEXT, generator=generator), {}]]


def new_model() -> Any:
    """A 9-channel MODEL from the host's classes, which predicts its change to the given picture."""
    from comfy import latent_formats, model_base, model_sampling, ops, supported_models
    from comfy.ldm.modules.diffusionmodules.openaimodel import UNetModel
    from comfy.model_patcher import ModelPatcher

    class Residual(UNetModel):
        def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
            return x[:, 5:] + super().forward(x, *args, **kwargs)

    class CleanPrediction(model_sampling.ModelSamplingDiscrete, model_sampling.X0):
        pass

    layout = seeded.unet_config("sd15", (0, 0, 1), 1, in_channels=9, model_channels=32, context_dim=CONTEXT)
    layout |= {"channel_mult": [1, 1, 2], "num_res_blocks": [1, 1, 1], "transformer_depth": [0, 0, 1]}
    config = supported_models.SD15(layout | {"transformer_depth_output": [0, 0, 0, 0, 1, 1]})
    config.unet_config["num_heads"] = 2
    config.set_inference_dtype(torch.float32, None)
    config.custom_operations, config.latent_format = ops.disable_weight_init, latent_formats.LatentFormat()
    inner = model_base.BaseModel(config, unet_model=Residual)
    inner.set_inpaint()
    inner.model_sampling = CleanPrediction(config)
    weights = seeded.weights(inner.diffusion_model.state_dict(), torch.float32)
    silent = ("out.2.", "out_layers.3.", "proj_out.")  # each branch starts at zero, as in a real UNet
    inner.diffusion_model.load_state_dict(
        {name: weight * (not any(part in name for part in silent)) for name, weight in weights.items()}
    )
    return ModelPatcher(inner, torch.device("cpu"), torch.device("cpu"))
