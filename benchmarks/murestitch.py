"""MureStitch at full size with seeded weights, against the authors' recipe and sampling in diffusers."""

import argparse
import json
import tempfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ..common.picture_files import pictures_in
from ..tools import seeded
from ..tools.comfyui import PACK
from .common import MURECOM_CAR, load, machine
from .workers import DEVICE, DTYPE, StepClock, in_worker, now, start_host

TIMED = 5 if DEVICE == "cpu" else 50
SAMPLING_STEPS = 4 if DEVICE == "cpu" else 50
OURS, THEIRS = "MureStitch Finetune, lora", "The authors' recipe"


def node_inputs(arguments: argparse.Namespace) -> dict[str, list[Any]]:
    from ..models.murestitch import inference

    loaded = inference.load(seeded.write_objectstitch(arguments.models), None)
    photos = pictures_in(arguments.data / "fg1")
    return {name: [each] for name, each in zip(("model", "vae", "encoder"), loaded, strict=True)} | {
        "references": [load(photo.picture).movedim(0, -1)[None] for photo in photos],
        "reference_masks": [load(photo.mask)[:1] for photo in photos if photo.mask],
    }


def peer_networks() -> tuple[Any, Any, Any]:
    """ObjectStitch's UNet, VAE and reference encoder in diffusers and transformers."""
    from diffusers import AutoencoderKL, UNet2DConditionModel
    from transformers import CLIPVisionConfig, CLIPVisionModel

    from ..models.host.objectstitch import VIT_L

    unet = UNet2DConditionModel(in_channels=9, cross_attention_dim=768).to(DEVICE)
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 4, "up_block_types": ["UpDecoderBlock2D"] * 4}
    vae = AutoencoderKL(**blocks, block_out_channels=(128, 256, 512, 512), layers_per_block=2).to(DEVICE)
    clip = CLIPVisionModel(CLIPVisionConfig(**VIT_L, patch_size=14)).to(DEVICE)
    layers = (
        nn.TransformerEncoderLayer(1024, 1, 4096, 0, "gelu", batch_first=True, norm_first=True)
        for _ in range(5)
    )
    adaptor = nn.Sequential(*layers, nn.LayerNorm(1024), nn.Linear(1024, 768)).to(DEVICE).eval()

    def tokens() -> Tensor:
        return adaptor(clip(torch.rand(5, 3, 224, 224, device=DEVICE)).last_hidden_state).flatten(0, 1)[None]

    return unet, vae, tokens


def training(name: str, arguments: argparse.Namespace) -> dict[str, float]:
    if name == OURS:
        from ..models.murestitch.finetune import RECIPES, step_of
        from ..nodes.murestitch import MureStitchFinetune

        def dropped(seed: int) -> int:
            return sum(not step_of(step, 5, RECIPES["lora"], seed).views for step in range(1, TIMED + 1))

        # A fifth of the timed steps drop the condition, as in a long run. Those steps are quicker.
        settings = {
            "recipe": ["lora"],
            "steps": [TIMED + 1],
            "seed": [next(s for s in range(99) if dropped(s) == TIMED // 5)],
        }
        with torch.inference_mode():
            inputs, clock = node_inputs(arguments), StepClock()
            MureStitchFinetune.execute(**inputs, **settings)
    else:
        unet, vae, tokens = peer_networks()
        unet.train().enable_gradient_checkpointing()  # as their configuration has it
        optimizer, clock = torch.optim.AdamW(unet.parameters(), 1e-5), StepClock()
        for _ in range(3 if DEVICE == "cpu" else TIMED + 1):
            with torch.no_grad():
                pictures = torch.rand(2, 1, 3, 512, 512, device=DEVICE)
                (clean, erased), context = (
                    (vae.encode(each).latent_dist.sample() for each in pictures),
                    tokens(),
                )
            noise = torch.randn_like(clean)
            x = torch.cat([clean + noise, erased, torch.ones_like(clean[:, :1])], 1)
            nn.functional.mse_loss(unet(x, 500, context).sample, noise).backward()
            optimizer.step()
            optimizer.zero_grad()
    step = float(clock.seconds()[1:].mean())
    return {"step": step, "setup": max(0, float(clock.seconds()[0]) - step), "memory": clock.gigabytes()}


@torch.inference_mode()
def sampling(name: str, arguments: argparse.Namespace) -> dict[str, float]:
    """From photos and a scene to a picture, with the time between calls of the UNet as a step."""
    marks: list[float] = []
    if name == "MureStitch Multi-Ref":
        from ..nodes.murestitch import MureStitchMultiRef

        inputs, scene = node_inputs(arguments), load(arguments.data / "bg" / "0.jpg").movedim(0, -1)[None]
        inputs["model"][0].model.diffusion_model.register_forward_hook(lambda *_: marks.append(now()))
        start = now()
        MureStitchMultiRef.execute(**inputs, scene=[scene], steps=[SAMPLING_STEPS])
    else:
        from diffusers import DDIMScheduler

        (unet, vae, tokens), scheduler = peer_networks(), DDIMScheduler(clip_sample=False)
        unet.to(DTYPE)
        scheduler.set_timesteps(SAMPLING_STEPS)
        start, context = now(), tokens().to(DTYPE)
        context = torch.cat([context[:, :1].expand_as(context), context])
        erased = vae.encode(torch.rand(1, 3, 512, 512, device=DEVICE)).latent_dist.sample()
        x = torch.randn_like(erased)
        for timestep in scheduler.timesteps:
            given = torch.cat([x, erased, torch.ones_like(x[:, :1])], 1).expand(2, -1, -1, -1)
            plain, guided = unet(given.to(DTYPE), timestep, context).sample.float()[:, None]
            marks.append(now())
            x = scheduler.step(plain + 5 * (guided - plain), timestep, x).prev_sample
        vae.decode(x)
    step = (marks[-1] - marks[0]) / (SAMPLING_STEPS - 1)
    return {"step": step, "rest": now() - start - SAMPLING_STEPS * step}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=MURECOM_CAR, help="a MureCom category")
    parser.add_argument(
        "--models", type=Path, default=PACK / ".cache" / "seeded-small", help="written if missing"
    )
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if name := arguments.worker:
        with tempfile.TemporaryDirectory() as base:
            start_host(base)
            print("\n" + json.dumps((training if name in (OURS, THEIRS) else sampling)(name, arguments)))
        return
    print(f"{machine()}, {DTYPE}\n\n| Trainer | Seconds a step | Set-up, s | Peak GB |\n|---|---|---|---|")
    for name in (OURS, THEIRS):
        if found := in_worker(__spec__.name, name):
            print(
                f"| {name} | {found['step']:.2f} | {found['setup']:.0f} | {found['memory']:.1f} |", flush=True
            )
    print("\n| Sampler | Seconds a guided step | Encoding and decoding, s |\n|---|---|---|")
    for name in ("MureStitch Multi-Ref", "diffusers"):
        if found := in_worker(__spec__.name, name):
            print(f"| {name} | {found['step']:.2f} | {found['rest']:.1f} |", flush=True)


if __name__ == "__main__":
    main()
