"""Pictures that a cut-out with no model must get right, or refuse."""

import random

import pytest
import torch
from PIL import Image, ImageDraw

from drawings import DRAWINGS, GREEN, RED, canvas, hairy, share_of
from magic_insert.common.errors import NoSubjectError
from magic_insert.compositing.cutout import cut_out
from magic_insert.compositing.cutout.edge import adjust_edge
from magic_insert.compositing.filters import blur, dilate
from magic_insert.compositing.geometry import Bounds
from magic_insert.compositing.images import from_pil
from magic_insert.tools.staged import overlap, stage
from pictures import alpha_in_frame, batch, figure, flat_scene, flattened, noise_scene, paste, textured


def as_loaded(image):
    """As LoadImage gives a file: its colours, hidden ones too, and 1 - alpha."""
    rgba = from_pil(image)
    return rgba[:3], 1 - rgba[3:] if len(rgba) == 4 else None


@pytest.mark.parametrize("name", DRAWINGS)
def test_a_drawing_comes_off_its_backdrop_whole(name):
    picture, truth = DRAWINGS[name]()
    assert overlap(alpha_in_frame(picture), truth) > 0.97


@pytest.mark.parametrize("hidden", [0.0, 1.0])
@pytest.mark.parametrize("hole", [(40, 50, 560, 400), (40, 40, 560, 360), (0, 0, 80, 80), (0, 150, 450, 250)])
def test_a_subject_that_holds_the_corners_is_not_turned_inside_out(hole, hidden):
    alpha = torch.ones(1, 400, 600)
    Bounds(*hole).crop(alpha).zero_()
    colour = flattened(torch.cat([textured(600, 400)[0].movedim(-1, 0), alpha]), hidden)
    for mask in (1 - alpha, alpha)[: 2 - int(hidden)]:  # a white subject can look like hidden white
        assert torch.equal(alpha_in_frame(colour, mask), alpha[0])


@pytest.mark.parametrize("hole", [(0, 0), (599, 300), (300, 20)])
def test_one_transparent_pixel_does_not_make_a_mask(hole):
    image, pen = canvas("white", mode="RGBA")
    pen.ellipse((150, 100, 450, 500), RED)
    image.putpixel(hole, (255, 255, 255, 0))
    assert share_of(cut_out(*as_loaded(image)), RED) > 0.98


@pytest.mark.parametrize(
    ("cover", "edges"),
    [("#204090", (50, 50, 450, 650)), ("#f0f0f0", (20, 20, 480, 680)), ("#204090", (50, 0, 450, 699))],
)
def test_a_rectangular_product_keeps_its_cover(cover, edges):
    image, pen = canvas((0, 0, 0, 0), (500, 700), "RGBA")
    pen.rectangle(edges, cover)
    pen.ellipse((170, 280, 330, 440), "#f0c020")
    assert torch.equal(alpha_in_frame(*as_loaded(image)), from_pil(image)[3])


@pytest.mark.parametrize("opacity", [40, 115, 200])
@pytest.mark.parametrize("marks", ["auto", "backdrop"])
def test_glass_keeps_its_opacity(opacity, marks):
    image, pen = canvas((0, 0, 0, 0), mode="RGBA")
    pen.ellipse((200, 100, 400, 500), (255, 255, 255, opacity))
    colour, mask = as_loaded(image)
    for inputs in ({"subject": batch(colour), "mask": mask}, {"subject": batch(from_pil(image))}):
        pasted = paste(scene=flat_scene((0, 0, 0)), mask_marks=marks, **inputs)[0]
        assert round(float(pasted.max()) * 255) == opacity


