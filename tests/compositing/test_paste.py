import random

import pytest
import torch

from magic_insert.common.errors import LimitError, MismatchError, OutsideSceneError
from magic_insert.compositing.geometry import Bounds, Extent, Placement
from magic_insert.compositing.lighting import Light
from magic_insert.compositing.shadow.solid import Solid
from magic_insert.nodes import paste as paste_module
from magic_insert.nodes.effects import CastShadow, Harmonize
from magic_insert.nodes.layers import SplitLayers
from pictures import batch, drawn, figure, flat_scene, flattened, noise_scene, paste


def random_box(draw):
    left, top = draw.randint(-20, 20), draw.randint(-20, 20)
    return Bounds(left, top, left + draw.randint(0, 25), top + draw.randint(0, 25))


def test_boxes_behave_as_sets_of_pixels():
    def pixels(box):
        return {(x, y) for x in range(box.left, box.right) for y in range(box.top, box.bottom)}

    draw = random.Random(0)
    for _ in range(200):
        a, b = random_box(draw), random_box(draw)
        assert pixels(a & b) == pixels(a) & pixels(b)
        assert pixels(a | b) >= pixels(a) | pixels(b)
        assert (a & b).extent.area == len(pixels(a & b))
        assert a.inside(b).moved(b.left, b.top) == a


@pytest.mark.parametrize("seed", range(12))
def test_the_feet_and_height_are_where_the_numbers_say(seed):
    draw = random.Random(seed)
    width, height = draw.randint(300, 700), draw.randint(200, 300)
    x, y, size = draw.uniform(0.35, 0.65), draw.uniform(0.75, 1), draw.uniform(0.1, 0.7)
    box = Bounds.around(paste(scene=flat_scene(width=width, height=height), x=x, y=y, size=size)[1] > 0.05)
    assert ((box.left + box.right) / 2, box.bottom, box.height) == pytest.approx(
        (x * width, y * height, size * height), abs=1.5
    )


@pytest.mark.parametrize("seed", range(12))
def test_rotation_keeps_the_area_inside_its_box(seed):
    draw = random.Random(seed)
    where = {
        "x": 0.5,
        "y": 0.5,
        "size": draw.uniform(0.15, 0.4),
        "rotation": draw.uniform(-180, 180),
        "flip": seed % 2 == 0,
    }
    _, mask, (composite,) = paste(**where)
    assert float(mask.sum()) == pytest.approx(float(paste(**where | {"rotation": 0})[1].sum()), rel=0.02)
    box = Placement(**where).bounds(Extent.of(composite.cutout.rgba), composite.extent)
    assert float(box.crop(mask).sum()) == pytest.approx(float(mask.sum()))


def test_rotation_is_clockwise_and_flip_mirrors():
    assert Bounds.around(paste(x=0.5, y=0.5, size=0.4, rotation=90)[1] > 0.5).left >= 200
    plain, flipped = (paste(flip=flip)[2][0].visible_subject.pixels for flip in (False, True))
    assert torch.equal(flipped, plain.flip(-1))


@pytest.mark.parametrize(("x", "y"), [(0, 0.3), (1, 1.2), (0.02, 1), (0.5, 0.1)])
def test_a_subject_over_the_edge_is_the_same_subject_cropped(x, y):
    small = paste(scene=flat_scene(width=400, height=400), x=x, y=y, size=0.5)
    large = paste(scene=flat_scene(width=1200, height=1200), x=(x + 1) / 3, y=(y + 1) / 3, size=0.5 / 3)
    assert torch.equal(small[0], large[0][:, 400:800, 400:800])
    feet = [Solid.of(each[2][0], Light(0, 45, 0.5)) for each in (small, large)]
    assert (feet[0].contacts - feet[1].contacts + 400 * feet[0].zoom).abs().max() < 2


@pytest.mark.parametrize(("x", "y"), [(1.6, 0.9), (-0.5, 0.9), (0.5, 0), (0.5, 1.6)])
def test_wholly_outside_is_an_error(x, y):
    with pytest.raises(OutsideSceneError, match="wholly outside"):
        paste(x=x, y=y)


def test_five_inserts_leave_the_rest_of_the_scene_alone():
    scene = image = noise_scene(640, 360)
    untouched = torch.ones(1, 360, 640, dtype=torch.bool)
    for index in range(5):
        composite = paste(scene=image, x=0.1 + 0.2 * index, size=0.3, rotation=5.0 * index)[2]
        composite = Harmonize.execute(composite=composite).args[1]
        image, composite = CastShadow.execute(composite=composite, reflection=0.4).args
        subject, _, _, effects, *_ = SplitLayers.execute(composite=composite).args
        untouched &= (subject[..., 3] == 0) & (effects == 0)
    assert untouched.float().mean() > 0.55
    assert torch.equal(image[untouched], scene[untouched])
    assert torch.equal(scene, noise_scene(640, 360))


def test_a_lettered_mug_is_unchanged_at_strength_zero():
    def draw(pen):
        pen.rounded_rectangle((250, 250, 700, 800), 60, "#d02020")
        pen.text((300, 450), "TEA", "white", font_size=170)

    mug = drawn((300, 300), draw)
    box = Bounds.around(mug[3:] > 0.06)
    image, mask, composite = paste(batch(mug), flat_scene((0.1, 0.2, 0.9)), size=box.height / 400)
    original = box.crop(mug)
    assert torch.equal(image[mask == 1], original[:3, original[3] == 1].T)
    assert torch.equal(Harmonize.execute(composite=composite, strength=0).args[0], image)
    assert torch.equal(CastShadow.execute(composite=composite, strength=0).args[0], image)
    assert torch.equal(
        CastShadow.execute(composite=composite, shading=0).args[0][mask == 1], image[mask == 1]
    )


