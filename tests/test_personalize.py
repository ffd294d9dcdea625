import gc
import weakref

import comfy.model_management
import comfy.sd
import pytest
import torch

from magic_insert.compositing.errors import LimitError, MagicInsertError, NoSubjectError
from magic_insert.compositing.photos import Photo
from magic_insert.models import library, personalize, trainer
from magic_insert.models.errors import ModelFileError, TrainingError, UnsupportedModelError
from magic_insert.models.host import progress
from magic_insert.models.host.family import family_of
from magic_insert.models.lora import stored_lora
from magic_insert.models.recipes import RECIPES, Recipe
from magic_insert.models.subject import Subject
from magic_insert.models.subject_loss import SubjectLoss, make_example
from magic_insert.nodes.subject import LoadSubject, PersonalizeSubject
from magic_insert.tools.comfyui import PACK
from networks import (
    build_clip,
    build_model,
    build_vae,
    denoise,
    encode,
    probe,
    reference_unet,
    relative_error,
)
from pictures import batch, figure, flattened, noise_scene

Cancelled = comfy.model_management.InterruptProcessingException


@pytest.fixture(scope="module")
def base():
    with torch.inference_mode():  # as a graph makes them
        return {"model": build_model(), "clip": build_clip(), "vae": build_vae()}


def train(base, **inputs):
    with torch.inference_mode():
        defaults = {"image": batch(flattened(figure())), "steps": 3, "resolution": 64}
        return PersonalizeSubject.execute(**base | defaults | inputs).args


def saved(name=None):
    return Subject.load(library.locate(name or library.names()[0]))


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


@pytest.fixture
def steps_run(monkeypatch):
    """The steps that were really trained. Set `cancel_at` on it to press Cancel there."""

    class Steps(list):
        cancel_at = None

    seen, show = Steps(), progress.show

    def watch(done, *rest):
        seen.append(done)
        if done == seen.cancel_at:
            comfy.model_management.interrupt_current_processing()
        show(done, *rest)

    monkeypatch.setattr(progress, "show", watch)
    return seen


def some_lora(model):
    network = SubjectLoss(model, build_clip(), family_of(model, "test"), "dog", RECIPES["default"])
    network.prepare(torch.device("cpu"), seed=1)
    return {name: weight + 0.03 * (weight.ndim > 0) for name, weight in stored_lora(network.lora).items()}


@pytest.mark.parametrize("case", ["sdxl", "sd15", "v-prediction", "with a LoRA and clip skip"])
def test_the_loss_falls_and_stock_sampling_reproduces_it(case, base, monkeypatch):
    family = "sd15" if case == "sd15" else "sdxl"
    with torch.inference_mode():
        model, clip = (
            build_model(family, depths=(1, 1, 1), v_prediction=case == "v-prediction"),
            build_clip(family),
        )
    if "LoRA" in case:
        text = "lora_te2_text_model_encoder_layers_0_mlp_fc1.lora_"
        lora = some_lora(model) | {
            f"{text}down.weight": torch.rand(2, 1280) / 9,
            f"{text}up.weight": torch.rand(64, 2),
        }
        model, clip = comfy.sd.load_lora_for_models(model, clip, lora, 0.8, 0.8)
        clip.clip_layer(-3)
    before = probe(model, clip)
    recipe = Recipe(steps=40, learning_rate=2e-3, weight_decay=0.01)
    monkeypatch.setitem(RECIPES, "default", recipe)
    with torch.inference_mode():
        example = make_example(Photo.of(flattened(figure()), None, "auto"), model, base["vae"], 128, recipe)
    noise, index, seen = (
        torch.randn(example.latent.shape, generator=torch.Generator().manual_seed(0)),
        400,
        [],
    )
    run, networks = trainer.Trainer.run, []

    def remembered(*arguments):
        networks.append(SubjectLoss(*arguments))
        return networks[-1]

    def measured(self, loss, steps, seed):
        (network,) = networks
        seen.append(network(example, index, noise).item())
        yield from run(self, loss, steps, seed)
        seen.append(network(example, index, noise).item())

    monkeypatch.setattr(personalize, "SubjectLoss", remembered)
    monkeypatch.setattr(trainer.Trainer, "run", measured)
    trained_model, trained_clip, *_ = train(base, model=model, clip=clip, steps=0, resolution=128)
    assert seen[1] < 0.9 * seen[0]

    crop = Photo.of(flattened(figure()), None, "auto").crop(128, subject_only=True)
    sizes = {
        "width": crop.frame.width,
        "height": crop.frame.height,
        "crop_w": crop.bounds.left,
        "crop_h": crop.bounds.top,
    }
    sizes |= {"target_width": crop.bounds.width, "target_height": crop.bounds.height}
    ((context, extras),) = encode(trained_clip, "a <subject>")
    sigma = model.model.model_sampling.sigmas[index]
    clean = denoise(trained_model, [[context, extras | sizes]], example.latent + sigma * noise, sigma)
    error = (clean - example.latent) / sigma * ((sigma**2 + 1) ** 0.5 if case == "v-prediction" else 1)
    assert float((error.square() * example.weight).mean()) == pytest.approx(
        seen[1], rel=2e-3
    )  # the file is fp16
    assert torch.equal(probe(model, clip), before)


