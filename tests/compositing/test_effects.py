import pytest
import torch

from magic_insert.compositing.filters import luma
from magic_insert.compositing.geometry import Bounds
from magic_insert.compositing.lighting import estimate_light
from magic_insert.nodes.effects import CastShadow
from magic_insert.tools.rendered import render_scene
from pictures import batch, drawn, flat_scene, noise_scene, paste


def shadow_of(subject=None, scene=None, **inputs):
    """The composite, and how much light the floor loses. The feet are at (200, 240)."""
    composite = paste(subject, scene, y=0.6, size=0.4)[2]
    (result,) = CastShadow.execute(composite=composite, **{"light": "manual"} | inputs).args[1]
    return result, 1 - luma(result.shadow.over(result.extent.bounds))[0]


def centre(darkness):
    return [float((darkness.sum(axis) * torch.arange(400)).sum() / darkness.sum()) for axis in (0, 1)]


def test_the_shadow_falls_away_from_the_light_and_grows_as_it_sinks():
    x, y = centre(shadow_of(elevation=90)[1])
    right, left, behind, front = (centre(shadow_of(direction=angle)[1]) for angle in (90, -90, 0, 180))
    assert right[0] < x - 20 < x + 20 < left[0]
    assert front[1] < y - 5 < y + 5 < behind[1]
    assert centre(shadow_of(direction=90, elevation=25)[1])[0] < right[0] - 10


def test_the_shadow_softens_and_fades_with_distance():
    pole = batch(drawn((200, 200), lambda pen: pen.ellipse((450, 0, 550, 999), "red")))
    darkness = shadow_of(pole, direction=-90, elevation=45)[1]
    near, far = darkness[:, 245], darkness[:, 325]
    assert 0.02 < far.max() < 0.8 * near.max()
    assert far.diff().abs().max() / far.max() < near.diff().abs().max() / near.max()


def test_each_foot_has_its_own_contact_shadow_at_its_own_depth():
    def draw(pen):
        pen.rectangle((0, 0, 999, 450), "brown")
        for left, bottom in ((20, 999), (300, 930), (620, 980), (900, 880)):
            pen.rectangle((left, 400, left + 70, bottom), "brown")

    darkness = shadow_of(batch(drawn((400, 400), draw)), elevation=90)[1]
    feet = [
        darkness[round(80 + 0.16 * bottom), round(120 + 0.16 * (left + 35))]
        for left, bottom in ((20, 999), (300, 930), (620, 980), (900, 880))
    ]
    assert min(feet) > 0.55
    assert darkness[233, 197] < min(feet) - 0.1


def test_the_shadow_has_the_colour_of_the_scenes_own():
    for shade, cool in (((0.2, 0.25, 0.5), True), ((0.45, 0.25, 0.15), False)):
        scene = flat_scene((0.8, 0.8, 0.8))
        scene[:, 200:260, 40:130] = torch.tensor(shade)
        red, _, blue = shadow_of(scene=scene)[0].shadow.pixels.mean((1, 2))
        assert (blue > red) == cool


def test_lift_parts_the_shadow_from_the_feet():
    darkness = shadow_of(elevation=90, lift=0.5)[1]
    assert darkness[:255].max() == 0
    assert centre(darkness)[1] == pytest.approx(320, abs=8)


def test_a_reflection_mirrors_blurs_and_fades():
    def mirrored(**inputs):
        return shadow_of(scene=flat_scene((0, 0, 0)), **{"strength": 0, "reflection": 1} | inputs)[0].render()

    perfect = mirrored(roughness=0, falloff=0)
    assert (perfect[:, 243:397] - perfect[:, 83:237].flip(1)).abs().mean() < 0.003
    assert (
        mirrored(roughness=1, falloff=0)[:, 330:].diff().abs().max()
        < 0.3 * perfect[:, 330:].diff().abs().max()
    )
    faded = mirrored(roughness=0)
    assert faded[:, 350:].sum() < 0.2 * perfect[:, 350:].sum()
    assert faded[:, 243:255].sum() > 0.7 * perfect[:, 243:255].sum()


def test_strength_zero_casts_nothing_and_a_second_node_replaces_the_first():
    first = shadow_of(reflection=0.5)[0]
    (second,) = CastShadow.execute(composite=(first,), strength=0).args[1]
    assert torch.equal(second.render(), paste(y=0.6, size=0.4)[0][0].permute(2, 0, 1))


def test_the_light_estimate_finds_the_side():
    found = [
        (estimate_light(render_scene(seed, angle, 35)), angle)
        for seed in range(500, 512)
        for angle in (-75, 100)
    ]
    sure = [estimate.direction * angle > 0 for estimate, angle in found if estimate.confidence > 0.5]
    assert len(sure) >= 16
    assert sum(sure) >= 0.9 * len(sure)


@pytest.mark.parametrize(
    "scene", [flat_scene(), noise_scene(400, 400), batch(render_scene(3, 0, 45, sunny=False, side=400))]
)
def test_weak_evidence_gives_a_soft_shadow_under_the_subject(scene):
    light = estimate_light(scene[0].permute(2, 0, 1)).light()
    assert light.elevation > 65
    assert light.softness > 0.7
    box = Bounds.around(shadow_of(scene=scene, light="auto")[1] > 0.15)
    assert box.left > 120
    assert box.right < 280
