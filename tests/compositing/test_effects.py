import pytest
import torch
from PIL import Image

from magic_insert.benchmarks.quality import palette_distance
from magic_insert.compositing.filters import blur, luma
from magic_insert.compositing.geometry import Bounds
from magic_insert.compositing.images import from_pil
from magic_insert.compositing.lighting import estimate_light
from magic_insert.nodes.effects import CastShadow, Harmonize
from magic_insert.tools.rendered import render_scene
from pictures import batch, drawn, figure, flat_scene, noise_scene, paste


def harmonized(subject, scene, strength=1.0, **where):
    return Harmonize.execute(composite=paste(subject, scene, **where)[2], strength=strength).args[1][0]


def disc(colours):
    return batch(
        torch.cat(
            [
                colours.expand(3, 256, 256),
                drawn((256, 256), lambda pen: pen.ellipse((0, 0, 999, 999), "white"))[3:],
            ]
        )
    )


def core(composite):
    height, width = composite.visible_subject.pixels.shape[1:]
    return composite.visible_subject.pixels[:3, height // 4 : -height // 4, width // 4 : -width // 4]


def test_full_strength_reaches_the_authors_palette_distance(subjectplop):
    subjects, scenes = sorted(subjectplop.glob("subjects/*")), sorted(subjectplop.glob("scenes/*"))
    pairs = [
        [batch(from_pil(Image.open(path))) for path in pair] for pair in zip(subjects, scenes, strict=False)
    ]
    assert sum(palette_distance(harmonized(*pair)) for pair in pairs) / len(pairs) <= 5.5


def test_more_strength_is_nearer_the_palette():
    scene = batch(render_scene(1, 60, 40))
    distances = [
        palette_distance(harmonized(batch(figure()), scene, strength)) for strength in (0, 0.3, 0.7, 1)
    ]
    assert distances == sorted(distances, reverse=True)


def test_a_gradient_does_not_band_in_a_scene_of_two_colours():
    scene = flat_scene((0.9, 0.8, 0.1))
    scene[:, :60] = torch.tensor([0.1, 0.2, 0.6])
    row = core(harmonized(disc(torch.linspace(0, 1, 256)), scene, size=0.64))[:, 60]
    assert row.diff().abs().max() < 0.04
    assert luma(row).diff().min() > -0.005


def test_haze_lifts_the_blacks_and_night_dims_the_whites():
    assert core(harmonized(disc(torch.tensor(0.0)), flat_scene((0.7, 0.72, 0.75)))).mean() > 0.25
    assert core(harmonized(disc(torch.tensor(1.0)), flat_scene((0.05, 0.06, 0.12)))).mean() < 0.65


def test_the_side_towards_the_light_is_brighter():
    scene = torch.linspace(0.1, 0.9, 400)[None, None, :, None].repeat(1, 400, 1, 3)
    body = core(harmonized(disc(torch.tensor(0.5)), scene))
    assert body[..., -10:].mean() > body[..., :10].mean() + 0.03


def test_grain_and_softness_follow_the_scene():
    grainy = flat_scene() + 0.06 * (noise_scene(400, 400)[..., :1] - 0.5)
    plain, rough = (
        core(harmonized(disc(torch.tensor(0.5)), scene)).diff().std() for scene in (flat_scene(), grainy)
    )
    assert plain < 0.003
    assert rough == pytest.approx(float(grainy.diff(dim=2).std()), rel=0.3)

    checks = ((torch.arange(800) // 50 + torch.arange(800)[:, None] // 50) % 2).float().expand(3, -1, -1)
    crisp, soft = (
        harmonized(batch(figure(512)), batch(s), size=0.8).visible_subject.pixels[3].diff().abs().max()
        for s in (checks, blur(checks, 4))
    )
    assert soft < 0.7 * crisp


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
