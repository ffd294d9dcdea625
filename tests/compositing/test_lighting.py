import pytest
import torch
from PIL import Image

from magic_insert.compositing.geometry import Bounds
from magic_insert.compositing.images import from_pil
from magic_insert.compositing.lighting import estimate_light, reading
from magic_insert.nodes.effects import CastShadow
from magic_insert.tools.rendered import Daylight, Shot, floor, painted, render, render_scene
from magic_insert.tools.rendered_shapes import box
from pictures import flat_scene, noise_scene, paste


@pytest.mark.parametrize("scene", [flat_scene(), noise_scene(400, 400)])
def test_weak_evidence_gives_a_soft_shadow_under_the_subject(scene):
    light = estimate_light(scene[0].permute(2, 0, 1)).light()
    assert light.elevation > 55
    assert light.softness > 0.7
    (result,) = CastShadow.execute(composite=paste(scene=scene, y=0.6, size=0.4)[2]).args[1]
    box = Bounds.around(result.shadow.over(result.extent.bounds).amin(0) < 0.85)
    assert 120 < box.left < box.right < 280


@pytest.mark.parametrize(("direction", "elevation"), [(-80, 30), (100, 40), (50, 35)])
def test_a_posts_shadow_gives_the_sun(direction, elevation):
    parts = floor([0.5, 0.45, 0.4]) + painted(box((0, 0.8, 0), (0.2, 0.8, 0.2)), [0.1, 0.2, 0.1], 30)
    scene = render(parts, Shot(1.6, 6, 5, 55, (128, 128)), Daylight(direction, elevation))
    estimate = estimate_light(scene)
    assert estimate.confidence > 0.5
    assert estimate.direction == pytest.approx(direction, abs=20)
    assert estimate.elevation == pytest.approx(elevation, abs=10)
    assert estimate.light().softness < 0.3


def test_a_mirrored_scene_has_the_mirrored_light_and_torchs_seed_is_left_alone():
    scene, state = render_scene(1001, 70, 35, side=128, samples=4), torch.get_rng_state()
    reading._network.cache_clear()
    plain, mirrored = reading.read(scene), reading.read(scene.flip(-1))
    assert plain.direction == pytest.approx(70, abs=30)
    assert (mirrored.direction, mirrored.sun) == pytest.approx((-plain.direction, plain.sun), abs=0.01)
    assert torch.equal(torch.get_rng_state(), state)


def test_an_overcast_yard_gives_no_sun():
    assert estimate_light(render_scene(3, 0, 45, sunny=False, side=128)).light().softness > 0.7


def test_a_window_gives_its_side_and_a_blue_sky_a_hard_light():
    room, street = (flat_scene((0.3, 0.28, 0.25))[0].permute(2, 0, 1) for _ in range(2))
    room[:, 80:200, 320:380] = 1
    assert 30 < estimate_light(room).direction < 90
    street[:, :150] = torch.tensor([0.4, 0.6, 0.9])[:, None, None]
    assert estimate_light(street).light().softness < 0.2
    assert estimate_light(flat_scene((0.4, 0.6, 0.9))[0].permute(2, 0, 1)).light().softness > 0.7


@pytest.mark.parametrize(
    ("name", "direction"), [("desert_oil", 80), ("temple", 0), ("brick", -75), ("impressionism", -60)]
)
def test_plain_evidence_in_paintings_is_read(name, direction, subjectplop):
    estimate = estimate_light(from_pil(Image.open(subjectplop / "scenes" / f"{name}.jpg")))
    assert estimate.direction == pytest.approx(direction, abs=20)
    assert estimate.elevation < 52
