"""MureStitch's nodes on narrow networks. `test_murestitch_parity.py` checks their maths."""

import json
import random

import comfy.model_management
import nodes
import pytest
import torch

from magic_insert.common.errors import (
    LimitError,
    MagicInsertError,
    ModelFileError,
    NoSubjectError,
    OutsideSceneError,
    TrainingError,
    UnsupportedModelError,
)
from magic_insert.compositing.geometry import Bounds, Extent
from magic_insert.compositing.images import to_pil
from magic_insert.models import tensor_files
from magic_insert.models.host import objectstitch
from magic_insert.models.host.weights import fingerprint
from magic_insert.models.murestitch import inference
from magic_insert.models.murestitch.finetune import RECIPES, step_of
from magic_insert.models.murestitch.references import Reference
from magic_insert.models.murestitch.stitch import Patch, box_at
from magic_insert.nodes.load_pictures import LoadPictures
from magic_insert.nodes.murestitch import MureStitchFinetune, MureStitchMultiRef
from magic_insert.tools import seeded
from networks import build_model, build_objectstitch
from pictures import batch, figure, flattened, noise_scene, textured
from training import as_lists, files, shown_by

PHOTOS = [batch(flattened(figure(200))), batch(figure(150).flip(-1))]


@pytest.fixture(scope="module")
def stitch():
    with torch.inference_mode():
        return build_objectstitch()


@torch.inference_mode()
def paint(stitch, references=PHOTOS, scenes=None, **inputs):
    given = as_lists(stitch | {"steps": 2, "resolution": 64} | inputs)
    return MureStitchMultiRef.execute(**given, references=references, scene=scenes or [noise_scene()]).args


@torch.inference_mode()
def finetune(stitch, references=PHOTOS, **inputs):
    given = as_lists(stitch | {"steps": 4, "resolution": 64, "recipe": "lora"} | inputs)
    return MureStitchFinetune.execute(**given, references=references).args


@pytest.mark.parametrize("tight", [False, True])
@pytest.mark.parametrize("seed", range(30))
def test_any_box_gets_an_undistorted_crop_and_changes_nothing_else(seed, tight):
    draw = random.Random(seed)
    extent = Extent(draw.randint(60, 900), draw.randint(60, 900))
    scene = noise_scene(*extent, seed)[0].movedim(-1, 0)
    left, top = draw.uniform(-0.1, 0.8), draw.uniform(-0.1, 0.8)
    box = box_at(extent, left + draw.uniform(0.15, 1.2), top, left, top + draw.uniform(0.15, 1.2))
    square = Patch.around(scene, box, 512)
    patch = square.tight() if tight else square
    assert patch.blend().bounds == square.blend().bounds
    assert patch.extent.width / patch.bounds.width == pytest.approx(
        square.extent.width / square.bounds.width, rel=0.03
    )
    assert box & patch.bounds == box
    assert patch.bounds & extent.bounds == patch.bounds
    assert patch.extent.width / patch.extent.height == pytest.approx(
        patch.bounds.width / patch.bounds.height, rel=0.04
    )
    result, blend = patch.stitched(patch.erased()), patch.blend().over(extent.bounds)[0]
    assert torch.equal(result[:, blend == 0], scene[:, blend == 0])
    assert (box.crop(blend) == 1).all()
    assert (box.crop(result) - 0.5).abs().median() < 0.02
    assert patch.close_up(result, 32).shape == (3, 32, 32)


def test_a_tight_crop_paints_under_half_of_the_pixels(stitch):
    sizes, model, scene = [], stitch["model"].clone(), noise_scene(800, 600)
    model.set_model_unet_function_wrapper(
        lambda _, call: sizes.append(call["input"].shape[2:]) or torch.zeros_like(call["input"])
    )
    box = {"left": 0.375, "top": 0.5, "right": 0.625, "bottom": 0.7}  # 200 by 120 px
    for crop in ("square", "tight"):
        (image,), (mask,), *_ = paint(stitch, scenes=[scene], model=model, crop=crop, resolution=128, **box)
        assert torch.equal(image[mask == 0], scene[mask == 0])
    assert (sizes[0], sizes[-1]) == ((16, 16), (8, 11))


