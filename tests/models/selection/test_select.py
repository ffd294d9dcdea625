"""Select Subject and Select Foreground, on pretrained SAM 2.1 and DINOv2."""

import json
import math
from functools import cache
from importlib.util import find_spec

import comfy.model_management
import pytest
import torch
from PIL import Image

from drawings import DRAWINGS, GREEN, canvas, hairy, share_of
from magic_insert.benchmarks.common import MURECOM_CAR, load
from magic_insert.common.errors import ModelFileError, NoSubjectError
from magic_insert.compositing.cutout import cut_out
from magic_insert.compositing.filters import blur, dilate, resize
from magic_insert.compositing.geometry import Bounds, Extent, Placement
from magic_insert.compositing.images import from_pil
from magic_insert.compositing.paste import paste as place
from magic_insert.models.catalog import SAM
from magic_insert.models.selection import networks
from magic_insert.models.selection.picks import fingerprint
from magic_insert.nodes.select import SelectForeground, SelectSubject
from magic_insert.tools.comfyui import PACK
from magic_insert.tools.pretrained import fetch
from magic_insert.tools.staged import overlap
from pictures import alpha_in_frame, batch, figure, flattened, noise_scene, paste

ROBOT, OTHER = (0.3, 0.62), (0.75, 0.72)  # a point on each of the two figures


@cache
def two_figures():
    """The sample robot and a smaller figure on the lake's shore, and the alpha of each."""
    scene, alphas = resize(load(PACK / "samples/magic-insert-scene.jpg"), Extent(900, 600)), []
    for subject, where in (
        (load(PACK / "samples/magic-insert-subject.png"), Placement(0.3, 0.93, 0.66)),
        (figure(400), Placement(0.77, 0.9, 0.34)),
    ):
        composite = place(cut_out(subject), scene, where)
        scene, alphas = composite.render(), [*alphas, composite.mask()]
    return scene, *alphas


def select(picture, mask=None, node=SelectSubject, **inputs):
    """The mask, the note and whether it is a doubt."""
    if isinstance(inputs.get("picks"), dict | list):
        inputs["picks"] = json.dumps(inputs["picks"])
    inputs |= {"image": batch(picture)} | ({} if mask is None else {"mask": mask})
    output = node.execute(**{name: [value] for name, value in inputs.items()})
    return (
        output.args[0][0],
        output.args[1],
        json.loads(output.ui["magic_insert"][0])["pictures"][0]["doubtful"],
    )


@pytest.mark.host_packages
def test_the_main_subject_is_found_or_an_old_transformers_is_named(pretrained):
    picture, robot, _ = two_figures()
    if find_spec("transformers.models.sam2") is None:
        with pytest.raises(NoSubjectError, match=r"needs transformers 4\.56 or later.*pip install"):
            select(picture)
        return
    mask, note, _ = select(picture)
    assert overlap(mask, robot) > 0.96, note
    loaded = [each.model.model for each in comfy.model_management.current_loaded_models if each.model]
    assert any(type(module).__name__ == "Sam2Model" for model in loaded for module in model.children())


def test_at_1024_px_our_calls_give_transformers_own_masks(pretrained):
    from transformers import Sam2Model

    picture = resize(two_figures()[0], Extent(1024, 1024))
    ours = networks.Networks()
    features, sam = ours.encode(picture), Sam2Model.from_pretrained(fetch(SAM))
    point, (mean, deviation) = (
        torch.tensor([[[ROBOT]]]),
        torch.tensor(networks.IMAGENET_STATISTICS)[..., None, None],
    )
    with torch.inference_mode():
        logits, scores = networks._sam_masks(sam, features, networks.Prompt(add=[ROBOT]))
        wanted = sam(pixel_values=((picture - mean) / deviation)[None], input_points=point * 1024)
    assert torch.allclose(logits[1:], wanted.pred_masks[0, 0], atol=1e-3)
    assert torch.allclose(scores[1:], wanted.iou_scores[0, 0], atol=1e-4)


