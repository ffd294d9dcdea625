import io

import pytest
import torch
from PIL import Image
from torch.nn import functional as F

from magic_insert.common.errors import (
    AmbiguousMaskError,
    BusyBackdropError,
    MismatchError,
    NoSubjectError,
    UnclearOutlineError,
)
from magic_insert.compositing.cutout import cut_out
from magic_insert.compositing.filters import blur
from magic_insert.compositing.geometry import Extent
from magic_insert.compositing.images import from_pil, to_pil
from magic_insert.tools.staged import BACKDROPS, overlap, stage
from pictures import alpha_in_frame, batch, drawn, figure, flat_scene, flattened, noise_scene, paste


def test_subjectplop_comes_off_plain_backdrops_without_its_shadow(subjectplop):
    truths = [
        from_pil(Image.open(subjectplop / f"subjects/{name}.png"))
        for name in ("alien", "chest", "clown", "dog", "gnome")
    ]
    stages = [stage(truth, backdrop) for truth in truths for backdrop in BACKDROPS]
    with pytest.raises(UnclearOutlineError, match="gaps or paint"):
        cut_out(stages.pop(6).picture)  # the black-and-white clown on white
    scores = torch.tensor([staged.score(cut_out(staged.picture)) for staged in stages])
    assert scores[:, 0].mean() >= 0.97
    assert scores[:, 1].max() < 0.025


def test_no_subjectplop_scene_is_taken_for_a_plain_backdrop(subjectplop):
    for path in [*subjectplop.glob("scenes/*"), *subjectplop.glob("results/dog-*-l.jpg")]:
        with pytest.raises(NoSubjectError, match="RemoveBackground"):
            cut_out(from_pil(Image.open(path)))


@pytest.mark.parametrize("backdrop", BACKDROPS)
@pytest.mark.parametrize("saved_as", ["clean", "jpeg", "grainy"])
def test_a_drawn_figure_comes_off_any_backdrop(backdrop, saved_as):
    staged = stage(figure(840), backdrop)
    picture = staged.picture
    if saved_as == "jpeg":
        to_pil(picture).save(buffer := io.BytesIO(), "JPEG", quality=75)
        picture = from_pil(Image.open(buffer))
    if saved_as == "grainy":
        picture = (
            picture + 0.015 * torch.randn(picture.shape, generator=torch.Generator().manual_seed(0))
        ).clamp(0, 1)
    kept, shadow = staged.score(cut_out(picture))
    assert kept > 0.97
    assert shadow < 0.02


@pytest.mark.parametrize("colour", [(0, 0, 0), (0.1, 0.7, 0.2), (0.15, 0.15, 0.2)])
def test_dark_and_coloured_backdrops(colour):
    rgba = figure(400)
    assert overlap(alpha_in_frame(flattened(rgba, torch.tensor(colour)[:, None, None])), rgba[3]) > 0.97


def test_a_floor_reflection_is_left_behind():
    rgba = F.pad(figure(400), (50, 50, 0, 100))
    mirrored = torch.zeros_like(rgba)
    mirrored[:, 360:] = rgba[:, 220:360].flip(1)
    mirrored = blur(mirrored, 3)
    mirrored[3] *= 0.3 * torch.linspace(3.57, 0, 500).clamp(max=1)[:, None]
    assert overlap(alpha_in_frame(flattened(rgba, flattened(mirrored))), rgba[3]) > 0.97


def test_white_parts_stay_and_gaps_open_and_thin_parts_survive():
    def draw(pen):
        pen.ellipse((350, 150, 650, 420), "#3070b0")
        pen.ellipse((430, 230, 490, 290), "white")  # an eye
        pen.rectangle((380, 400, 620, 850), "#3070b0")
        pen.ellipse((410, 520, 590, 760), "#f3f1ea")  # a belly
        pen.arc((520, 450, 820, 750), -100, 100, "#3070b0", 36)  # an arm on the hip
        pen.line((500, 160, 560, 40), "#303030", 5)

    rgba = drawn((800, 800), draw)
    alpha = alpha_in_frame(flattened(rgba))
    assert alpha[208, 368] == alpha[512, 400] == 1
    assert alpha[480, 560] == 0
    assert alpha[60:100].amax(1).min() > 0.6
    assert overlap(alpha, rgba[3]) > 0.98


def test_a_white_drawing_on_white_stays_solid():
    def draw(pen):
        pen.ellipse((300, 450, 700, 850), "white", "black", 8)
        pen.ellipse((370, 200, 630, 470), "white", "black", 8)

    rgba = drawn((600, 600), draw)
    assert overlap(alpha_in_frame(flattened(rgba)), rgba[3]) > 0.97


@pytest.mark.parametrize("padding", [(60, 60, 0, 0), (0, 0, 90, 0)])
def test_padding_round_an_opaque_picture_is_ignored(padding):
    rgba = figure(400)
    padded = F.pad(torch.cat([flattened(rgba, 0.8), torch.ones(1, 400, 400)]), padding)
    assert overlap(alpha_in_frame(padded[:3], 1 - padded[3:]), F.pad(rgba[3], padding)) > 0.97
    assert overlap(alpha_in_frame(padded[:3]), F.pad(rgba[3], padding)) > 0.97