def test_the_paper_recipe_is_as_published():
    assert RECIPES["paper"] == Recipe(
        600, 1e-5, 0.3, token_learning_rate=1e-3, token_weight_decay=0.1, subject_only=False
    )


@pytest.mark.parametrize("recipe", list(RECIPES))
def test_train_sample_and_train_again(recipe, base):
    images = batch(flattened(figure()), flattened(figure().flip(-1)))
    plain = probe(base["model"], base["clip"], "a dog")
    model, clip, *_ = train(base, recipe=recipe, image=images, resolution=128)
    first = probe(model, clip)
    again = train(base, recipe=recipe, model=model, clip=clip, name="other")
    assert not torch.equal(probe(*again[:2]), first)
    assert torch.equal(probe(model, clip), first)
    assert torch.equal(probe(base["model"], base["clip"], "a dog"), plain)
    assert any("input_blocks" in key for key in saved().lora) == (recipe != "fast")


@pytest.mark.parametrize(
    ("dtype", "compute"),
    [(torch.bfloat16, None), (torch.float16, None), (torch.float8_e4m3fn, torch.bfloat16)],
)
def test_low_precision_models_learn_the_same_thing(dtype, compute, base):
    def lesson(model):
        train(base, model=model, name=str(model.model.get_dtype()), steps=3)
        subject = saved(
            next(name for name in library.names() if str(model.model.get_dtype())[6:] + "-" in name)
        )
        return torch.cat(
            [weight.flatten() for key, weight in sorted(subject.lora.items()) if "lora_up" in key]
        ).float()

    assert (
        torch.cosine_similarity(lesson(build_model(dtype=dtype, compute=compute)), lesson(base["model"]), 0)
        > 0.7
    )


def test_training_avoids_the_hosts_global_attention(base, monkeypatch):
    from comfy.ldm.modules import attention

    @attention.wrap_attn
    def no_backward(*_, **__):
        raise AssertionError("stands for Sage")

    monkeypatch.setattr(attention, "optimized_attention", no_backward)
    assert len(train(base)[4]["loss"]) == 3


def test_prompts_read_subjects_by_name(base):
    model, clip, *_ = train(base, name="Rex (old)")
    _, both, *_ = train(base, model=model, clip=clip, name="Tom", noun="fire truck")
    rex, tom = (saved(name).tokens["g"] for name in library.names())
    tokens = both.tokenize("word " * 72 + "(<rex (old)>:1.2) and <SUBJECT>,<tom> <nobody>")["g"]
    learned = [(token, weight) for chunk in tokens for token, weight in chunk if torch.is_tensor(token)]
    assert torch.equal(torch.stack([token for token, _ in learned]), torch.cat([rex, tom, tom]))
    assert [weight for _, weight in learned] == [1.2, 1.2, 1, 1, 1, 1]
    assert both.tokenize("a <nobody> here") == base["clip"].tokenize("a <nobody> here")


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
    for name in library.names():
        library.locate(name).unlink()
    train(base, steps=5)
    assert [name.split("-")[-1] for name in library.names()] == [
        "5.safetensors",
        "2.safetensors",
        "4.safetensors",
    ]
    assert torch.equal(probe(*LoadSubject.execute(**base, subject=library.names()[1]).args), short)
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
    library.locate(library.names()[0]).unlink()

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
    assert not any(
        type(entry.model.model) is torch.nn.ModuleList
        for entry in comfy.model_management.current_loaded_models
    )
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
    library.locate(library.names()[0]).unlink()
    step = trainer.Trainer._step

    def killed_in_the_third(self, loss):
        step(self, loss)
        if len(self.losses) == 2:
            raise SystemExit  # from inside a step, nothing is saved on the way out

    with monkeypatch.context() as patch:
        patch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
        patch.setattr(trainer.Trainer, "_step", killed_in_the_third)
        with pytest.raises(SystemExit):
            train(base, steps=4)
    steps_run.clear()
    assert torch.equal(probe(*train(base, steps=4)[:2]), expected)
    assert steps_run == [3, 4]