@pytest.mark.parametrize("ground", [(0, 0, 0, 0), "white"])
@pytest.mark.parametrize("litter", ["speck below", "speck above", "caption below", "title above"])
def test_specks_and_captions_do_not_count_towards_the_box(litter, ground):
    image, pen = canvas(ground, (600, 800), "RGBA")
    pen.ellipse((150, 200, 449, 599), RED)
    top = 605 if "below" in litter else 60
    if "speck" in litter:
        pen.rectangle((540, top + 40, 542, top + 42), "#606060")
    else:
        pen.text((60, top), "MEET THE BALL", "#202060", font_size=64)
    assert cut_out(*as_loaded(image)).bounds == pytest.approx(Bounds(150, 200, 450, 600), abs=2)


def test_loose_parts_of_a_subject_do_count():
    image, pen = canvas((0, 0, 0, 0), mode="RGBA")
    for part in ((150, 200, 449, 499), (280, 60, 320, 100), (500, 300, 539, 330)):
        pen.ellipse(part, RED)
    assert cut_out(*as_loaded(image)).bounds == Bounds(150, 60, 540, 500)


@pytest.mark.parametrize(("cell", "tone"), [(20, 238), (8, 245), (45, 230), (16, 200)])
def test_a_drawn_checkerboard_is_never_part_of_the_subject(cell, tone):
    x, y = Bounds(0, 0, 700, 700).centres()
    checks = torch.where((x // cell + y // cell) % 2 == 0, 1.0, tone / 255)
    rgba = figure(700)
    try:
        alpha = alpha_in_frame(flattened(rgba, checks))
    except NoSubjectError:
        return
    assert overlap(alpha, rgba[3]) > 0.97


@pytest.mark.parametrize(
    ("doubt", "draw"),
    [
        ("a label or a hole", lambda pen: pen.rectangle((220, 280, 380, 430), "white")),
        ("its shadow or part of it", lambda pen: pen.ellipse((60, 485, 540, 515), RED)),
        ("not plain", lambda pen: pen.rectangle((0, 440, 600, 600), "#806040")),
    ],
)
def test_what_could_be_read_two_ways_is_refused(doubt, draw):
    image, pen = canvas("white")
    pen.rectangle((165, 100, 435, 500), RED)
    draw(pen)
    with pytest.raises(NoSubjectError, match=f"{doubt}.*Select Subject"):
        cut_out(from_pil(image))


@pytest.mark.parametrize(
    ("backdrop", "colour"), [(GREEN, "#965a32"), ("white", "#33261a"), ("#1a33cc", "#e6cc80")]
)
def test_fine_hair_has_its_own_colour_and_opacity(backdrop, colour):
    picture, truth = hairy(backdrop, colour)
    assert share_of(cut_out(picture), colour) > 0.97
    assert (alpha_in_frame(picture) - truth).abs().sum() < 0.05 * truth.sum()


def test_what_a_coloured_backdrop_lights_is_neither_a_hole_nor_left_tinted():
    (x, y), orange = Bounds(0, 0, 500, 500).centres(), torch.tensor([0.9, 0.42, 0.17])[:, None, None]
    radius = torch.hypot(x - 250, y - 250)[None]
    alpha, cream = (150.5 - radius).clamp(0, 1), torch.tensor([0.9, 0.88, 0.85])[:, None, None]
    lit = 0.95 * torch.exp(-((radius / 50) ** 2)) + 0.4 * (radius > 147.5)
    picture = flattened(torch.cat([torch.lerp(cream, orange, lit), alpha]), orange)
    assert overlap(alpha_in_frame(picture), alpha) > 0.98
    cutout = cut_out(picture, alpha)
    red, _, blue, _ = cutout.rgba[:, (cutout.bounds.crop(radius)[0] > 147.5) & (cutout.rgba[3] == 1)]
    assert (red - blue).max() < 0.1  # it is 0.32 in the picture


@pytest.mark.parametrize("backdrop", ["white", "#b0c8e0"])
def test_a_mask_painted_too_wide_on_a_plain_backdrop_is_tightened(backdrop):
    image, pen = canvas(backdrop)
    pen.ellipse((200, 150, 400, 450), RED)
    painted = Image.new("L", image.size)
    ImageDraw.Draw(painted).polygon([(150, 120), (420, 100), (450, 300), (430, 490), (170, 470)], 255)
    mask = from_pil(painted)[:1]
    for each in (mask, 1 - mask):
        assert share_of(cut_out(from_pil(image), each), RED) > 0.98
    assert share_of(cut_out(from_pil(image), mask, "subject"), RED) < 0.7  # the artist's word holds


@pytest.mark.parametrize("floor", ["white", "graded", "textured"])
@pytest.mark.parametrize("extra", ["nothing", "a sliver", "its shadow"])
def test_old_floor_under_the_feet_goes_with_any_mask(floor, extra):
    staged = stage(figure(840), "white" if floor == "textured" else floor)
    picture, truth = staged.picture, staged.subject.float()
    if floor == "textured":
        wood = torch.tensor([0.75, 0.6, 0.4])[:, None, None] * (
            0.8 + 0.4 * blur(noise_scene(1024, 1024)[..., 0], 1)
        )
        picture = torch.where(staged.subject, picture, picture * wood)
    feet, mask = Bounds.around(staged.subject).bottom, truth.clone()
    if extra == "a sliver":
        mask[:, feet - 10 : feet + 14] = dilate(truth, 14)[:, feet - 10 : feet + 14]
    if extra == "its shadow":
        mask[:, feet - 12 : feet + 16, 330:700] = 1
    alpha = alpha_in_frame(picture, mask, "subject")
    assert Bounds.around(alpha > 0.5).bottom == pytest.approx(feet, abs=2)
    assert (alpha * (mask - truth)).sum() <= 0.1 * (mask - truth).sum()
    assert (truth * (1 - alpha)).sum() < 0.002 * truth.sum()


@pytest.mark.parametrize("hidden", [0.0, 1.0, 0.3])
@pytest.mark.parametrize("shape", ["podium", "nothing", "window"])
def test_a_scenes_transparency_hides_nothing_and_paint_on_it_still_does(shape, hidden):
    alpha = torch.full((1, 400, 400), float(shape == "window"))
    if shape != "nothing":
        Bounds(*((40, 330, 360, 390) if shape == "podium" else (0, 0, 300, 330))).crop(alpha).fill_(
            shape == "podium"
        )
    if shape == "nothing" and hidden == 0.3:
        return  # it is the same as a grey scene that is all painted
    scene = batch(flattened(torch.cat([textured(400, 400)[0].movedim(-1, 0), alpha]), hidden))
    whole, clear = paste(scene=scene)[1], 1 - alpha
    assert torch.equal(paste(scene=scene, occlusion=clear)[1], whole)
    if shape != "nothing":
        clear[:, 338:380, 150:250] = 1
        whole[:, 338:380, 150:250] = 0
        assert torch.equal(paste(scene=scene, occlusion=clear)[1], whole)


def test_paint_over_a_black_thing_hides_the_subject():
    scene, painted = textured(400, 400), torch.zeros(1, 400, 400)
    scene[:, 100:, 185:215], painted[:, 95:, 179:221] = 0, 1
    assert not paste(scene=scene, occlusion=painted)[1][:, :, 179:221].any()


@pytest.mark.parametrize("seed", range(6))
def test_choke_and_feather_move_the_edge_by_their_pixels(seed):
    draw, (x, y) = random.Random(seed), Bounds(0, 0, 240, 240).centres()
    radius, choke, feather = draw.randint(40, 70), draw.randint(-12, 12), draw.choice([0, 4, 10])
    distance = torch.hypot(x - 120, y - 120)[None]
    alpha = adjust_edge((distance < radius).float(), choke, feather)
    assert alpha[distance < radius - choke - 2 - 1.3 * feather].min() > 0.97
    assert alpha[distance > radius - choke + 2 + 1.3 * feather].max() < 0.03
    soft = ((alpha > 0.15) & (alpha < 0.85)).sum() / (2 * torch.pi * (radius - choke))
    assert float(soft) == pytest.approx(feather, abs=1.5)
