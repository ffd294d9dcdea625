"""Our blocks and LoRA layers against autograd through the host's own, with the LoRA merged in."""

import pytest
import torch
from torch.func import functional_call

from magic_insert.models.bootstrap.adaptation import TARGETS
from magic_insert.models.host.attention import PYTORCH_ATTENTION
from magic_insert.models.host.denoiser import Denoiser
from magic_insert.models.host.family import role_of
from magic_insert.models.host.twin import differentiable
from magic_insert.models.training.lora import add_lora
from networks import build_edit_model, build_model, relative_error


def build(kind):
    if kind == "inpainting":
        return build_model("sd15", depths=(2, 1), in_channels=9)
    return build_edit_model(kind, depth=2, depth_single_blocks=2)


def merged(network, lora):
    ups_and_downs = {
        name: row for names, stack in lora.items() for name, row in zip(names, stack, strict=True)
    }
    for name, weight in network.named_parameters():
        key = f"lora_unet_{name.removesuffix('.weight').replace('.', '_')}.lora_%s.weight"
        if key % "up" in ups_and_downs:
            up, down = (ups_and_downs[key % half].flatten(1) for half in ("up", "down"))
            yield name, weight + (up @ down).view_as(weight)


@pytest.mark.parametrize("kind", ["inpainting", "flux2", "flux2 with clean references", "kontext", "qwen"])
@differentiable()
def test_output_and_gradients_match_the_hosts(kind):
    model, generator = build(kind.split()[0]), torch.Generator().manual_seed(0)
    host, denoiser = model.model.diffusion_model, Denoiser(model)
    lora = add_lora(denoiser, TARGETS[role_of(model, "test")], 2, 0, torch.device("cpu"))
    for stack in lora.values():
        stack.data += 0.05 * torch.randn(stack.shape, generator=generator)
    channels = 9 if kind == "inpainting" else model.model.latent_format.latent_channels
    x, reference = torch.randn(2, 1, channels, *[1] * (kind == "qwen"), 7, 6, generator=generator)
    inputs = x, torch.tensor([0.4]), torch.randn(1, 5, 48, generator=generator)
    extra = {} if kind == "inpainting" else {"ref_latents": [reference]}
    if "clean" in kind:
        extra["ref_latents_method"] = "index_timestep_zero"
    if kind == "kontext":  # 5 tokens of text, and 12 of each picture
        extra["attention_mask"] = torch.randn(1, 29, 29, generator=generator)

    found = denoiser(*inputs, **extra)
    extra["transformer_options"] = dict(PYTORCH_ATTENTION)
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda kept: kept):  # the host adds in place
        expected = functional_call(host, dict(merged(host, lora)), inputs, extra)
    assert relative_error(found, expected) < 1e-4
    ours, theirs = (
        torch.autograd.grad(each.square().mean(), list(lora.values())) for each in (found, expected)
    )
    assert max(map(relative_error, ours, theirs)) < 1e-4


def test_half_precision_has_another_layout_and_the_same_output():
    x, text = (
        torch.randn(*shape, generator=torch.Generator().manual_seed(0))
        for shape in ((1, 4, 9, 6), (1, 5, 48))
    )
    half, full = (
        Denoiser(build_model("sd15", dtype=dtype))(x, torch.ones(1), text.to(dtype))
        for dtype in (torch.float16, torch.float32)
    )
    assert half.is_contiguous(memory_format=torch.channels_last)
    assert relative_error(half, full) < 0.005
