import math

import comfy.controlnet
import comfy.sample
import pytest
import torch
from comfy.cldm.cldm import ControlNet
from comfy_extras.nodes_pag import PerturbedAttentionGuidance
from torch.nn import functional as F

from magic_insert.common.errors import MismatchError, UnsupportedModelError
from magic_insert.models.style.aligned import Inversion
from magic_insert.nodes.style import StyleAligned
from magic_insert.tools import seeded
from networks import build_model, build_vae, context_width, denoise, reference_unet, relative_error

SIDE, STEPS, CFG = 128, 5, 3.0
STYLE, NEGATIVE, TARGET = range(3)  # the prompts' seeds


def random(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def prompt(seed, family="sdxl"):
    return [[random(1, 7, context_width(family), seed=seed), {"pooled_output": random(1, 1280, seed=seed)}]]


def picture(height=SIDE, width=SIDE):
    return random(1, height, width, 3, seed=5).sigmoid()


@torch.inference_mode()
def align(model, family="sdxl", **inputs):
    defaults = {"vae": build_vae(), "style": picture(64, 64), "steps": STEPS, "resolution": 64}
    prompts = {"positive": prompt(STYLE, family), "negative": prompt(NEGATIVE, family)}
    return StyleAligned.execute(model=model, **defaults | prompts | inputs).args[0]


@torch.inference_mode()
def sample(model, noise, sampler="euler", scheduler="normal", cfg=CFG, prompts=None, **more):
    """As KSampler does."""
    prompts = prompts or (prompt(TARGET), prompt(NEGATIVE))
    empty = torch.zeros_like(noise)
    return comfy.sample.sample(model, noise, 2, cfg, sampler, scheduler, *prompts, empty, seed=0, **more)


class SharedProcessor:
    """The paper's equations on a diffusers batch: two halves, each with the reference first."""

    def __init__(self, strength):
        self.strength = strength

    def __call__(self, attn, hidden_states, **_):
        layers = (attn.to_q, attn.to_k, attn.to_v)
        q, k, v = (f(hidden_states).unflatten(0, (2, -1)).unflatten(-1, (attn.heads, -1)) for f in layers)

        def adain(x):
            normal = (x - x.mean(2, keepdim=True)) / (x.var(2, keepdim=True) + 1e-5).sqrt()
            return normal * (x[:, :1].var(2, keepdim=True) + 1e-5).sqrt() + x[:, :1].mean(2, keepdim=True)

        q, k = adain(q), adain(k)
        k, v = (torch.cat([x[:, :1].expand_as(x), x], 2) for x in (k, v))
        weights = (torch.einsum("sbqhd,sbkhd->sbhqk", q, k) * attn.scale).softmax(-1)
        weights[..., : q.shape[2]] *= self.strength
        mixed = torch.einsum("sbhqk,sbkhd->sbqhd", F.normalize(weights, p=1, dim=-1), v)
        return attn.to_out[0](mixed.flatten(0, 1).flatten(-2))


def diffusers_run(model, family, kind, noise, strength, control):
    from diffusers import DDIMInverseScheduler, DDIMScheduler

    unet = reference_unet(model)
    settings = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear"}
    settings |= {"clip_sample": False}

    def guided(latents, t, seeds, cfg, **residuals):
        texts = [prompt(seed, family)[0] for seed in [NEGATIVE] * len(seeds) + seeds]
        added = {
            "text_embeds": torch.cat([extras["pooled_output"] for _, extras in texts]),
            "time_ids": torch.tensor([[SIDE, SIDE, 0, 0, SIDE, SIDE]] * len(texts)),
        }
        context = torch.cat([text for text, _ in texts])
        both = unet(latents.repeat(2, 1, 1, 1), t, context, added_cond_kwargs=added, **residuals).sample
        return torch.lerp(*both.chunk(2), cfg)

    # At the first step diffusers stays at level 0, as the authors do.
    inverse, path = DDIMInverseScheduler(**settings, set_alpha_to_one=False), {}
    inverse.set_timesteps(STEPS)
    latent = build_vae().encode(picture()) * model.model.latent_format.scale_factor
    for t in inverse.timesteps:
        output = guided(latent, t, [STYLE], 2.0)
        if kind == "v_prediction":  # diffusers would read v at the last level, and not at the one asked for
            output = (
                inverse.alphas_cumprod[t].sqrt() * output + (1 - inverse.alphas_cumprod[t]).sqrt() * latent
            )
        latent = path[int(t)] = inverse.step(output, t, latent).prev_sample

    processors = unet.attn_processors
    unet.set_attn_processor(processors | {n: SharedProcessor(strength) for n in processors if "attn1" in n})
    forward, latents = DDIMScheduler(**settings, prediction_type=kind), noise
    forward.set_timesteps(STEPS)
    for t in forward.timesteps:
        batch = torch.cat([path[int(t)], latents])
        output = guided(batch, t, [STYLE] + [TARGET] * len(noise), CFG, **control(latents, t))
        latents = forward.step(output[1:], t, latents).prev_sample
    return latents / model.model.latent_format.scale_factor


def controlnet(model, hint):
    """The host's ControlNet, and its residuals for diffusers, which are 0 for the reference."""
    config = {k: v for k, v in model.model.model_config.unet_config.items() if k != "out_channels"}
    network = ControlNet(**config, hint_channels=3)
    network.load_state_dict(seeded.weights(network.state_dict(), torch.float32, 1))
    host = comfy.controlnet.ControlNet(network, load_device=torch.device("cpu")).set_cond_hint(hint)

    def residuals(latents, t):
        count, sides = len(latents), []
        for seed in (NEGATIVE, TARGET):
            context = prompt(seed, "sd15")[0][0].expand(count, -1, -1)
            found = network(latents, hint, t.expand(count).float(), context)
            sides.append([F.pad(x, (0,) * 6 + (1, 0)) for x in found["output"] + found["middle"]])
        *down, middle = map(torch.cat, zip(*sides, strict=True))
        return {"down_block_additional_residuals": down, "mid_block_additional_residual": middle}

    return host, residuals


@pytest.mark.parametrize(
    ("family", "kind", "strength", "controlled"),
    [("sdxl", "epsilon", 2, False), ("sdxl", "v_prediction", 0.5, False), ("sd15", "epsilon", 1, True)],
)
@torch.no_grad()
def test_inversion_and_sampling_match_diffusers(family, kind, strength, controlled):
    model, noise = build_model(family, v_prediction=kind != "epsilon"), random(2, 4, SIDE // 8, SIDE // 8)
    prompts, residuals = [prompt(TARGET, family), prompt(NEGATIVE, family)], lambda *_: {}
    if controlled:
        host, residuals = controlnet(model, picture().movedim(-1, 1))
        prompts = [[[text, extras | {"control": host}]] for ((text, extras),) in prompts]
    sigmas = F.pad(model.model.model_sampling.sigmas[:: 1000 // STEPS].flip(0), (0, 1))
    start = noise * math.hypot(1, sigmas[0]) / sigmas[0]

    plain = sample(model, start, prompts=prompts, sigmas=sigmas)
    aligned = align(model, family, style=picture(), resolution=SIDE, strength=strength)
    expected = diffusers_run(model, family, kind, noise, strength, residuals)
    assert relative_error(sample(aligned, start, prompts=prompts, sigmas=sigmas), expected) < 1e-4
    assert relative_error(plain, expected) > 1e-2
    assert torch.equal(sample(model, start, prompts=prompts, sigmas=sigmas), plain)


@pytest.mark.parametrize(
    ("sampler", "scheduler", "cfg"),
    [("dpmpp_2m", "karras", 1.0), ("heun", "beta", 3.0), ("uni_pc", "simple", 3.0)],
)
def test_each_of_a_batch_is_painted_as_it_would_be_alone_at_any_size(sampler, scheduler, cfg):
    aligned, noise = align(model := build_model(), style=picture(40, 130)), random(3, 4, 12, 9)
    alone = sample(aligned, noise[2:], sampler, scheduler, cfg)
    assert relative_error(sample(aligned, noise, sampler, scheduler, cfg)[2:], alone) < 1e-4
    assert relative_error(sample(model, noise[2:], sampler, scheduler, cfg), alone) > 1e-2


def test_sides_that_the_host_runs_apart_get_their_own_prompt(monkeypatch):
    aligned, noise = align(build_model()), random(1, 4, 8, 8)
    together = sample(aligned, noise)
    monkeypatch.setattr(comfy.samplers, "can_concat_cond", lambda a, b: a is b)  # as when memory is short
    assert relative_error(sample(aligned, noise), together) < 1e-4


def test_another_nodes_layer_is_left_to_it():
    aligned, noise = align(build_model()), random(1, 4, 8, 8)
    perturbed = PerturbedAttentionGuidance.execute(aligned, 3.0).args[0]
    assert relative_error(sample(perturbed, noise), sample(aligned, noise)) > 1e-3


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_works_in_half_precision_down_to_one_token(dtype):
    def output(model):
        return denoise(align(model, "sd15", steps=2), prompt(TARGET, "sd15"), random(1, 4, 8, 8), 2.0)

    assert relative_error(output(build_model("sd15", dtype=dtype)), output(build_model("sd15"))) < 0.1


def test_levels_between_and_beyond_the_inversions():
    inversion = Inversion(torch.tensor([1.0, 4.0]), [torch.tensor(1.0), torch.tensor(3.0)])
    found = [float(inversion.at(sigma)) / math.hypot(1, sigma) for sigma in (0, 1, 2, 4, 15)]
    assert found == pytest.approx([1, 1, 2, 3, 3])


def test_wrong_inputs_are_named():
    model = build_model()
    with pytest.raises(MismatchError, match="one picture, but a batch of 2"):
        align(model, style=picture().repeat(2, 1, 1, 1))
    for wrong, family, message in (
        (model, "sd15", "`positive` is 48 wide"),
        (build_model("sd15", in_channels=9), "sd15", "inpainting"),
        (align(model), "sdxl", "already"),
    ):
        with pytest.raises(UnsupportedModelError, match=message):
            align(wrong, family)
