"""MureStitch against a composition of transformers and diffusers, on seeded weights."""

import numpy as np
import pytest
import torch
from diffusers import DDIMScheduler
from diffusers.models.attention import BasicTransformerBlock
from PIL import Image
from torch.nn import functional as F
from transformers import CLIPImageProcessor, CLIPVisionConfig, CLIPVisionModelWithProjection

from magic_insert.compositing.geometry import Bounds
from magic_insert.compositing.images import to_pil
from magic_insert.models.host.conditioning import network_conditions
from magic_insert.models.host.twin import differentiable
from magic_insert.models.murestitch import inference
from magic_insert.models.murestitch.references import Reference
from magic_insert.models.murestitch.stitch import Patch
from magic_insert.models.training.denoising import DenoisingLoss, Hyperparameters
from magic_insert.nodes.murestitch import MureStitchMultiRef
from networks import VISION, build_objectstitch, host_names, reference_unet, relative_error
from pictures import batch, figure, textured
from training import as_lists

SCHEDULE = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear", "steps_offset": 1}


@pytest.fixture(scope="module")
def stitch():
    with torch.inference_mode():
        return build_objectstitch()


def reference_tokens(encoder, pictures):
    weights, width = encoder.network.state_dict(), VISION["hidden_size"]

    def under(prefix):
        return {
            name.removeprefix(prefix): weight for name, weight in weights.items() if name.startswith(prefix)
        }

    clip = CLIPVisionModelWithProjection(CLIPVisionConfig(**VISION, patch_size=14)).eval()
    assert clip.load_state_dict(under("cond_stage_model.transformer."), strict=False) == (
        ["visual_projection.weight"],
        [],
    )
    processor = CLIPImageProcessor(do_resize=False, do_center_crop=False, do_rescale=False)
    pixels = processor(list(pictures.numpy()), return_tensors="pt").pixel_values
    x = clip.vision_model.post_layernorm(clip(pixel_values=pixels).last_hidden_state)
    names = {
        "ln_1": "norm1",
        "ln_2": "norm3",
        "attn.c_proj": "attn1.to_out.0",
        "mlp.c_fc": "ff.net.0.proj",
        "mlp.c_proj": "ff.net.2",
    }
    for index in range(5):
        block = BasicTransformerBlock(width, 1, width, activation_fn="gelu", attention_bias=True)
        theirs, state = under(f"cond_stage_model.mapper.resblocks.{index}."), {}
        for part in ("weight", "bias"):
            state |= {f"{new}.{part}": theirs[f"{old}.{part}"] for old, new in names.items()}
            state |= zip(
                (f"attn1.to_{each}.{part}" for each in "qkv"),
                theirs[f"attn.c_qkv.{part}"].chunk(3),
                strict=True,
            )
        block.load_state_dict(state)
        x = block(x)
    x = F.linear(F.layer_norm(x, (width,), **under("cond_stage_model.final_ln.")), **under("proj_out."))
    return x.flatten(0, 1)[None].detach()


def reference_channels(vae, scene, box):
    keep = torch.ones(1, 1, *scene.shape[1:])
    box.crop(keep).zero_()
    erased = (2 * scene[None] - 1) * keep
    return torch.cat(
        [vae.encode((erased.movedim(1, -1) + 1) / 2) * 0.18215, F.interpolate(keep, scale_factor=1 / 8)], 1
    )


def test_a_reference_is_cropped_blackened_and_stretched():
    photo, mask = textured(300, 300)[0].movedim(-1, 0), (figure(300)[3:] > 0.5).float()
    rows, columns = mask[0].nonzero().T
    box = (columns.min() - 10, rows.min() - 10, columns.max() + 11, rows.max() + 11)
    wanted = to_pil(photo * mask).crop(tuple(map(int, box))).resize((224, 224), Image.Resampling.BILINEAR)
    found = to_pil(Reference.of(photo, mask, "subject").pixels())
    assert np.abs(np.asarray(found, int) - np.asarray(wanted)).max() <= 2


