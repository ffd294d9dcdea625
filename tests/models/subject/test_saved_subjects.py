"""Saving, finding, resuming and exporting subjects."""

import gc
import weakref

import comfy.model_management
import comfy.sd
import pytest
import torch
from comfy.model_patcher import ModelPatcher

from magic_insert.common.errors import TrainingError
from magic_insert.models.host.weights import fingerprint
from magic_insert.models.subject import personalize
from magic_insert.models.subject.loss import SubjectLoss
from magic_insert.models.subject.recipes import RECIPES, SubjectRecipe
from magic_insert.models.subject.trained import SUBJECTS, Subject
from magic_insert.models.training import loop
from magic_insert.nodes.subject import LoadSubject
from magic_insert.tools.comfyui import PACK
from networks import (
    build_clip,
    build_model,
    denoise,
    encode,
    probe,
    reference_unet,
    relative_error,
)
from pictures import batch, figure, flattened
from training import files, saved, some_lora, train, training_networks

Cancelled = comfy.model_management.InterruptProcessingException


def test_fingerprints_are_those_that_saved_subjects_were_named_by():
    layer, cpu = torch.nn.Linear(30, 20), torch.device("cpu")
    layer.weight.data, layer.bias.data = torch.arange(600.0).view(20, 30), torch.arange(20.0)
    patcher = ModelPatcher(torch.nn.Sequential(layer), cpu, cpu)
    assert fingerprint(patcher).startswith("594505df0016")
    patcher.add_patches({"0.bias": ("diff", (torch.ones(20),))}, 0.5)
    assert fingerprint(patcher).startswith("03e9f9ac07bd")


def test_a_subject_is_found_again_until_something_changes(base, steps_run):
    first = train(base)
    probe(*first[:2])  # leaves the LoRA merged into the shared weights
    steps_run.clear()
    with torch.inference_mode():
        restarted = {"model": build_model(), "clip": build_clip(), "vae": base["vae"]}
        restarted[
            "clip"
        ].cond_stage_model.clip_l.transformer.text_projection.weight.normal_()  # in no checkpoint
    for again in (train(base), train(restarted, name="renamed")):
        assert torch.equal(probe(*again[:2]), probe(*first[:2]))
    assert not steps_run

    lora, dotted = some_lora(base["model"]), flattened(figure())
    dotted[:, 100, 128] = 0
    skipping = base["clip"].clone()
    skipping.clip_layer(-1)
    changes = [
        {"seed": 1},
        {"noun": "cat"},
        {"recipe": "paper"},
        {"resolution": 128},
        {"image": batch(dotted)},
        {"clip": skipping},
    ]
    changes += [{"model": build_model(seed=1)}, {"model": build_model(v_prediction=True)}, {"steps": 2}]
    changes += [
        {"model": comfy.sd.load_lora_for_models(base["model"], None, lora, s, 0)[0]} for s in (0.5, 0.6)
    ]
    for change in changes:
        steps_run.clear()
        train(base, **change)
        assert steps_run, change


def test_snapshots_are_shorter_trainings(base, steps_run, monkeypatch, tmp_path):
    monkeypatch.setattr(personalize, "SNAPSHOT_EVERY", 2)
    short = probe(*train(base, steps=2)[:2])
    for name in SUBJECTS.names():
        SUBJECTS.locate(name).unlink()
    train(base, steps=5)
    assert [name.split("-")[-1] for name in SUBJECTS.names()] == [
        "5.safetensors",
        "4.safetensors",
        "2.safetensors",
    ]
    assert torch.equal(probe(*LoadSubject.execute(**base, subject=SUBJECTS.names()[2]).args), short)
    steps_run.clear()
    assert torch.equal(probe(*train(base, steps=2)[:2]), short)
    assert not steps_run


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_cancel_frees_everything_and_resumes_to_the_same_weights(
    dtype, base, steps_run, tmp_path, monkeypatch
):
    base = base | {"model": build_model(dtype=dtype)}
    before = probe(base["model"], base["clip"])
    train(base, steps=5)
    whole = saved()
    SUBJECTS.locate(SUBJECTS.names()[0]).unlink()

    weights, prepare = [], SubjectLoss.prepare

    def watched(self, *arguments):
        groups = prepare(self, *arguments)
        weights.extend(weakref.ref(weight) for weight in self.parameters())
        return groups

    monkeypatch.setattr(SubjectLoss, "prepare", watched)
    steps_run.clear()
    steps_run.cancel_at = 2
    with pytest.raises(Cancelled):
        train(base, steps=5)
    gc.collect()
    assert weights
    assert not any(weight() is not None for weight in weights)
    assert not training_networks()
    assert [name.rpartition(".")[2] for name in files(tmp_path / "loras")] == ["resume"]
    assert torch.equal(probe(base["model"], base["clip"]), before)

    train(base, steps=5)
    assert steps_run == [1, 2, 3, 4, 5]
    assert saved().record == whole.record
    assert all(torch.equal(weight, whole.lora[key]) for key, weight in saved().lora.items())
    assert torch.equal(saved().tokens["g"], whole.tokens["g"])
    assert len(files(tmp_path / "loras")) == 1


