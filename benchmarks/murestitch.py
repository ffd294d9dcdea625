"""MureStitch at full size with seeded weights, against the authors' recipe and sampling in diffusers."""

import argparse
import json
import tempfile
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from ..common.picture_files import pictures_in
from ..tools import seeded
from ..tools.comfyui import PACK
from .common import MURECOM_CAR, load, machine
from .profiled import ProfiledCall
from .workers import DEVICE, DTYPE, StepClock, in_worker, now, start_host, training_row

# Ours warm up for a step, time some with references, and time a last one without, which is quicker.
TIMED = 2 if DEVICE == "cpu" else 12
SAMPLING_STEPS = 4 if DEVICE == "cpu" else 50  # the last is profiled, and not timed
PHOTOS, WHOLE_RUN, WHOLE_PICTURE = 5, 750, 50
OURS = {f"MureStitch Finetune, {recipe}": recipe for recipe in ("paper", "lora")}
THEIRS = "The authors' recipe"
CROPS = {f"MureStitch Multi-Ref, {crop}": crop for crop in ("square", "tight")}
SAMPLERS = (*CROPS, "diffusers")


def node_inputs(arguments: argparse.Namespace) -> dict[str, list[Any]]:
    from ..models.murestitch import inference

    loaded = inference.load(seeded.write_objectstitch(arguments.models), None)
    photos = pictures_in(arguments.data / "fg1")[:PHOTOS]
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
        return adaptor(clip(torch.rand(PHOTOS, 3, 224, 224, device=DEVICE)).last_hidden_state).flatten(0, 1)[
            None
        ]

    return unet, vae, tokens


@torch.inference_mode()
def our_training(recipe: str, arguments: argparse.Namespace) -> dict[str, float]:
    """A short run through the node. Its encoding is scaled up to what a whole run would encode."""
    from ..models.murestitch import finetune
    from ..nodes.murestitch import MureStitchFinetune

    def schedule(steps: int, seed: int) -> list[finetune.Step]:
        return [finetune.step_of(step, PHOTOS, finetune.RECIPES[recipe], seed) for step in range(steps)]

    steps, pattern = TIMED + 2, [True] * (TIMED + 1) + [False]
    seed = next(seed for seed in count() if [bool(step.views) for step in schedule(steps, seed)] == pattern)
    encoding: list[float] = []  # seconds for the views, then for the targets

    def clocked(encode: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*given: Any) -> Any:
            start, result = now(), encode(*given)
            encoding.append(now() - start)
            return result

        return timed

    settings = {"recipe": [recipe], "steps": [steps], "seed": [seed], "resolution": [arguments.resolution]}
    inputs, clock = node_inputs(arguments), StepClock()
    views, targets = clocked(finetune.encode_views), clocked(finetune.encode_targets)
    with patch.multiple(finetune, encode_views=views, encode_targets=targets):
        MureStitchFinetune.execute(**inputs, **settings)
    with_references, without = float(clock.seconds()[1:-1].mean()), float(clock.seconds()[-1])
    setup = clock.elapsed() - (TIMED + 1) * with_references - without
    short, whole = (finetune.to_encode(schedule(n, seed)) for n in (steps, WHOLE_RUN))
    for seconds, some, every in zip(encoding, short, whole, strict=True):
        setup += seconds * (len(every) / len(some) - 1)
    step = (1 - finetune.DROPOUT) * with_references + finetune.DROPOUT * without
    return {"step": step, "setup": setup, "memory": clock.gigabytes()}


