"""Adapt Insert Model, against the host's own sampling code and stock nodes."""

from contextlib import closing
from itertools import islice

import comfy.model_management
import nodes
import pytest
import torch
from comfy_extras.nodes_edit_model import ReferenceLatent
from diffusers import FlowMatchEulerDiscreteScheduler

from magic_insert.models import tensor_files
from magic_insert.models.bootstrap import adaptation
from magic_insert.models.host.conditioning import network_conditions
from magic_insert.models.host.denoiser import BLOCK_MARGIN
from magic_insert.models.host.twin import differentiable
from magic_insert.models.host.weights import fingerprint, with_lora
from magic_insert.models.insertion.editor import Editor
from magic_insert.models.training import run
from magic_insert.models.training.denoising import DenoisingLoss, Hyperparameters
from magic_insert.models.training.fine_tune import FineTune
from magic_insert.models.training.loop import ParameterGroup, Trainer, by_name
from magic_insert.models.training.recompute import recompute_to_fit
from magic_insert.nodes.adapt import AdaptInsertModel
from magic_insert.nodes.insert import BootstrappedInsert
from magic_insert.tools.comfyui import PACK
from networks import (
    build_edit_model,
    denoise,
    edit_text,
    family_inputs,
    gradients_of,
    relative_error,
    with_saved_bytes,
)
from pictures import batch, paste
from training import files, make_pairs, shadowed

FAMILIES = ["flux2", "kontext", "qwen", "inpainting"]


def adapt(inputs, pairs, **changes):
    given = {
        "model": inputs["model"],
        "vae": inputs["vae"],
        "insert": inputs["positive"],
        "remove": edit_text(1),
    }
    with torch.inference_mode():
        return AdaptInsertModel.execute(**given | {"pairs": pairs, "steps": 4, "rank": 2} | changes).args


@pytest.mark.parametrize("recompute", [False, True])
@pytest.mark.parametrize("kind", FAMILIES)
def test_loss_and_gradient_match_the_hosts_sampler(kind, recompute):
    with torch.inference_mode():
        model, vae, text = family_inputs(kind).values()
    editor, generator = Editor("test", model, vae), torch.Generator().manual_seed(0)
    shape = (1, vae.latent_channels, *[1] * (kind == "qwen"), 8, 6)
    latent, source, noise = torch.randn(3, *shape, generator=generator)
    mask = (torch.rand(1, 8, 6, generator=generator) > 0.5).float()
    network = DenoisingLoss(model, Hyperparameters(1, 0, 2, adaptation.TARGETS[editor.role], 0))
    index = len(network.schedule.sigmas) // 3
    sigma = network.schedule.sigmas[index]
    with differentiable():
        if recompute:
            denoiser = network.denoiser
            assert recompute_to_fit(
                denoiser.unet_segments(48) if kind == "inpainting" else denoiser.transformer_segments(9), 0
            )
        network.prepare(torch.device("cpu"), 0)
        for weight in network.trained.values():
            weight.data += 0.05 * torch.randn(weight.shape, generator=generator)
        loss = network(
            latent,
            network_conditions(model, editor.conditioning_for(text, source, mask), latent),
            index,
            noise,
        )
        loss.backward()

    if kind == "inpainting":
        stock = [[text[0][0], {"concat_latent_image": source, "concat_mask": mask[None]}]]
        noisy, target = latent + sigma * noise, noise
    else:
        stock, scheduler = (
            ReferenceLatent.execute(text, {"samples": source}).args[0],
            FlowMatchEulerDiscreteScheduler(),
        )
        scheduler.set_timesteps(sigmas=[float(sigma)])
        noisy, target = scheduler.scale_noise(latent, scheduler.timesteps, noise), noise - latent
    grads = gradients_of(network.trained)
    length = torch.cat([grad.flatten() for grad in grads.values()]).norm()

    def stock_loss(step):
        lora = {
            name: weight + step * grads[name] / length for name, weight in by_name(network.trained).items()
        }
        clean = denoise(with_lora(model, lora, 1.0, "test"), stock, noisy, sigma)
        return ((noisy - clean) / sigma - target).square().mean()

    assert relative_error(loss, stock_loss(0)) < 1e-4
    assert relative_error(length, (stock_loss(0.02) - stock_loss(-0.02)) / 0.04) < 0.01
    assert not comfy.model_management.in_training


@pytest.mark.parametrize("kind", FAMILIES)
def test_the_lora_is_stock_and_makes_the_next_rounds_pairs(kind, tmp_path, steps_run):
    with torch.inference_mode():
        inputs = family_inputs(kind)
    before, pairs = fingerprint(inputs["model"]), make_pairs(inputs, [shadowed()])
    adapted, lora, losses = adapt(inputs, pairs, name="a/b")
    (name,) = files(tmp_path / "loras")
    assert name.startswith("insertion/a_b-")
    assert len(losses["loss"]) == 4
    assert len(adapted.patches) == len(lora) / 3 > 5
    assert fingerprint(inputs["model"]) == before
    loaded = nodes.LoraLoaderModelOnly().load_lora_model_only(inputs["model"], name, 1.0)[0]
    assert fingerprint(loaded) == fingerprint(adapted) != before
    resolution = round(pairs[0].picture("mask").numel() ** 0.5 / 32) * 32
    other = with_lora(inputs["model"], {key: 2 * weight for key, weight in lora.items()}, 1.0, "test")
    stacked = with_lora(loaded, {key: 2 * weight for key, weight in lora.items()}, 0.5, "test")
    found = [
        adaptation.trained_resolution(each) for each in (adapted, loaded, stacked, other, inputs["model"])
    ]
    assert found == [resolution] * 3 + [None] * 2
    with torch.inference_mode():
        note = BootstrappedInsert.execute(composite=paste()[2], **inputs | {"model": loaded}, steps=1).args[2]
    assert f" {resolution} px" in note
    assert make_pairs(inputs | {"model": adapted}, [shadowed()])[0].number == 2

    steps_run.clear()
    assert adapt(inputs, pairs)[2] == losses
    assert not steps_run