@pytest.mark.parametrize("backdrop", [1.0, torch.tensor([0.0, 1, 0])[:, None, None], None])
def test_soft_edges_have_the_subjects_colour(backdrop):
    alpha = blur(drawn((200, 200), lambda pen: pen.ellipse((250, 250, 750, 750), "white"))[3:], 4)
    colour = torch.tensor([0.7, 0.2, 0.1])[:, None, None]
    straight = colour * (alpha > 0)  # as in a PNG, with black where it is transparent
    cutout = cut_out(
        straight if backdrop is None else flattened(torch.cat([straight, alpha]), backdrop), alpha
    )
    assert ((cutout.rgba[:3] - colour) * cutout.rgba[3:]).abs().max() < 0.02


def test_a_soft_white_disc_stays_white():
    alpha = blur(drawn((200, 200), lambda pen: pen.ellipse((200, 200, 800, 800), "white"))[3:], 6)
    subject = batch((alpha > 0).float().expand(3, -1, -1))
    for size in (0.13, 0.9):
        image, mask, _ = paste(subject, flat_scene((1, 1, 1)), mask=1 - alpha, size=size, rotation=33)
        assert mask.max() == 1
        assert image.min() == 1


def test_shrinking_does_not_alias():
    stripes = torch.cat(
        [
            (torch.arange(900) % 2).float().expand(3, 900, 900),
            drawn((900, 900), lambda pen: pen.ellipse((0, 0, 999, 999), "white"))[3:],
        ]
    )
    image, mask, _ = paste(batch(stripes), size=0.21, rotation=10)
    assert (image[mask == 1] - 0.5).abs().max() < 0.06


def test_load_images_blank_masks_mean_no_mask():
    subject = batch(flattened(figure()))
    nearly_opaque = torch.zeros(1, 256, 256)
    nearly_opaque[0, 0] = 1 / 255
    for mask in (
        torch.zeros(1, 64, 64),
        torch.zeros(64, 64),
        torch.zeros(1, 256, 256),
        nearly_opaque,
        torch.full((1, 256, 256), 255 / 65535),
    ):
        assert torch.equal(paste(subject, mask=mask)[0], paste(subject)[0])


@pytest.mark.parametrize("rows", [slice(None), slice(0, 140)], ids=["whole", "cut at the waist"])
def test_either_polarity_and_an_own_alpha_give_one_picture(rows):
    rgba = figure()[:, rows]
    expected = paste(batch(rgba))[0]
    for mask in (rgba[3:], 1 - rgba[3:]):
        assert torch.equal(paste(batch(rgba[:3]), mask=mask)[0], expected)


def test_an_alpha_that_falls_just_short_of_opaque_is_opaque():
    rgba = figure()
    assert torch.equal(
        paste(batch(rgba[:3]), mask=1 - rgba[3:] * 65280 / 65535)[1] == 1, paste(batch(rgba))[1] == 1
    )


def test_an_ambiguous_mask_names_the_widget():
    mask = torch.zeros(1, 240, 320)
    mask[..., :150] = 1
    with pytest.raises(AmbiguousMaskError, match="`mask_marks`"):
        paste(noise_scene(), mask=mask)
    widths = [
        paste(noise_scene(), mask=mask, mask_marks=marks)[2][0].cutout.bounds.width
        for marks in ("subject", "backdrop")
    ]
    assert widths == [150, 170]


def test_a_mask_may_be_another_size_but_not_another_shape():
    rgba = figure()
    assert Extent.of(cut_out(rgba[:3], figure(128)[3:]).rgba) == pytest.approx(
        Extent.of(cut_out(rgba).rgba), abs=4
    )
    with pytest.raises(MismatchError, match=r"256x100.*256x256"):
        cut_out(rgba[:3], rgba[3:, :100])


@pytest.mark.parametrize(
    "inputs",
    [
        {"subject": torch.ones(1, 200, 200, 3)},
        {"subject": torch.ones(1, 200, 200, 3), "mask": torch.zeros(1, 200, 200)},
        {"subject": torch.zeros(1, 200, 200, 4)},
        {"subject": torch.rand(1, 1, 1, 3)},
        {"subject": noise_scene(2, 51)},
        {"subject": batch(flattened(figure())), "mask": torch.full((1, 256, 256), 1e-3)},
        {"subject": batch(flattened(figure())), "mask": torch.ones(1, 256, 256)},
        {"subject": batch(flattened(figure())), "mask": torch.zeros(1, 256, 256), "mask_marks": "subject"},
    ],
)
def test_nothing_to_cut_out_says_what_to_wire(inputs):
    with pytest.raises(NoSubjectError, match=r"No subject was found.*RemoveBackground"):
        paste(**inputs)


def test_a_busy_backdrop_says_to_wire_remove_background():
    with pytest.raises(BusyBackdropError, match=r"not plain.*RemoveBackground"):
        cut_out(flattened(figure(), noise_scene(256, 256)[0].permute(2, 0, 1)))