def their_training(arguments: argparse.Namespace) -> dict[str, float]:
    """The whole UNet, with the references and the photo encoded at each step."""
    unet, vae, tokens = peer_networks()
    unet.train().enable_gradient_checkpointing()  # as their configuration has it
    optimizer, clock = torch.optim.AdamW(unet.parameters(), 1e-5, fused=True), StepClock()
    for _ in range(TIMED + 1):
        with torch.no_grad():
            pictures = torch.rand(2, 1, 3, arguments.resolution, arguments.resolution, device=DEVICE)
            clean, erased = (vae.encode(each).latent_dist.sample() for each in pictures)
            context = tokens()
        noise = torch.randn_like(clean)
        x = torch.cat([clean + noise, erased, torch.ones_like(clean[:, :1])], 1)
        # Their configuration is fp32. This gives them our arithmetic, and the optimiser above is ours too.
        with torch.autocast(DEVICE, DTYPE, enabled=torch.float32 != DTYPE, cache_enabled=False):
            output = unet(x, 500, context).sample
        nn.functional.mse_loss(output.float(), noise).backward()
        optimizer.step()
        optimizer.zero_grad()
    step = float(clock.seconds()[1:].mean())
    return {"step": step, "setup": max(0, float(clock.seconds()[0]) - step), "memory": clock.gigabytes()}


def measure(name: str, arguments: argparse.Namespace) -> dict[str, float]:
    if name in OURS:
        return our_training(OURS[name], arguments)
    return their_training(arguments) if name == THEIRS else sampling(name, arguments)


@torch.inference_mode()
def sampling(name: str, arguments: argparse.Namespace) -> dict[str, float]:
    """From photos and a scene to a picture, with the time between calls of the UNet as a step."""
    marks: list[float] = []
    if name in CROPS:
        from ..nodes.murestitch import MureStitchMultiRef

        inputs, scene = node_inputs(arguments), load(arguments.data / "bg" / "0.jpg").movedim(0, -1)[None]
        unet = inputs["model"][0].model.diffusion_model
        profiled = ProfiledCall(unet, SAMPLING_STEPS)
        unet.register_forward_hook(lambda *_: marks.append(now()))
        start = now()
        MureStitchMultiRef.execute(**inputs, scene=[scene], steps=[SAMPLING_STEPS], crop=[CROPS[name]])
    else:
        from diffusers import DDIMScheduler

        (unet, vae, tokens), scheduler = peer_networks(), DDIMScheduler(clip_sample=False)
        profiled = ProfiledCall(unet.to(DTYPE), SAMPLING_STEPS)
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
    step = (marks[-2] - marks[0]) / (SAMPLING_STEPS - 2)
    rest = now() - start - (SAMPLING_STEPS - 1) * step - (marks[-1] - marks[-2])
    return {"step": step, "rest": rest} | profiled.arithmetic()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=MURECOM_CAR, help="a MureCom category")
    parser.add_argument(
        "--models", type=Path, default=PACK / ".cache" / "seeded-small", help="written if missing"
    )
    parser.add_argument("--resolution", type=int, default=512, help="of training")
    parser.add_argument("--only", choices=("training", "sampling", *OURS, THEIRS))
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    seeded.write_objectstitch(arguments.models)
    if name := arguments.worker:
        with tempfile.TemporaryDirectory() as base:
            start_host(base)
            print("\n" + json.dumps(measure(name, arguments)))
        return
    print(f"{machine()}, {DTYPE}")
    if arguments.only != "sampling":
        print(f"\n| Trainer | Seconds a step | Set-up, s | {WHOLE_RUN} steps with set-up, s | Peak GB |")
        print("|---|---|---|---|---|")
        for name in (*OURS, THEIRS) if arguments.only in (None, "training") else [arguments.only]:
            if found := in_worker(__spec__.name, name):
                print(training_row(name, found, WHOLE_RUN), flush=True)
    if arguments.only in (None, "sampling"):
        print(
            f"\n| Sampler | Seconds a guided step | Encoding and decoding, s | {WHOLE_PICTURE} steps, s "
            "| TFLOP a step | Convolutions | Matrix products | Attention |\n|---|---|---|---|---|---|---|---|"
        )
        for name in SAMPLERS:
            if found := in_worker(__spec__.name, name):
                step, rest, flops, *shares = found.values()
                times = f"{step:.2f} | {rest:.1f} | {rest + WHOLE_PICTURE * step:.0f} | {flops / 1e12:.2f}"
                print(f"| {name} | {times} |", *(f"{share:.0%} |" for share in shares), flush=True)


if __name__ == "__main__":
    main()
