"""What training learns."""

import comfy.model_management
import comfy.sd
import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from magic_insert.common.errors import (
    LimitError,
    MagicInsertError,
    ModelFileError,
    NoSubjectError,
    UnsupportedModelError,
)
from magic_insert.models.host import progress
from magic_insert.models.subject import personalize
from magic_insert.models.subject.loss import SubjectLoss, make_example
from magic_insert.models.subject.photos import Photo
from magic_insert.models.subject.recipes import RECIPES, SubjectRecipe
from magic_insert.models.subject.trained import SUBJECTS
from magic_insert.models.training import loop
from magic_insert.nodes.subject import LoadSubject
from networks import (
    build_clip,
    build_model,
    denoise,
    encode,
    probe,
    relative_error,
)
from pictures import batch, figure, flattened, noise_scene
from training import saved, some_lora, train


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
    recipe = SubjectRecipe(steps=40, learning_rate=2e-3, weight_decay=0.01)
    monkeypatch.setitem(RECIPES, "default", recipe)
    with torch.inference_mode():
        example = make_example(Photo.of(flattened(figure()), None, "auto"), model, base["vae"], 128, recipe)
    noise, index, seen = (
        torch.randn(example.latent.shape, generator=torch.Generator().manual_seed(0)),
        400,
        [],
    )
    run, networks = loop.Trainer.run, []

    def remembered(*arguments):
        networks.append(SubjectLoss(*arguments))
        return networks[-1]

    def measured(self, loss, steps, seed):
        (network,) = networks
        seen.append(network(example, index, noise).item())
        yield from run(self, loss, steps, seed)
        seen.append(network(example, index, noise).item())

    monkeypatch.setattr(personalize, "SubjectLoss", remembered)
    monkeypatch.setattr(loop.Trainer, "run", measured)
    trained_model, trained_clip, *_ = train(base, model=model, clip=clip, steps=0, resolution=128)
    assert seen[1] < 0.9 * seen[0]

    frame, box = Photo.of(flattened(figure()), None, "auto").framing(128, subject_only=True)
    sizes = {
        "width": frame.width,
        "height": frame.height,
        "crop_w": box.left,
        "crop_h": box.top,
    }
    sizes |= {"target_width": box.width, "target_height": box.height}
    ((context, extras),) = encode(trained_clip, "a <subject>")
    sigma = model.model.model_sampling.sigmas[index]
    clean = denoise(trained_model, [[context, extras | sizes]], example.latent + sigma * noise, sigma)
    error = (clean - example.latent) / sigma * ((sigma**2 + 1) ** 0.5 if case == "v-prediction" else 1)
    assert float((error.square() * example.weight).mean()) == pytest.approx(
        seen[1], rel=2e-3
    )  # the file is fp16
    assert torch.equal(probe(model, clip), before)


def test_the_paper_recipe_trains_as_published(base, monkeypatch):
    """Section 4.1, against what reaches the optimiser and the loss."""
    groups, examples, forward = [], [], SubjectLoss.forward

    def seen(self, example, *rest):
        examples.append(example)
        return forward(self, example, *rest)

    def cancel(done, steps, *_):
        raise InterruptedError(f"of {steps} steps")

    monkeypatch.setattr(SubjectLoss, "forward", seen)
    monkeypatch.setattr(progress, "show", cancel)
    hook = register_optimizer_step_post_hook(lambda optimizer, *_: groups.extend(optimizer.param_groups))
    with hook, pytest.raises(InterruptedError, match="of 600 steps"):
        train(base, recipe="paper", steps=0, resolution=128)
    lora, tokens = groups
    assert (lora["lr"], lora["weight_decay"]) == (1e-5, 0.3)
    assert (tokens["lr"], tokens["weight_decay"]) == (1e-3, 0.1)
    assert [tuple(each.shape) for each in tokens["params"]] == [(2, 48), (2, 1280)]
    assert torch.equal(examples[0].weight, torch.ones(1, 16, 16))  # the whole picture, with no mask