def test_a_vae_that_drifts_leaves_no_patch():
    scene = torch.full((3, 400, 600), 128 / 255)
    patch = Patch.around(scene, Bounds(200, 200, 330, 300), 256)
    assert (patch.stitched(patch.picture() + 0.02) - scene).abs().max() < 1e-6


def test_seeds_scenes_and_the_order_of_references(stitch):
    scenes = [noise_scene(), textured(201, 333)]
    images, masks, close_ups, x, y, size = paint(stitch, scenes=scenes, count=2, seed=5)
    for scene, image, mask in zip(scenes, images, masks, strict=True):
        assert image.shape == (2, *scene.shape[1:])
        assert torch.equal(image[0][mask[0] == 0], scene[0][mask[0] == 0])
        assert not torch.equal(*image)
    assert close_ups[0].shape == (2, 1024, 1024, 3)
    assert (x[0], y[0], size[0]) == pytest.approx((0.5, 0.88, 0.33), abs=0.005)
    assert torch.equal(paint(stitch, PHOTOS[::-1], seed=6)[0][0][0], images[0][1])
    assert not torch.equal(paint(stitch, PHOTOS[:1], seed=6)[0][0][0], images[0][1])


@torch.inference_mode()
def test_the_canvas_is_told_whether_the_mask_gave_the_box(stitch):
    mask, given = torch.zeros(1, 240, 320), as_lists(stitch | {"steps": 1, "resolution": 64})
    mask[:, 60:120, 32:160] = 1
    for each, box in (
        (mask, {"left": 0.1, "top": 0.25, "right": 0.5, "bottom": 0.5}),
        (torch.zeros(1, 64, 64), None),
    ):
        ui = MureStitchMultiRef.execute(**given, references=PHOTOS, scene=[noise_scene()], box_mask=[each]).ui
        assert json.loads(*ui["magic_insert"])["masked"] == box


def test_the_box_can_come_from_a_mask_either_way_round(stitch):
    mask = torch.zeros(1, 240, 320)
    mask[:, 60:120, 32:160] = 1
    dragged = paint(stitch, left=0.1, top=0.25, right=0.5, bottom=0.5)[0][0]
    for each in (mask, 1 - mask):
        assert torch.equal(paint(stitch, box_mask=each)[0][0], dragged)
    assert torch.equal(paint(stitch, box_mask=torch.zeros(1, 64, 64))[0][0], paint(stitch)[0][0])


def test_photos_from_a_folder_go_by_its_names(stitch, tmp_path):
    def train():
        references, masks = LoadPictures.execute(folder="toys/red car").args
        inputs = as_lists(stitch | {"recipe": "lora", "steps": 1, "resolution": 64})
        with torch.inference_mode():
            return MureStitchFinetune.execute(**inputs, references=references, reference_masks=masks)

    (folder := tmp_path / "input/toys/red car").mkdir(parents=True)
    for name, photo in (("front.png", PHOTOS[0]), ("street.png", noise_scene())):
        to_pil(photo[0].movedim(-1, 0)).save(folder / name)
    with pytest.raises(NoSubjectError, match=r"^street\.png: .*Select Subject.*out of input/toys/red car\.$"):
        train()
    (folder / "street.png").unlink()
    assert shown_by(train())["note"].startswith("Saved as red_car-")


def test_bad_input_is_named(stitch):
    for inputs, error, message in (
        ({"references": PHOTOS * 6}, LimitError, "12 pictures.*limit is 10"),
        ({"references": [PHOTOS[0], noise_scene()]}, NoSubjectError, "Reference 2: .*`reference_masks`"),
        ({"left": 1.2, "right": 1.5}, OutsideSceneError, "wholly outside"),
        ({"left": 0.5, "right": 0.5}, MagicInsertError, "no width"),
        ({"box_mask": torch.zeros(1, 240, 320)}, MagicInsertError, "`box_mask` is empty"),
        (
            {"model": build_model("sd15", in_channels=9)},
            UnsupportedModelError,
            "Load MureStitch. This one is SD15",
        ),
    ):
        with pytest.raises(error, match=message):
            paint(stitch, **inputs)