def test_clicks_and_a_box_choose_add_and_remove(pretrained):
    picture, robot, other = two_figures()
    for picks, wanted in (
        ({"add": [OTHER]}, other),
        ({"box": [0.66, 0.52, 0.88, 0.94]}, other),
        ({"add": [ROBOT]}, robot),
        ({"add": [ROBOT, OTHER]}, robot + other),
    ):
        assert overlap(select(picture, picks=picks)[0], wanted) > 0.93, picks
    head = Bounds.around(robot > 0.5).top + 85
    mask = select(picture, picks={"remove": [[0.3, head / 600]]})[0]
    assert (mask[0, head, 270], mask[0, 400, 270]) == (0, 1)


def test_picks_from_another_picture_are_not_used_and_it_says_so(pretrained):
    picture, robot, other = two_figures()
    picks = {"add": [OTHER], "picture": fingerprint(picture).hex()}
    assert overlap(select(picture, picks=picks)[0], other) > 0.93
    mask, note, doubtful = select(picture, picks=picks | {"picture": fingerprint(picture.flip(-1)).hex()})
    assert overlap(mask, robot) > 0.96
    assert (doubtful, "another picture" in note) == (True, True)


def test_a_list_of_batches_gives_the_same_list_with_each_pictures_own_picks(pretrained):
    (picture, robot, other), rgba = two_figures(), figure(200)
    picks = json.dumps([{"add": [OTHER], "picture": fingerprint(picture).hex()}])
    images = [batch(rgba, rgba.flip(-1)), batch(picture)]
    (pair, single), note = SelectSubject.execute(image=images, picks=[picks]).args
    assert torch.equal(pair, torch.cat([rgba[3:], rgba[3:].flip(-1)]))
    assert overlap(single, other) > 0.93 > overlap(single, robot)
    assert [line[:10] for line in note.splitlines()] == ["Picture 1:", "Picture 2:", "Picture 3:"]


@pytest.mark.parametrize("paint", ["too wide", "a stroke", "a loop"])
def test_a_rough_mask_snaps_to_the_subject_under_it(paint, pretrained):
    picture, _, other = two_figures()
    image, pen = canvas(0, (900, 600), "L")
    if paint == "a stroke":
        pen.line((680, 355, 670, 450, 656, 510), 255, 12)
    elif paint == "a loop":
        pen.ellipse((595, 315, 790, 565), None, 255, 10)
    mask = blur(dilate(other, 14), 3) if paint == "too wide" else from_pil(image)[:1]
    assert overlap(select(picture, mask)[0], other) > 0.93
    assert torch.equal(select(picture, mask, mask_use="keep")[0], mask / mask.max())


def test_true_alpha_and_an_exact_mask_are_kept_as_they_are(pretrained):
    picture, robot, _ = two_figures()
    assert torch.equal(select(picture, robot)[0], robot)
    soft = blur(figure()[3:], 3)
    for alpha in (figure()[3:], soft, 0.4 * soft):
        for hidden in (0.0, 1.0):
            colour = torch.where(alpha > 0, torch.tensor([0.8, 0.3, 0.2])[:, None, None], hidden)
            assert torch.allclose(select(colour, 1 - alpha)[0], alpha, atol=1e-5)


@pytest.mark.parametrize("name", ["bust", "green screen", "round label", "stand", "thick border"])
def test_a_drawing_is_selected_whole(name, pretrained):
    picture, truth = DRAWINGS[name]()
    assert overlap(select(picture)[0], truth) > 0.97


def test_another_thing_on_a_plain_backdrop_is_left_out(pretrained):
    picture = load(PACK / "samples/magic-insert-subject.png")[:3].clone()
    truth = alpha_in_frame(picture)
    picture[:, 300:800, -70:] = torch.tensor([0.1, 0.25, 0.1])[:, None, None]
    assert overlap(select(picture)[0], truth) > 0.97


