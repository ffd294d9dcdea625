"""Other trainers at rank 8 and batch 1, with a half-precision LoRA and no gradient checkpointing."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors
import torch
from torch import Tensor

from ..tools import seeded

Run = Callable[[int], object]  # trains for that many steps, with the weights already in memory


def diffusers_peft(
    checkpoint: Path, picture: Tensor, dtype: torch.dtype, device: str, checkpointing: bool, text: bool = True
) -> Run:
    """The same LoRA layers and the same two tokens in both text encoders, on the whole picture.

    Without `text` it trains no tokens, and encodes the prompt only once.
    """
    from comfy.utils import unet_to_diffusers
    from diffusers import AutoencoderKL, DDPMScheduler, UNet2DConditionModel
    from peft import LoraConfig
    from transformers import CLIPTextConfig, CLIPTextModelWithProjection

    with torch.device("meta"):
        unet = UNet2DConditionModel(
            block_out_channels=(320, 640, 1280),
            down_block_types=("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
            up_block_types=("CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
            transformer_layers_per_block=(1, 2, 10),
            attention_head_dim=(5, 10, 20),
            cross_attention_dim=2048,
            use_linear_projection=True,
            addition_embed_type="text_time",
            addition_time_embed_dim=256,
            projection_class_embeddings_input_dim=2816,
        )
    names = unet_to_diffusers(seeded.unet_config("sdxl", *seeded.DEPTHS["full"]))
    with safetensors.safe_open(checkpoint, "pt") as file:
        state = {
            name: file.get_tensor(f"model.diffusion_model.{names[name]}").to(device, dtype)
            for name in unet.state_dict()
        }
    unet.load_state_dict(state, assign=True)
    unet.requires_grad_(False)
    encoders = []
    for width, depth, heads in ((768, 12, 12), (1280, 32, 20)):
        sizes = {"hidden_size": width, "intermediate_size": 4 * width, "projection_dim": width}
        config = CLIPTextConfig(**sizes, num_hidden_layers=depth, num_attention_heads=heads)
        encoders.append(CLIPTextModelWithProjection(config).to(device, dtype).requires_grad_(False))
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 4, "up_block_types": ["UpDecoderBlock2D"] * 4}
    vae = AutoencoderKL(**blocks, block_out_channels=(128, 256, 512, 512), layers_per_block=2).to(
        device, dtype
    )

    def run(steps: int) -> None:
        with torch.no_grad():
            latent = vae.encode(picture[None].to(device, dtype) * 2 - 1).latent_dist.mode() * 0.13025
        # The LoRA stays in the model's precision: quicker than the fp32 of diffusers' own scripts.
        unet.add_adapter(LoraConfig(r=8, lora_alpha=8, target_modules=["to_q", "to_k", "to_v", "to_out.0"]))
        if checkpointing:
            unet.enable_gradient_checkpointing()
        tokens = [trainable_tokens(encoder.get_input_embeddings()) for encoder in encoders if text]
        optimizer = torch.optim.AdamW(
            [*(p for p in unet.parameters() if p.requires_grad), *tokens], 1e-4, fused=True
        )
        scheduler = DDPMScheduler(beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear")
        ids = torch.tensor([[49406, 320, 1929, 1929] + [49407] * 73], device=device)
        sizes = torch.tensor([[*picture.shape[1:], 0, 0, *picture.shape[1:]]], device=device)
        outputs: list[Any] = []
        for _ in range(steps):
            if text or not outputs:
                outputs = [encoder(ids, output_hidden_states=True) for encoder in encoders]
            context = torch.cat([output.hidden_states[-2] for output in outputs], -1)
            noise, timestep = torch.randn_like(latent), torch.randint(1000, (1,), device=device)
            added = {"text_embeds": outputs[1].text_embeds, "time_ids": sizes}
            output = unet(
                scheduler.add_noise(latent, noise, timestep), timestep, context, added_cond_kwargs=added
            ).sample
            torch.nn.functional.mse_loss(output.float(), noise.float()).backward()
            optimizer.step()
            optimizer.zero_grad()

    return run


def trainable_tokens(table: Any) -> Tensor:
    """Two rows, without the gradient of the whole table that textual inversion scripts compute."""
    tokens = table.weight[[1929, 1929]].clone().requires_grad_()
    table.register_forward_hook(lambda _, __, out: torch.cat([out[:, :2], tokens[None], out[:, 4:]], 1))
    return tokens


def comfyui_train_lora(
    checkpoint: Path, picture: Tensor, dtype: torch.dtype, _: str, checkpointing: bool
) -> Run:
    """It adapts every layer, and trains no tokens, so it runs no text encoder. Encoding is left out too."""
    import comfy.sd
    from comfy_extras.nodes_train import TrainLoraNode

    with torch.inference_mode():
        model = comfy.sd.load_diffusion_model(str(checkpoint))
        if getattr(model, "cached_patcher_init", None):
            model.model.diffusion_model.to("meta")  # it loads a second copy to train, and two may not fit
    precision = "fp32" if dtype == torch.float32 else "bf16"
    inputs = {field.id: getattr(field, "default", None) for field in TrainLoraNode.define_schema().inputs}
    inputs |= {"model": model, "rank": 8, "training_dtype": precision, "lora_dtype": precision}
    inputs["latents"] = {"samples": torch.randn(1, 4, picture.shape[1] // 8, picture.shape[2] // 8)}
    inputs["positive"] = [[torch.randn(1, 77, 2048), {"pooled_output": torch.randn(1, 1280)}]]
    inputs["gradient_checkpointing"] = checkpointing
    if "bypass_mode" in inputs:
        inputs["bypass_mode"] = True  # adds the LoRA's output, and so needs no gradient of the full weights

    def run(steps: int) -> None:
        with torch.inference_mode():
            TrainLoraNode.execute(**{name: [value] for name, value in (inputs | {"steps": steps}).items()})

    return run