def test_a_large_photo_keeps_its_mask_aligned():
    small, large = (Reference.of(flattened(figure(side)), figure(side)[3:], "auto") for side in (1024, 2600))
    assert (small.pixels() - large.pixels()).abs().mean() < 0.01
    assert large.pixels()[:, 0].max() == 0


def test_augmentations_and_dropout_are_the_papers():
    steps = [step_of(number, 5, RECIPES["paper"], 0) for number in range(2000)]
    assert sum(not step.views for step in steps) == pytest.approx(400, abs=50)
    assert sum(step.target[1] == 0 for step in steps) == pytest.approx(1000, abs=70)
    assert sorted(step.target[0] for step in steps[10:15]) == [0, 1, 2, 3, 4]
    assert {len(step.views) for step in steps} == {0, 5}
    reference = Reference.of(torch.nn.functional.pad(figure(100), (100,) * 4), None, "subject")
    crops = torch.tensor([reference.target(64, random.Random(seed)).bounds for seed in range(200)])
    assert (crops[:, :2] <= torch.tensor(reference.box[:2])).all()
    assert (crops[:, 2:] >= torch.tensor(reference.box[2:])).all()
    assert len(crops.unique(dim=0)) > 150
    views = [reference.augmented(random.Random(seed)) for seed in range(20)]
    arm_is_right = [view[0, :, 170:].sum() > view[0, :, :54].sum() for view in views]
    assert 3 < sum(arm_is_right) < 17


def test_a_view_is_jittered_turned_and_warped_by_its_own_seed_alone():
    rgba = torch.ones(4, 64, 64)
    rgba[:3] = 0.5
    rgba[:3, 30:34] = 0  # a level line
    reference, state = Reference(rgba[:3], Bounds(0, 0, 64, 64), rgba, ""), torch.get_rng_state()
    views = torch.stack([reference.augmented(random.Random(seed))[0] for seed in range(100)])
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.equal(reference.augmented(random.Random(7))[0], views[7])
    grey = views[:, 62:162, 112].median(1).values
    assert (float(grey.min()), float(grey.max())) == pytest.approx((0.35, 0.65), abs=0.02)
    line = views[:, 62:162, [48, 176]] < 0.6 * grey[:, None, None]
    rows = (line * torch.arange(100.0)[:, None]).sum(1) / line.sum(1)
    angles = torch.atan(rows.diff()[:, 0] / 128).rad2deg()
    assert (float(angles.quantile(0.1)), float(angles.quantile(0.9))) == pytest.approx((-16, 16), abs=3)
    # A turn keeps the middle of the line in the middle of the picture, and a change of perspective moves it.
    assert 25 < ((rows.mean(1) - 49.5).abs() > 0.5).sum() < 60


@pytest.mark.parametrize("recipe", ["lora", "paper"])
def test_an_object_is_kept_found_and_resumed(recipe, stitch, tmp_path, steps_run):
    before = fingerprint(stitch["model"])
    tuned, whole, _ = finetune(stitch, recipe=recipe, name="猫 1")
    (name,) = files(tmp_path / "loras")
    assert name.startswith("murestitch/猫_1-")
    assert fingerprint(stitch["model"]) == before
    assert len(tuned.patches) == (
        len(stitch["model"].model.diffusion_model.state_dict()) if recipe == "paper" else 112
    )
    loaded = nodes.LoraLoaderModelOnly().load_lora_model_only(stitch["model"], name, 1.0)[0]
    assert torch.equal(paint(stitch, model=loaded)[0][0], result := paint(stitch, model=tuned)[0][0])
    assert not torch.equal(result, paint(stitch)[0][0])

    steps_run.clear()
    finetune(stitch, PHOTOS[::-1], recipe=recipe, name="猫 1")
    assert not steps_run
    (tmp_path / "loras" / name).unlink()
    steps_run.cancel_at = 3
    with pytest.raises(comfy.model_management.InterruptProcessingException):
        finetune(stitch, recipe=recipe)
    steps_run.cancel_at = None
    resumed = finetune(stitch, recipe=recipe)[1]
    assert all(torch.equal(whole[key], resumed[key]) for key in whole)


def test_a_step_sees_every_reference_unless_they_are_dropped(stitch, examples_seen):
    finetune(stitch, steps=8)
    wanted = [2 * 257 if step_of(number, 2, RECIPES["lora"], 0).views else 1 for number in range(8)]
    assert [conditions["c_crossattn"].shape[1] for _, conditions in examples_seen] == wanted
    assert set(wanted) == {1, 514}