def test_hair_is_matted_and_loses_the_backdrops_colour(pretrained):
    picture, truth = hairy(GREEN, "#965a32")
    mask = select(picture)[0]
    assert (mask - truth).abs().sum() < 0.1 * truth.sum()
    assert share_of(paste(batch(picture), mask=mask)[2][0].cutout, "#965a32") > 0.97


def test_a_real_photo_matches_its_own_mask(pretrained):
    if not MURECOM_CAR.is_dir():
        pytest.skip(f"MureCom is not in {MURECOM_CAR}")
    picture, truth = (from_pil(Image.open(MURECOM_CAR / f"fg1/1.{kind}")) for kind in ("jpg", "png"))
    assert overlap(select(picture)[0], truth[:1]) > 0.97


def test_a_shadow_that_the_subject_tints_is_left_behind(pretrained, subjectplop):
    alpha = select(load(subjectplop / "subjects/ball.png"))[0][0]
    box = Bounds.around(alpha > 0.5)
    assert float(alpha.sum()) == pytest.approx(math.pi / 4 * box.extent.area, rel=0.02)  # it is round
    assert box.bottom < 0.89 * len(alpha)


@pytest.mark.parametrize(("scene", "doubted"), [("beach", False), ("desert_oil", True)])
def test_a_character_keeps_his_shoes_and_not_the_cactus_behind_him(scene, doubted, pretrained, subjectplop):
    clown = cut_out(load(subjectplop / "subjects/clown.png"))
    pasted = place(clown, load(subjectplop / f"scenes/{scene}.jpg"), Placement(0.45, 0.92, 0.55))
    alpha, _, doubtful = select(pasted.render())
    assert overlap(alpha, pasted.mask()) > 0.97
    assert doubtful == doubted


def test_a_picture_with_no_subject_is_doubted(pretrained):
    assert select(resize(noise_scene(40, 30)[0].movedim(-1, 0), Extent(400, 300)))[2]
    with pytest.raises(NoSubjectError, match="all backdrop"):
        select(torch.ones(3, 200, 200))


def test_a_selection_is_never_read_the_wrong_way_round():
    picture, mask = noise_scene()[0].movedim(-1, 0), torch.ones(1, 240, 320)
    mask[:, 100:, 100:220] = 0  # an arch, which holds every corner
    kept = select(picture, mask, mask_use="keep", mask_marks="subject")[0]
    assert torch.equal(paste(batch(picture), mask=kept)[2][0].cutout.rgba[3:], mask)


def test_without_the_models_it_says_so_or_refuses():
    mask, note, doubtful = select(flattened(figure()))
    assert overlap(mask, figure()[3:]) > 0.97
    assert doubtful
    assert all(
        words in note for words in ("plain backdrop", "244 MB", "--models sam2.1-hiera-tiny dinov2-small")
    )
    with pytest.raises(NoSubjectError, match=r"not plain.*download button"):
        select(two_figures()[0])
    with pytest.raises(ModelFileError, match="Clicks and boxes need"):
        select(flattened(figure()), picks={"add": [[0.5, 0.5]]})


def test_it_runs_again_once_the_models_arrive(request):
    before = SelectSubject.fingerprint_inputs()
    request.getfixturevalue("pretrained")
    assert SelectSubject.fingerprint_inputs() != before


def test_each_clicked_thing_stands_in_front_with_what_is_painted(pretrained):
    picture, _, other = two_figures()
    painted = torch.zeros_like(other)
    painted[:, 500:, :60] = 1
    assert not select(picture, torch.zeros(1, 64, 64), SelectForeground)[0].any()
    front = select(picture, painted, SelectForeground, picks={"box": [0.66, 0.52, 0.88, 0.94]})[0]
    assert overlap(front, other + painted) > 0.95
    shown = paste(scene=batch(picture), occlusion=front, x=0.75, y=0.9, size=0.5)[1]
    assert shown[front == 1].max() == 0 < shown.max()
    assert (
        select(picture, node=SelectForeground, picks={"add": [ROBOT, OTHER]})[0][
            0, [372, 432], [270, 675]
        ].min()
        == 1
    )
