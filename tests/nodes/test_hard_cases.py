"""Inputs that break similar packs, in the nodes that insert, bootstrap, stitch and score."""

import gc
import json

import comfy.model_management
import comfy.sd
import pytest
import torch

from magic_insert.common.errors import LimitError, MismatchError, NoSubjectError, TrainingError
from magic_insert.compositing.geometry import Bounds
from magic_insert.models.host.weights import fingerprint
from magic_insert.models.insertion.editor import Editor
from magic_insert.models.murestitch.stitch import Patch
from magic_insert.nodes.adapt import AdaptInsertModel
from magic_insert.nodes.insert import BootstrappedInsert
from magic_insert.nodes.murestitch import MureStitchFinetune, MureStitchMultiRef
from magic_insert.nodes.pose import SuggestPose
from magic_insert.nodes.score import Score
from magic_insert.tools import seeded
from networks import build_edit_model, build_objectstitch, family_inputs
from pictures import batch, figure, flattened, noise_scene, paste
from training import as_lists, files, make_pairs, shadowed, training_networks

SUBJECT = batch(flattened(figure(96)))
HUGE = torch.zeros(1, 1, 1, 3).expand(1, 10000, 10000, 3)


@pytest.fixture(autouse=True)
def as_in_a_graph():
    with torch.inference_mode():
        yield


@pytest.fixture(scope="module")
def stitch():
    return build_objectstitch()


def multi_ref(stitch, **inputs):
    defaults = {"references": SUBJECT, "scene": noise_scene(), "steps": 1, "resolution": 64}
    return MureStitchMultiRef.execute(**as_lists(stitch | defaults | inputs)).args


def with_alpha(image):
    return torch.cat([image, torch.ones_like(image[..., :1])], -1)


def test_five_inserts_in_a_row_leave_the_rest_alone(stitch):
    image = scene = noise_scene(400, 200)
    touched, inputs = torch.zeros(1, 200, 400), family_inputs("flux2")
    for index in range(5):
        if index % 2:
            (image,), (mask,), *_ = multi_ref(stitch, scene=image, left=index / 5, right=index / 5 + 0.1)
        else:
            composite = paste(scene=image, x=0.1 + index / 5, size=0.15)[2]
            image, (result,), _ = BootstrappedInsert.execute(
                composite=composite, **inputs, steps=1, resolution=64
            ).args
            mask = result.mask() + result.effect_strength().over(result.extent.bounds)
        touched += mask
    assert (touched == 0).float().mean() > 0.5
    assert torch.equal(image[touched == 0], scene[touched == 0])