def test_batches_pair_up():
    subjects = batch(figure(), figure().flip(-1), figure().flip(-2))
    scenes = torch.cat([noise_scene(seed=seed) for seed in range(3)])
    for subject, scene in ((subjects[:1], scenes), (subjects, scenes[:1]), (subjects, scenes)):
        image, mask, composite = paste(subject, scene)
        assert torch.equal(image[2:], paste(subject[-1:], scene[-1:])[0])
        composite = CastShadow.execute(composite=Harmonize.execute(composite=composite).args[1]).args[1]
        assert {len(output) for output in (mask, *SplitLayers.execute(composite=composite).args[:6])} == {3}
    with pytest.raises(MismatchError, match="`subject` has 2 and `scene` has 3"):
        paste(subjects[:2], scenes)


def test_a_scene_with_four_channels_or_half_precision():
    scene = (noise_scene() * 255).round() / 255
    assert torch.equal(paste(scene=torch.cat([scene, scene[..., :1]], -1).half())[0], paste(scene=scene)[0])


@pytest.mark.parametrize(
    ("width", "height", "size"), [(1, 1, 1), (7, 3, 4), (300, 200, 0.005), (33, 900, 0.5), (120, 90, 4)]
)
def test_extreme_sizes_work(width, height, size):
    composite = Harmonize.execute(composite=paste(scene=noise_scene(width, height), size=size)[2]).args[1]
    image = CastShadow.execute(composite=composite, reflection=0.5, lift=0.1).args[0]
    assert image.shape == (1, height, width, 3)
    assert image.isfinite().all()


def test_limits_are_refused_before_any_work():
    pixel = torch.zeros(1, 1, 1, 3)
    for inputs, message in (
        ({"scene": pixel.expand(1, 10000, 10000, 3)}, "100 megapixels"),
        ({"subject": pixel.half().expand(1, 10000, 10000, 3)}, "100 megapixels"),
        ({"scene": pixel.expand(2001, 8, 8, 3)}, "2000 pictures"),
        ({"scene": pixel.expand(1, 4320, 7680, 3), "subject": batch(*[figure(64)] * 9)}, "270 megapixels"),
        ({"size": 1e6}, "from 0.005 to 4"),
        ({"x": float("nan")}, "`x` is nan"),
    ):
        with pytest.raises(LimitError, match=message):
            paste(**inputs)


def test_moving_does_not_cut_out_again(monkeypatch):
    calls, cut_out = [], paste_module.cut_out
    monkeypatch.setattr(paste_module, "cut_out", lambda *arguments: calls.append(1) or cut_out(*arguments))
    subject = batch(flattened(figure()))
    for x in (0.3, 0.6):
        paste(subject, x=x)
    assert len(calls) == 1
    paste(subject, mask=figure()[3:])
    paste(subject, mask=figure()[3:].flip(-1))
    assert len(calls) == 3
    kept = len(paste_module._CUTOUTS)
    del subject
    assert len(paste_module._CUTOUTS) == kept - 1


def depth_with_posts():
    """A floor, with one post that stands in front of row 320 and one behind it. Near is bright."""
    depth = (torch.arange(400.0) - 100).clamp(min=0)[:, None].repeat(1, 400) / 300
    depth[100:380, 180:200] = depth[380, 0]
    depth[100:280, 210:230] = depth[280, 0]
    return depth[None, :, :, None].expand(-1, -1, -1, 3)


@pytest.mark.parametrize("form", ["near is bright", "near is dark", "half size", "painted"])
def test_what_is_nearer_than_the_feet_hides_the_subject_and_its_shadow(form):
    depth, painted = depth_with_posts(), torch.zeros(1, 400, 400)
    painted[:, 100:380, 180:200] = 1
    inputs = {
        "near is bright": {"depth": depth},
        "near is dark": {"depth": 7 * (1 - depth)},
        "half size": {"depth": depth[:, ::2, ::2]},
        "painted": {"occlusion": painted},
    }[form]

    def finished(**extra):
        composite = paste(y=0.8, **extra)[2]
        return CastShadow.execute(composite=composite, light="manual", direction=0).args[0]

    found, open_view = finished(**inputs), finished()
    assert torch.equal(found[:, 102:355, 182:198], flat_scene()[:, 102:355, 182:198])
    assert (open_view[:, 325:340, 182:198] < 0.55).any()
    for columns in (slice(0, 177), slice(203, 400)):
        assert (found - open_view)[:, 282:, columns].abs().max() < 0.08
        assert torch.equal(paste(y=0.8, **inputs)[0][:, :, columns], paste(y=0.8)[0][:, :, columns])


def test_a_wholly_hidden_subject_gives_the_scene():
    composite = Harmonize.execute(composite=paste(occlusion=torch.ones(1, 400, 400))[2]).args[1]
    assert torch.equal(CastShadow.execute(composite=composite, reflection=1).args[0], flat_scene())


def test_a_blank_occlusion_mask_hides_nothing_and_a_coloured_depth_is_refused():
    scene = noise_scene()
    assert torch.equal(paste(scene=scene, occlusion=torch.zeros(1, 64, 64))[0], paste(scene=scene)[0])
    with pytest.raises(MismatchError, match="in colour"):
        paste(depth=flat_scene((0.9, 0.2, 0.1)))