@torch.inference_mode()
def test_a_pair_teaches_inserting_and_removing(examples_seen):
    inputs = family_inputs("flux2")
    (pair,) = make_pairs(inputs, [shadowed()])
    adapt(inputs, (pair,), steps=2)
    latents = {
        part: inputs["vae"].encode(batch(pair.picture(part))) for part in ("input", "target", "removed")
    }
    texts = {"insert": inputs["positive"][0][0], "remove": edit_text(1)[0][0]}

    def which(known, found):
        return next(name for name, each in known.items() if torch.allclose(each, found, atol=1e-3))

    lessons = {
        (
            which(texts, given["c_crossattn"][:, -5:]),
            which(latents, given["ref_latents"][0]),
            which(latents, latent),
        )
        for latent, given in examples_seen
    }
    assert lessons == {("insert", "input", "target"), ("remove", "target", "removed")}


def test_a_cancelled_run_resumes_to_the_same_weights(tmp_path, steps_run):
    inputs = family_inputs("flux2")
    pairs = make_pairs(inputs, [shadowed(), shadowed(120, 200)])
    whole = adapt(inputs, pairs, steps=6)[1]
    (tmp_path / "loras" / files(tmp_path / "loras")[0]).unlink()
    steps_run.cancel_at = 3
    with pytest.raises(comfy.model_management.InterruptProcessingException):
        adapt(inputs, pairs, steps=6)
    steps_run.cancel_at = None
    adapt(inputs, pairs, steps=1)  # a short trial leaves the longer run's checkpoint alone
    resumed = adapt(inputs, pairs, steps=6)[1]
    assert steps_run[-5:] == [0, 1, 4, 5, 6]  # two pairs encoded, then the steps that were left
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)
    adapt(inputs, pairs, steps=6, name="other")
    assert [name.split("-")[::2] for name in files(tmp_path / "loras")] == [
        ["insertion/other", "6.safetensors"],
        ["insertion/style", "1.safetensors"],
        ["insertion/style", "6.safetensors"],
    ]


def test_a_run_resumes_in_another_precision(tmp_path):
    def steps(dtype, count):
        weight = torch.nn.Parameter(torch.ones(2))
        run = Trainer([ParameterGroup({"w": weight}, 0.1, 0)], dtype, tmp_path / "a.resume").run(
            lambda *_: weight.sum(), 9, 0
        )
        with closing(run):
            return list(islice(run, count))

    assert [steps(dtype, 2) for dtype in (torch.float32, torch.float16, torch.bfloat16)] == [
        [1, 2],
        [3, 4],
        [5, 6],
    ]


def test_a_retouched_pair_trains_again(tmp_path):
    inputs = family_inputs("flux2")
    (pair,) = pairs = make_pairs(inputs, [shadowed()])
    adapt(inputs, pairs, steps=1)
    pair.file("input").write_bytes(pair.file("removed").read_bytes())
    adapt(inputs, pairs, steps=1)
    assert len(files(tmp_path / "loras")) == 2


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("kind", ["flux2", "kontext", "qwen"])
def test_the_memory_plan_is_what_autograd_keeps_and_a_margin(kind, dtype, monkeypatch):
    model = build_edit_model(kind, dtype, depth=3, depth_single_blocks=12)
    inputs, planned, kept = family_inputs(kind) | {"model": model}, [], []
    pairs, forward = make_pairs(inputs, [shadowed()], resolution=96), DenoisingLoss.forward

    def measured(network, *arguments):
        loss, size = with_saved_bytes(network, lambda: forward(network, *arguments))
        kept.append(size)
        return loss

    monkeypatch.setattr(run, "recompute_to_fit", lambda segments, _: planned.extend(segments))
    monkeypatch.setattr(DenoisingLoss, "forward", measured)
    adapt(inputs, pairs, steps=1)
    total = sum(segment.kept + segment.recomputable for segment in planned)
    assert 0.97 < total / BLOCK_MARGIN / kept[0] < 1.1  # the first and last blocks keep less than the rest


def test_a_version_1_file_opens():
    fine_tune = FineTune.load(path := PACK / "tests/data/tuning-v1.safetensors")
    assert (fine_tune.settings["rank"], len(fine_tune.losses)) == (1, 2)
    assert fine_tune.weights.keys() == tensor_files.read(path)[0].keys()
    assert with_lora(family_inputs("flux2")["model"], fine_tune.weights, 1.0, "test").patches
