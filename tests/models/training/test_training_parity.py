"""Our loss and gradients against diffusers, peft and transformers, on seeded weights in fp32."""

import pytest
import torch
from diffusers import DDPMScheduler
from peft import LoraConfig

from magic_insert.compositing.geometry import Bounds, Extent
from magic_insert.models.host.denoiser import size_conditioning
from magic_insert.models.host.family import family_of
from magic_insert.models.subject.loss import Example, SubjectLoss
from magic_insert.models.subject.recipes import RECIPES
from magic_insert.models.training.loop import by_name
from magic_insert.models.training.recompute import recompute_to_fit
from networks import (
    build_clip,
    build_model,
    gradients_of,
    host_names,
    reference_text_encoder,
    reference_unet,
    relative_error,
    with_saved_bytes,
)

FRAME, CROP = Extent(256, 192), Bounds(32, 16, 160, 112)


def ours(model, clip, recipe="default", budget=None):
    with torch.inference_mode():
        network = SubjectLoss(model, clip, family_of(model, "test"), "dog", RECIPES[recipe])
    if budget is not None:
        assert recompute_to_fit(network.denoiser.unet_segments(12 * 16), budget)
    network.prepare(torch.device("cpu"), seed=0)
    generator = torch.Generator().manual_seed(2)
    for weight in (
        *network.lora.values(),
        *network.tokens.values(),
    ):  # a zero `up` would hide every error in `down`
        weight.data += 0.05 * torch.randn(weight.shape, generator=generator)
    latent, noise = torch.randn(2, 1, 4, 12, 16, generator=generator)
    weight = torch.rand(1, 12, 16, generator=generator)
    return network, Example(latent, weight, size_conditioning(model, FRAME, CROP)), noise


def reference_loss(model, clip, network, example, noise, index, prediction):
    """Returns the loss, and the trainable weights under our names."""
    unet, names, trained = reference_unet(model), host_names(model), {}
    lora = by_name(network.lora)
    unet.add_adapter(LoraConfig(r=8, lora_alpha=8, target_modules=["to_q", "to_k", "to_v", "to_out.0"]))
    for name, weight in unet.named_parameters():
        if weight.requires_grad:
            layer, _, half = name.partition(".lora_")
            stem = names[f"{layer}.weight"].removesuffix(".weight").replace(".", "_")
            key = f"lora_unet_{stem}.lora_{'down' if half[0] == 'A' else 'up'}.weight"
            weight.data.copy_(lora[key])
            trained[key] = weight

    outputs, sdxl = [], len(network.tokens) == 2
    for key, tokens in network.tokens.items():
        encoder = reference_text_encoder(clip, key)
        table = trained[key] = encoder.get_input_embeddings().weight.requires_grad_()
        table.data[1000:1002] = tokens
        ids = [49406, 320, 1000, 1001, 49407] + [49407 if key == "l" else 0] * 72  # "a", then two spare rows
        outputs.append(encoder(torch.tensor([ids]), output_hidden_states=True))
    context = (
        torch.cat([out.hidden_states[-2] for out in outputs], -1) if sdxl else outputs[0].last_hidden_state
    )
    sizes = torch.tensor([[FRAME.height, FRAME.width, CROP.top, CROP.left, CROP.height, CROP.width]])
    added = {"text_embeds": outputs[-1].text_embeds, "time_ids": sizes} if sdxl else None

    scheduler = DDPMScheduler(beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear")
    timestep = torch.tensor([index])
    output = unet(
        scheduler.add_noise(example.latent, noise, timestep), timestep, context, added_cond_kwargs=added
    ).sample
    target = noise if prediction == "epsilon" else scheduler.get_velocity(example.latent, noise, timestep)
    return ((output - target).square() * example.weight).mean(), trained


@pytest.mark.parametrize(
    ("family", "prediction", "index"),
    [("sdxl", "epsilon", 637), ("sdxl", "v", 40), ("sd15", "epsilon", 12), ("sd15", "v", 999)],
)
def test_loss_and_gradients_match_the_reference(family, prediction, index):
    with torch.inference_mode():
        model, clip = build_model(family, v_prediction=prediction == "v"), build_clip(family)
    network, example, noise = ours(model, clip)
    loss = network(example, index, noise)
    expected, trained = reference_loss(model, clip, network, example, noise, index, prediction)
    loss.backward()
    expected.backward()

    assert relative_error(loss, expected) < 1e-4
    grads = gradients_of(network.lora)
    assert trained.keys() == grads.keys() | network.tokens.keys()
    found, wanted = (
        torch.cat([grad.flatten() for grad in side])
        for side in (grads.values(), [trained[name].grad for name in grads])
    )
    assert relative_error(found, wanted) < 1e-4
    for key, tokens in network.tokens.items():
        for row in (0, 1):
            assert relative_error(tokens.grad[row], trained[key].grad[1000 + row]) < 1e-4


def gradients(network, example, noise):
    network(example, 500, noise).backward()
    return torch.cat([weight.grad.flatten() for weight in (*network.lora.values(), *network.tokens.values())])


def test_recomputing_changes_no_gradient():
    model, clip = build_model(), build_clip()
    assert relative_error(gradients(*ours(model, clip, budget=0)), gradients(*ours(model, clip))) < 1e-6


def test_fp8_weights_give_the_gradients_of_their_values(monkeypatch):
    monkeypatch.setattr("magic_insert.models.host.twin.free_memory", lambda _: 0)
    small, plain, clip = (
        build_model(dtype=torch.float8_e4m3fn, compute=torch.float32),
        build_model(),
        build_clip(),
    )
    plain.model.diffusion_model.load_state_dict(small.model.diffusion_model.state_dict())
    network, example, noise = ours(small, clip)
    assert network.denoiser.unet.out[2].weight.dtype == torch.float8_e4m3fn
    assert relative_error(gradients(network, example, noise), gradients(*ours(plain, clip))) < 1e-4


def test_tokens_start_from_the_noun():
    clip = build_clip()
    network = SubjectLoss(model := build_model(), clip, family_of(model, "test"), "dog", RECIPES["default"])
    for key, encoder in network.encoders.items():
        table = getattr(clip.cond_stage_model, f"clip_{key}").transformer.get_input_embeddings().weight
        assert torch.equal(encoder.start, table[[1929, 1929]])


@pytest.mark.parametrize("share", [1.0, 0.7, 0.0])
def test_the_memory_plan_is_what_autograd_keeps(share):
    model = build_model(depths=(0, 2, 10))
    network, _, _ = ours(model, build_clip())
    segments = list(network.denoiser.unet_segments(32 * 32))
    whole = sum(segment.kept + segment.recomputable for segment in segments)
    planned = whole - sum(segment.recomputable for segment in recompute_to_fit(segments, share * whole))
    width = network.denoiser.unet.middle_block[1].keys_values.in_features
    inputs = (torch.zeros(1, 4, 32, 32), torch.ones(1), torch.zeros(1, 77, width))
    vector = torch.zeros(1, 2816, requires_grad=True)
    output, kept = with_saved_bytes(network, lambda: network.denoiser(*inputs, y=vector))
    assert output.requires_grad
    assert kept == pytest.approx(planned, rel=0.15)