def test_the_default_recipe_learns_the_subject_and_not_its_backdrop(base):
    photo = Photo.of(figure(), None, "auto")
    with torch.inference_mode():
        weight = make_example(photo, base["model"], base["vae"], 256, RECIPES["default"]).weight[0]
    assert weight.shape == (28, 16)  # of the frame's 32 by 32
    assert (weight[-4, -1], weight[0, -1]) == (0, 0)
    assert weight[12, 5] == weight.max() > 1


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
    ("dtype", "compute", "likeness"),
    [(torch.bfloat16, None, 0.97), (torch.float16, None, 0.995), (torch.float8_e4m3fn, torch.bfloat16, 0.75)],
)
def test_low_precision_models_learn_the_same_thing(dtype, compute, likeness, base):
    def lesson(model):
        train(base, model=model, name=str(model.model.get_dtype()), steps=3)
        subject = saved(
            next(name for name in SUBJECTS.names() if str(model.model.get_dtype())[6:] + "-" in name)
        )
        return torch.cat(
            [weight.flatten() for key, weight in sorted(subject.lora.items()) if "lora_up" in key]
        ).float()

    found = torch.cosine_similarity(
        lesson(build_model(dtype=dtype, compute=compute)), lesson(base["model"]), 0
    )
    assert found > likeness


@pytest.mark.host_packages
def test_several_pictures_are_learned_in_turn(base):
    first, second = figure(), figure().flip(-1)
    alone, both = (
        train(base, image=each, steps=2)[4]["loss"] for each in (batch(first), batch(first, second))
    )
    assert alone[0] == both[0]
    assert alone[1] != both[1]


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
    tom, rex = (saved(name).tokens["g"] for name in SUBJECTS.names())
    tokens = both.tokenize("word " * 72 + "(<rex (old)>:1.2) and <SUBJECT>,<tom> <nobody>")["g"]
    learned = [(token, weight) for chunk in tokens for token, weight in chunk if torch.is_tensor(token)]
    assert torch.equal(torch.stack([token for token, _ in learned]), torch.cat([rex, tom, tom]))
    assert [weight for _, weight in learned] == [1.2, 1.2, 1, 1, 1, 1]
    assert both.tokenize("a <nobody> here") == base["clip"].tokenize("a <nobody> here")


def test_a_subject_answers_to_the_name_that_is_listed(base, tmp_path):
    def learned(clip, name):
        return sum(torch.is_tensor(token) for token, _ in clip.tokenize(f"a <{name}>")["l"][0])

    train(base, noun="My Dog")
    (listed,) = SUBJECTS.names()
    assert listed.startswith("My_Dog-")
    clip = LoadSubject.execute(**base, subject=listed).args[1]
    for name in (
        "My_Dog",
        "my dog",
        " My Dog ",
        listed,
        listed.removesuffix(".safetensors"),
        f"snapshots/{listed}",
    ):
        assert learned(clip, name) == 2, name
    with pytest.raises(MagicInsertError, match="<My_Dgo>, but the subject is called <my_dog>"):
        learned(clip, "My_Dgo")
    SUBJECTS.locate(listed).rename(tmp_path / "loras/subjects/Rex.safetensors")
    assert learned(LoadSubject.execute(**base, subject="Rex.safetensors").args[1], "Rex") == 2


def test_little_memory_trains_the_same_subject(base, monkeypatch):
    expected = probe(*train(base)[:2])
    SUBJECTS.locate(SUBJECTS.names()[0]).unlink()
    load, partial = comfy.model_management.LoadedModel.model_load, []

    def starved(entry, *_, **__):  # as on a small card; the manager never limits a CPU
        load(entry, 1e5)
        partial.append(entry.model.model.model_lowvram)

    with monkeypatch.context() as patch:
        patch.setattr(comfy.model_management.LoadedModel, "model_load", starved)
        patch.setattr("magic_insert.models.training.run.free_memory", lambda _: 0)
        model, clip, *_ = train(base)
    assert partial[-1]
    assert relative_error(probe(model, clip), expected) < 1e-4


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

    (name,) = SUBJECTS.names()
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
    assert len(SUBJECTS.names()) == 1


def test_a_busy_backdrop_is_never_learned_as_the_subject(base):
    with pytest.raises(MagicInsertError, match=r"not plain.*Select Subject"):
        train(base, image=noise_scene(128, 128))