def test_the_paper_recipe_is_refused_where_it_cannot_fit(stitch, monkeypatch):
    monkeypatch.setattr("magic_insert.models.murestitch.finetune.total_memory", lambda _: 10**6)
    with pytest.raises(TrainingError, match="Set `recipe` to `lora`"):
        finetune(stitch, recipe="paper")


def test_the_loader_expects_the_weights_that_the_authors_code_builds():
    theirs = seeded.objectstitch_shapes()
    schedule = {name for name, shape in theirs.items() if shape == (1000,)}
    assert objectstitch.expected_shapes() == {name: theirs[name] for name in theirs.keys() - schedule}


def hollow_checkpoint(path, change):
    """The authors' names and shapes over one stored number."""
    one = torch.zeros(1)
    state = {name: one.expand(shape) for name, shape in seeded.objectstitch_shapes().items()}
    state |= {"model_ema.decay": one, objectstitch.CLIP_PREFIX + "embeddings.position_ids": one}
    torch.save({"state_dict": change(state), "global_step": 7}, path)
    return path


def test_another_file_is_refused_with_the_difference(tmp_path):
    def altered(state):
        del state["proj_out.bias"]
        return state | {"extra.weight": torch.zeros(1), "learnable_vector": torch.zeros(1, 1, 512)}

    with pytest.raises(
        ModelFileError, match=r"Missing .1.: proj_out\.bias\. Of another shape.*\(1, 1, 512\), not"
    ):
        inference.load(hollow_checkpoint(tmp_path / "a.pth", altered), None)
    bare = hollow_checkpoint(
        tmp_path / "b.pth", lambda state: {k: v for k, v in state.items() if "vision" not in k}
    )
    with pytest.raises(ModelFileError, match=r"holds no CLIP weights.*`clip_vision`"):
        inference.load(bare, None)
    torch.save({"state_dict": {}, "callback": random.Random()}, tmp_path / "c.pth")
    with pytest.raises(ModelFileError, match=r"Python object \(random\.Random\)"):
        tensor_files.read(tmp_path / "c.pth")


def test_keys_that_no_network_uses_are_ignored(tmp_path, monkeypatch):
    monkeypatch.setattr(objectstitch, "build_model_and_vae", lambda weights: (weights, None))
    monkeypatch.setattr(inference, "ReferenceEncoder", lambda _: None)
    extra = dict.fromkeys(
        ["cond_stage_model.proj.weight", "model.diffusion_model.label_emb.0"], torch.ones(1)
    )
    weights, *_ = inference.load(hollow_checkpoint(tmp_path / "a.pth", lambda state: state | extra), None)
    assert weights.keys() == objectstitch.expected_shapes().keys()


@pytest.mark.parametrize("zipped", [True, False])
def test_either_of_torchs_formats_is_read_and_neither_runs_code(zipped, tmp_path):
    path, weights = tmp_path / "a.pth", {"state_dict": {"a": torch.arange(99.0)}}
    torch.save(weights, path, _use_new_zipfile_serialization=zipped)
    assert torch.equal(tensor_files.read(path)[0]["state_dict.a"], torch.arange(99.0))
    whole = path.read_bytes()
    for length in range(0, len(whole) - 30, 7):
        (cut := tmp_path / f"{length}.pth").write_bytes(whole[:length])
        with pytest.raises(ModelFileError):
            tensor_files.read(cut)
    torch.save(
        weights | {"callback": random.Random()}, tmp_path / "b.pth", _use_new_zipfile_serialization=zipped
    )
    with pytest.raises(ModelFileError, match="Python object"):
        tensor_files.read(tmp_path / "b.pth")


def test_the_layout_is_the_same_under_dynamic_vram(monkeypatch):
    """There the host's layers are built with no weights."""
    usual = objectstitch.expected_shapes()
    monkeypatch.setattr(pytest.importorskip("comfy.memory_management"), "aimdo_enabled", True)
    assert objectstitch.expected_shapes() == usual
    assert len(build_objectstitch(encoder_only=True).network.state_dict()) > 100