def test_a_killed_run_resumes_from_its_last_checkpoint(base, steps_run, monkeypatch):
    expected = probe(*train(base, steps=4)[:2])
    SUBJECTS.locate(SUBJECTS.names()[0]).unlink()
    step = loop.Trainer._step

    def killed_in_the_third(self, loss):
        step(self, loss)
        if len(self.losses) == 2:
            raise SystemExit  # from inside a step, nothing is saved on the way out

    with monkeypatch.context() as patch:
        patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
        patch.setattr(loop.Trainer, "_step", killed_in_the_third)
        with pytest.raises(SystemExit):
            train(base, steps=4)
    steps_run.clear()
    assert torch.equal(probe(*train(base, steps=4)[:2]), expected)
    assert steps_run == [3, 4]


def test_a_nan_loss_fails_and_saves_nothing(base, tmp_path):
    broken = build_model()
    broken.model.diffusion_model.out[2].bias.data[0] = torch.nan
    with pytest.raises(TrainingError, match="NaN"):
        train(base, model=broken)
    assert not files(tmp_path / "loras")


def test_a_failed_write_leaves_no_file(base, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError, match="No space"):
        train(base)
    assert not files(tmp_path / "loras")


def test_names_stay_in_the_folder_and_overwrite_nothing(base, tmp_path):
    names = ["../x", "a/b", "a\\b", "CON", "猫 1", "", "x" * 300, "CON"]
    for seed, name in enumerate(names):
        train(base, name=name, seed=seed, steps=1)
    stored = files(tmp_path / "loras")
    assert len(stored) == len(names)
    assert all(
        path.count("/") == 1 and len(path) < 90 and not set(path) & set('\\<>:"|?* ') for path in stored
    )
    assert sorted(saved(name).record.name for name in SUBJECTS.names()) == sorted(
        name or "character" for name in names
    )


@pytest.mark.parametrize("family", ["sdxl", "sd15"])
def test_stock_loaders_and_diffusers_give_the_same_output(family, base, tmp_path, monkeypatch):
    import nodes
    from diffusers import StableDiffusionPipeline, StableDiffusionXLPipeline

    monkeypatch.setitem(RECIPES, "default", SubjectRecipe(steps=3, learning_rate=1e-2, weight_decay=0))
    model, clip = build_model(family), build_clip(family)
    reference = reference_unet(model)
    ours = train(base, model=model, clip=clip, name="猫 1")[:2]
    (name,) = SUBJECTS.names()
    expected = probe(*ours)
    assert torch.equal(probe(*LoadSubject.execute(model=model, clip=clip, subject=name).args), expected)

    for key in saved().tokens:
        tokenizer = getattr(clip.tokenizer, f"clip_{key}")
        tokenizer.embedding_directory = [str(tmp_path / "embeddings")]
    stock = nodes.LoraLoader().load_lora(model, clip, f"subjects/{name}", 1, 1)
    assert torch.equal(probe(*stock, f"a embedding:subjects/{name}"), expected)

    pipeline = StableDiffusionXLPipeline if family == "sdxl" else StableDiffusionPipeline
    state, alphas = pipeline.lora_state_dict(SUBJECTS.locate(name), unet_config=reference.config)
    pipeline.load_lora_into_unet(state, alphas, reference)
    ((context, extras),) = encode(ours[1], "a <subject>")
    noisy, sigma = torch.randn(1, 4, 8, 8), model.model.model_sampling.sigmas[500]
    added = {"text_embeds": extras["pooled_output"], "time_ids": torch.tensor([[64, 64, 0, 0, 64, 64]])}
    with torch.no_grad():
        theirs = reference(noisy / (sigma**2 + 1) ** 0.5, 500, context, added_cond_kwargs=added).sample
    mine, untrained = (
        (noisy - denoise(each, [[context, extras]], noisy, sigma)) / sigma for each in (ours[0], model)
    )
    assert relative_error(mine, theirs) < 1e-4 < 1e-2 < relative_error(untrained, theirs)


def test_a_version_1_file_opens():
    subject = Subject.load(PACK / "tests" / "data" / "subject-v1.safetensors")
    assert (subject.record.name, subject.record.family, len(subject.record.losses)) == ("猫 1", "SD1.5", 3)
    assert subject.thumbnail.startswith("data:image/jpeg")
    model, clip = build_model("sd15"), build_clip("sd15")
    assert not torch.equal(probe(*subject.apply(model, clip)), probe(*subject.apply(model, clip, strength=0)))