@torch.inference_mode()
def test_tokens_input_and_one_guided_step(stitch):
    photos, scene, box, calls = (
        [figure(200), figure(120).flip(-1)],
        textured(64, 64),
        Bounds(8, 16, 48, 56),
        [],
    )
    pixels = torch.stack([Reference.of(photo, None, "auto").pixels() for photo in photos])
    tokens = reference_tokens(stitch["encoder"], pixels)
    assert relative_error(stitch["encoder"].encode(pixels).flatten(0, 1)[None], tokens) < 1e-4

    model = stitch["model"].clone()
    model.set_model_unet_function_wrapper(
        lambda run, call: calls.append(call) or run(call["input"], call["timestep"], **call["c"])
    )
    edges = {name: edge / 64 for name, edge in box._asdict().items()}
    inputs = as_lists(stitch | edges | {"model": model, "scene": scene, "resolution": 64})
    MureStitchMultiRef.execute(**inputs, references=[batch(photo) for photo in photos])
    channels = reference_channels(stitch["vae"], scene[0].movedim(-1, 0), box)
    assert relative_error(calls[0]["c"]["c_concat"][:1], channels) < 1e-4

    scheduler = DDIMScheduler(**SCHEDULE, clip_sample=False, set_alpha_to_one=False)
    scheduler.set_timesteps(50)
    levels = {int(model.model.model_sampling.timestep(call["timestep"][0])): call for call in calls}
    assert list(levels) == scheduler.timesteps.tolist()
    x, after = (levels[t]["input"][:1] / (1 + levels[t]["timestep"][0] ** 2).sqrt() for t in (501, 481))
    unet, null = reference_unet(model), stitch["encoder"].null.expand_as(tokens)
    guided, plain = (unet(torch.cat([x, channels], 1), 501, context).sample for context in (tokens, null))
    wanted = scheduler.step(plain + 5 * (guided - plain), 501, x).prev_sample
    assert relative_error(after - x, wanted - x) < 1e-4


@pytest.mark.parametrize("dropped", [False, True])
def test_the_training_loss_and_gradients(dropped, stitch):
    model, vae, encoder = stitch.values()
    scene, box = textured(64, 64)[0].movedim(-1, 0), Bounds(8, 16, 48, 56)
    generator = torch.Generator().manual_seed(0)
    latent, noise = torch.randn(2, 1, 4, 8, 8, generator=generator)
    tokens = torch.randn(1, 514, encoder.null.shape[-1], generator=generator)
    with torch.inference_mode():
        prompt = inference.scene_channels(
            [[encoder.null, {}]], vae, Patch.of(scene, box, Bounds(0, 0, 64, 64), 64)
        )
        conditions = network_conditions(model, prompt, latent) | ({} if dropped else {"c_crossattn": tokens})
        channels, network = (
            reference_channels(vae, scene, box),
            DenoisingLoss(model, Hyperparameters(1, 0, 0, "", 0)),
        )
    with differentiable():
        network.prepare(torch.device("cpu"), 0)
        (loss := network(latent, conditions, 400, noise)).backward()

    unet = reference_unet(model).requires_grad_()
    noisy = DDIMScheduler(**SCHEDULE).add_noise(latent, noise, torch.tensor([400]))
    context = encoder.null.clone().expand_as(tokens) if dropped else tokens
    (wanted := F.mse_loss(unet(torch.cat([noisy, channels], 1), 400, context).sample, noise)).backward()
    assert relative_error(loss, wanted) < 1e-4
    names = host_names(model)
    pairs = [(network.trained[names[name]].grad, weight.grad) for name, weight in unet.named_parameters()]
    assert (
        relative_error(*(torch.cat([grad.flatten() for grad in side]) for side in zip(*pairs, strict=True)))
        < 1e-4
    )