def test_little_memory_trains_the_same_subject(base, monkeypatch):
    expected = probe(*train(base)[:2])
    library.locate(library.names()[0]).unlink()
    load, partial = comfy.model_management.LoadedModel.model_load, []

    def starved(entry, *_, **__):  # as on a small card; the manager never limits a CPU
        load(entry, 1e5)
        partial.append(entry.model.model.model_lowvram)

    with monkeypatch.context() as patch:
        patch.setattr(comfy.model_management.LoadedModel, "model_load", starved)
        patch.setattr(personalize, "free_memory", lambda _: 0)
        model, clip, *_ = train(base)
    assert partial[-1]
    assert relative_error(probe(model, clip), expected) < 1e-4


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
    assert sorted(saved(name).record.name for name in library.names()) == sorted(
        name or "subject" for name in names
    )


@pytest.mark.parametrize("family", ["sdxl", "sd15"])
def test_stock_loaders_and_diffusers_give_the_same_output(family, base, tmp_path, monkeypatch):
    from diffusers import StableDiffusionPipeline, StableDiffusionXLPipeline

    import nodes

    monkeypatch.setitem(RECIPES, "default", Recipe(steps=3, learning_rate=1e-2, weight_decay=0))
    model, clip = build_model(family), build_clip(family)
    reference = reference_unet(model)
    ours = train(base, model=model, clip=clip, name="猫 1")[:2]
    (name,) = library.names()
    expected = probe(*ours)
    assert torch.equal(probe(*LoadSubject.execute(model=model, clip=clip, subject=name).args), expected)

    for key in saved().tokens:
        tokenizer = getattr(clip.tokenizer, f"clip_{key}")
        tokenizer.embedding_directory = [str(tmp_path / "embeddings")]
    stock = nodes.LoraLoader().load_lora(model, clip, f"subjects/{name}", 1, 1)
    assert torch.equal(probe(*stock, f"a embedding:subjects/{name}"), expected)

    pipeline = StableDiffusionXLPipeline if family == "sdxl" else StableDiffusionPipeline
    state, alphas = pipeline.lora_state_dict(library.locate(name), unet_config=reference.config)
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


def test_wrong_inputs_are_refused_by_name(base, steps_run, tmp_path):
    import safetensors.torch

    train(base)
    steps_run.clear()
    for inputs, error, message in (
        ({"model": build_model(in_channels=9)}, UnsupportedModelError, "inpainting.*SDXL"),
        ({"clip": build_clip("sd15")}, UnsupportedModelError, "SDXL.*clip_l"),
        ({"noun": " "}, MagicInsertError, "`noun` is empty"),
        ({"steps": 10**6}, LimitError, "5000"),
        ({"image": torch.ones(65, 32, 32, 3)}, LimitError, "64 pictures"),
        ({"image": torch.ones(1, 64, 64, 3)}, NoSubjectError, "No subject"),
    ):
        with pytest.raises(error, match=message):
            train(base, **inputs)
    assert not steps_run

    (name,) = library.names()
    with pytest.raises(ModelFileError, match=r"trained on SDXL, but this model is SD1\.5"):
        LoadSubject.execute(model=build_model("sd15"), clip=build_clip("sd15"), subject=name)
    with pytest.raises(ModelFileError, match="different network"):
        LoadSubject.execute(model=build_model(depths=(0, 1, 1)), clip=base["clip"], subject=name)
    for metadata, message in (({}, "not a subject"), ({"magic_insert.version": "2"}, "newer Magic Insert")):
        safetensors.torch.save_file(
            {"a": torch.zeros(1)}, tmp_path / "loras/subjects/other.safetensors", metadata
        )
        with pytest.raises(ModelFileError, match=message):
            LoadSubject.execute(**base, subject="other.safetensors")


def test_any_form_of_mask_trains_the_same_subject(base):
    rgba = figure()
    for inputs in (
        {"image": batch(rgba)},
        {"image": batch(rgba[:3]), "mask": rgba[3:]},
        {"image": batch(rgba[:3]), "mask": 1 - rgba[3:]},
    ):
        *_, portrait, mask, _ = train(base, **inputs)
        assert portrait.shape == (1, 64, 64, 3)
        assert (portrait[mask == 0] > 0.99).all()
    assert len(library.names()) == 1


def test_a_photo_with_a_busy_backdrop_is_learned_whole(base):
    assert train(base, image=noise_scene(128, 128))[3].mean() > 0.7