def test_a_checkerboard_that_a_model_leaves_alone_keeps_its_size_and_place():
    checks = ((torch.arange(604) // 16 + torch.arange(644)[:, None] // 16) % 2).float().expand(3, -1, -1)
    patch = Patch.around(checks, Bounds(200, 250, 440, 470), 512)
    assert torch.equal(patch.stitched(patch.picture()) > 0.5, checks > 0.5)


@pytest.mark.parametrize(
    "where", [{"x": 0.0, "y": 0.3}, {"x": 1.0, "y": 1.2}, {"size": 0.005}, {"size": 4.0, "y": 2.5}]
)
def test_a_subject_in_a_corner_or_of_an_extreme_size(where, monkeypatch):
    edit = Editor.edit  # its noise would be refused, so it only tints the subject
    monkeypatch.setattr(
        Editor, "edit", lambda *given: given[1] * (1 - given[2] * (0.5 + 0.1 * edit(*given).mean()))
    )
    composite = paste(scene=noise_scene(301, 203), **where)[2]
    inputs = family_inputs("flux2") | {"steps": 1, "resolution": 64, "relight": 0.5}
    image, (result,), _ = BootstrappedInsert.execute(composite=composite, **inputs).args
    assert image.isfinite().all()
    assert torch.equal(result.mask(), composite[0].mask())
    assert not torch.equal(result.whole_subject.pixels, composite[0].whole_subject.pixels)  # it is relit
    views = SuggestPose.execute(scene=noise_scene(301, 203), **where).args[1]
    assert views.shape == (2, 768, 768, 3)
    assert (views == torch.tensor([1, 0, 0])).all(-1).flatten(1).any(1).all()  # each shows the red box


def test_a_mask_either_way_round_or_blank_gives_the_same(stitch):
    alpha, (image, mask), inputs = figure(96)[3:], shadowed(), family_inputs("flux2")
    close = [multi_ref(stitch, reference_masks=each)[0][0] for each in (alpha, 1 - alpha)]
    assert (close[0] - close[1]).abs().max() <= 1.01 / 255
    head = alpha * (torch.arange(96)[:, None] < 40)
    assert (multi_ref(stitch, reference_masks=head)[0][0] - close[0]).abs().max() > 2 / 255
    assert torch.equal(
        multi_ref(stitch, reference_masks=torch.zeros(1, 64, 64))[0][0], multi_ref(stitch)[0][0]
    )
    assert len(make_pairs(inputs, [(image, mask), (image, 1 - mask), (with_alpha(image), mask)])) == 1


def test_four_channels_and_half_precision(stitch):
    scene = (full := (noise_scene() * 255).round() / 255).half()
    wanted = multi_ref(stitch, scene=full, references=batch(figure(96)))[0][0]
    assert torch.equal(multi_ref(stitch, scene=with_alpha(scene), references=batch(figure(96)))[0][0], wanted)
    assert SuggestPose.execute(scene=with_alpha(scene)).args[1].shape[-1] == 3
    report = Score.execute(image=with_alpha(scene), subject=batch(figure()), scene=scene).args[0]
    assert json.loads(report)[0]["Scene untouched"]["value"] == 1


def test_batches_pair_up_or_say_both_counts(stitch):
    scenes = noise_scene().repeat(3, 1, 1, 1)
    assert len(multi_ref(stitch, scene=scenes)[0]) == 3
    assert len(json.loads(Score.execute(image=scenes, subject=SUBJECT, scene=scenes[:1]).args[0])) == 3
    with pytest.raises(MismatchError, match="has 3 and `subject` has 2"):
        Score.execute(image=scenes, subject=SUBJECT.repeat(2, 1, 1, 1), scene=scenes)
    with pytest.raises(MismatchError, match="`references` has 3 and `reference_masks` has 2"):
        multi_ref(stitch, references=SUBJECT.repeat(3, 1, 1, 1), reference_masks=torch.ones(2, 96, 96))
    with pytest.raises(NoSubjectError, match="`reference_masks`"):
        multi_ref(stitch, references=torch.ones(1, 96, 96, 3))


def test_limits_are_refused_before_any_work(stitch, tmp_path):
    inputs, (image, mask) = family_inputs("flux2"), shadowed()
    for call, message in (
        (lambda: multi_ref(stitch, scene=HUGE), "100 megapixels"),
        (lambda: multi_ref(stitch, references=HUGE), "100 megapixels"),
        (lambda: multi_ref(stitch, scene=HUGE[:, :4320, :7680], count=9), "270 megapixels"),
        (lambda: multi_ref(stitch, steps=201), "from 1 to 200"),
        (lambda: make_pairs(inputs, [(image, mask), (HUGE, mask)]), "100 megapixels"),
        (lambda: make_pairs(inputs, [(image, mask)] * 501), "500 pictures"),
        (lambda: AdaptInsertModel.execute(steps=5001), "from 1 to 5000"),
        (lambda: SuggestPose.execute(scene=HUGE), "100 megapixels"),
        (lambda: Score.execute(image=HUGE, subject=SUBJECT, scene=image), "100 megapixels"),
    ):
        with pytest.raises(LimitError, match=message):
            call()
    assert not files(tmp_path / "output")


@pytest.mark.parametrize("kind", ["adapter", "object"])
def test_a_nan_loss_fails_frees_everything_and_saves_nothing(kind, tmp_path):
    inputs = family_inputs("flux2") if kind == "adapter" else build_objectstitch()
    if kind == "adapter":
        inputs |= {"pairs": make_pairs(inputs, [shadowed()]), "insert": inputs.pop("positive"), "steps": 2}
    else:
        inputs |= {"references": SUBJECT, "steps": 2, "resolution": 64}
    next(inputs["model"].model.diffusion_model.parameters()).fill_(float("nan"))
    before = fingerprint(inputs["model"])
    with pytest.raises(TrainingError, match="NaN"):
        AdaptInsertModel.execute(**inputs) if kind == "adapter" else MureStitchFinetune.execute(
            **as_lists(inputs)
        )
    gc.collect()
    assert not training_networks()
    assert (fingerprint(inputs["model"]), files(tmp_path / "loras")) == (before, [])


@pytest.mark.parametrize("stored", ["bf16", "fp8", "scaled fp8"])
def test_low_precision_edit_models_adapt_and_insert(stored, tmp_path):
    """The released klein is scaled fp8."""
    inputs = family_inputs("flux2")
    given = {
        "vae": inputs["vae"],
        "pairs": make_pairs(inputs, [shadowed()]),
        "insert": inputs["positive"],
        "steps": 3,
    }
    wanted = AdaptInsertModel.execute(model=inputs["model"], **given).args[2]["loss"]
    model = low_precision(inputs["model"], stored)
    for _ in range(2):  # the second time, on top of the first LoRA and after sampling with it
        model, _, losses = AdaptInsertModel.execute(model=model, **given).args
        assert losses["loss"] == pytest.approx(wanted, rel=0.05)
        image = BootstrappedInsert.execute(
            composite=paste()[2], **inputs | {"model": model}, steps=1, resolution=64
        )
        assert image.args[0].isfinite().all()
    assert len(files(tmp_path / "loras")) == 3


def low_precision(model, stored):
    if stored == "bf16":
        return build_edit_model("flux2", torch.bfloat16)
    if stored == "fp8":
        return build_edit_model("flux2", torch.float8_e4m3fn, torch.float32)
    if not seeded.has_klein():
        pytest.skip("this ComfyUI cannot load a narrow FLUX.2")
    state = dict(model.model.diffusion_model.state_dict())
    for name in [name for name, weight in state.items() if "blocks" in name and weight.ndim == 2]:
        scale = state[name].abs().max() / 448
        state[name], state[f"{name}_scale"] = (state[name] / scale).to(torch.float8_e4m3fn), scale
        state[name.replace("weight", "comfy_quant")] = torch.tensor(
            list(b'{"format": "float8_e4m3fn"}'), dtype=torch.uint8
        )
    return comfy.sd.load_diffusion_model_state_dict(state)
