"""Several subjects in one scene."""

import itertools

import pytest
import torch

from magic_insert.common.errors import MismatchError
from magic_insert.nodes.effects import CastShadow
from magic_insert.nodes.layers import Flatten
from pictures import batch, drawn, flat_scene, noise_scene, paste

SCENE = flat_scene()
RED, GREEN, BLUE = (
    batch(drawn((60, 100), lambda pen, c=c: pen.ellipse((0, 0, 600, 1000), c)))
    for c in ("#f00", "#0f0", "#00f")
)


def stacked(*subjects, scene=SCENE):
    composite = None
    for subject, inputs in subjects:
        image, mask, composite = paste(subject, scene, composite=composite, **inputs)
    return image, mask, composite


def colour_at(image, x, y):
    return image[0, round(400 * y), round(400 * x)].round().tolist()


def test_the_order_of_pasting_does_not_matter():
    subjects = [(RED, {"x": 0.4, "y": 0.9}), (GREEN, {"x": 0.5, "y": 0.8}), (BLUE, {"x": 0.6, "y": 0.7})]
    first, *rest = (stacked(*each)[0] for each in itertools.permutations(subjects))
    assert all(torch.equal(first, other) for other in rest)
    assert [colour_at(first, x, 0.6) for x in (0.45, 0.58)] == [[1, 0, 0], [0, 1, 0]]


@pytest.mark.parametrize(
    ("near", "far", "red_shows"),
    [
        ("by feet", "by feet", True),
        ("by feet", "in front", False),
        ("behind", "by feet", False),
        ("in front", "in front", False),
        ("behind", "behind", True),
    ],
)
def test_order_overrides_the_feet(near, far, red_shows):
    image, mask, _ = stacked((RED, {"y": 0.9, "order": near}), (GREEN, {"y": 0.8, "order": far}))
    assert colour_at(image, 0.5, 0.6) == ([1, 0, 0] if red_shows else [0, 1, 0])
    assert mask[0, 240, 200] == (not red_shows)


@pytest.mark.parametrize(("first", "second"), [(0.9, 0.6), (0.82, 0.9)])
def test_no_shadow_lies_on_another_subject(first, second):
    plain, _, composite = stacked((RED, {"y": first}), (GREEN, {"x": 0.55, "y": second}))
    towards = {"direction": 155 if second > first else 0, "elevation": 12}
    image, (lit,) = CastShadow.execute(
        composite=composite, light="manual", softness=0, reflection=1, **towards
    ).args
    red = (plain == torch.tensor([1.0, 0, 0])).all(-1) & (lit.mask() == 0)
    assert lit.effect_strength().over(lit.extent.bounds)[red].max() > 0.3
    assert torch.equal(image[red], plain[red])


def test_two_shadows_of_one_sun_are_no_darker_than_one():
    sun = {"light": "manual", "direction": 90, "elevation": 15, "softness": 0}
    one, composite = CastShadow.execute(composite=stacked((RED, {"x": 0.9}))[2], **sun).args
    two, _ = CastShadow.execute(composite=paste(GREEN, SCENE, composite=composite, x=0.8)[2]).args
    assert one[0, 300:, 100:160].min() < 0.5
    assert two[0, 300:, 100:160].min() == pytest.approx(float(one[0, 300:, 100:160].min()), abs=0.03)


def test_occlusion_depth_and_light_are_set_once():
    painted, depth = torch.zeros(1, 400, 400), torch.linspace(0, 0.8, 400)[:, None].repeat(1, 400)
    painted[:, :, 270:280], depth[100:, 300:320] = 1, 1
    composite = stacked((RED, {"x": 0.2, "occlusion": painted, "depth": batch(depth.expand(3, -1, -1))}))[2]
    composite = CastShadow.execute(composite=composite, light="manual", direction=33).args[1]
    _, mask, second = paste(GREEN, SCENE, composite=composite, x=0.73, y=0.8)
    assert mask[0, 230, [275, 290, 310]].tolist() == [0, 1, 0]
    assert CastShadow.execute(composite=second).args[1][0].sun == composite[0].sun
    own = paste(GREEN, SCENE, composite=composite, x=0.73, y=0.8, occlusion=torch.zeros(1, 64, 64))[1]
    assert own[0, 230, [275, 290, 310]].tolist() == [1, 1, 0]


def test_the_scene_may_be_bare_or_the_earlier_picture_but_no_other():
    scene = noise_scene(400, 400)
    image, composite = CastShadow.execute(composite=paste(RED, scene)[2]).args
    bare, whole = (paste(GREEN, each, composite=composite, y=0.8)[0] for each in (scene, image.clone()))
    assert torch.equal(bare, whole)
    for other in (1 - image, flat_scene(width=300)):
        with pytest.raises(MismatchError, match="`scene`"):
            paste(GREEN, other, composite=composite)


def test_without_a_composite_the_earlier_picture_is_a_flat_scene():
    first = paste(RED, SCENE, y=0.9)[0]
    image, mask, composite = paste(GREEN, first, y=0.8)
    assert colour_at(image, 0.5, 0.6) == [0, 1, 0]
    assert torch.equal(image[mask == 0], first[mask == 0])
    assert torch.equal(Flatten.execute(composite=composite).args[0], image)


def test_batches_pair_up_with_the_stack():
    composite = paste(torch.cat([RED, BLUE]), SCENE, x=0.2)[2]
    images = paste(GREEN, SCENE, composite=composite)[0]
    assert [colour_at(image[None], 0.2, 0.6) for image in images] == [[1, 0, 0], [0, 0, 1]]
    with pytest.raises(MismatchError, match="`composite` has 2"):
        paste(GREEN, SCENE.expand(3, -1, -1, -1), composite=composite)
