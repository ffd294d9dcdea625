import pytest

from magic_insert.compositing.geometry import Bounds
from magic_insert.compositing.lighting import estimate_light
from magic_insert.nodes.effects import CastShadow
from pictures import flat_scene, noise_scene, paste


@pytest.mark.parametrize("scene", [flat_scene(), noise_scene(400, 400)])
def test_weak_evidence_gives_a_soft_shadow_under_the_subject(scene):
    light = estimate_light(scene[0].permute(2, 0, 1)).light()
    assert light.elevation > 55
    assert light.softness > 0.7
    (result,) = CastShadow.execute(composite=paste(scene=scene, y=0.6, size=0.4)[2]).args[1]
    box = Bounds.around(result.shadow.over(result.extent.bounds).amin(0) < 0.85)
    assert 120 < box.left < box.right < 280
