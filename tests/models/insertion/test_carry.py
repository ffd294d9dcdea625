"""What comes back from a model: all that is the subject's, with no new edge, and nothing else."""

import pytest
import torch

from magic_insert.compositing.crop import Crop
from magic_insert.compositing.filters import blur, dilate
from magic_insert.models.insertion.carry import CUT_SHORT, NO_SHADOW, REDRAWN, carry_back
from magic_insert.models.insertion.editor import Editor
from magic_insert.models.insertion.window import Window
from magic_insert.nodes.effects import CastShadow
from magic_insert.nodes.insert import BootstrappedInsert
from networks import family_inputs
from pictures import noise_scene, paste, textured

SCENE = textured(900, 600)
(PLAIN,) = paste(scene=SCENE, x=0.2, y=0.6, size=0.2)[2]  # its feet are at (180, 360), and it is 120 px tall
WHOLE = Window.of(PLAIN, Crop(PLAIN.extent.bounds, PLAIN.extent))


def patch(x, y, width, height, softness=3):
    across, down = PLAIN.extent.bounds.centres()
    inside = torch.hypot((across - x) / width, (down - y) / height) < 1
    return blur(inside.float()[None], softness) * (1 - PLAIN.mask())


def as_a_model(picture):
    """With a tone curve, a cast and blotches of about three levels, as in real diffusion output."""
    blotches = blur(torch.randn(picture.shape, generator=torch.Generator().manual_seed(0)), 12)
    return picture**1.15 + torch.tensor([0.02, 0, -0.01])[:, None, None] + blotches * (0.008 / blotches.std())


@pytest.mark.parametrize(
    "shape",
    [(480, 360, 330, 14), (170, 480, 25, 120), (420, 200, 40, 70)],
    ids=["long", "reflection", "wall"],
)
def test_an_effect_comes_back_however_far_it_reaches(shape):
    effect = patch(*shape)
    found = carry_back(WHOLE, as_a_model(WHOLE.picture * (1 - 0.4 * effect))).composite.render()
    lost = WHOLE.picture - found
    assert lost[:, effect[0] > 0.5].sum() / (WHOLE.picture * 0.4 * effect)[:, effect[0] > 0.5].sum() > 0.95
    assert not lost[:, ~dilate(effect > 0.01, 90)[0]].any()


def test_a_soft_shadow_fades_out_with_no_edge():
    darker = WHOLE.picture * (1 - 0.35 * patch(230, 370, 90, 40, softness=35))
    output = as_a_model(darker)
    ours, models = (
        torch.hypot(*torch.gradient(blur((each - WHOLE.picture).mean(0, keepdim=True), 3)[0]))[None] * 255
        for each in (carry_back(WHOLE, output).composite.render(), output)
    )
    assert ours.max() > 0.2
    assert ((ours > dilate(models, 2) + 0.2) & ~dilate(PLAIN.mask() > 0, 12)).sum() < 20


@pytest.mark.parametrize("colour", [0.05, 0.95])
def test_a_new_thing_elsewhere_is_left_out(colour):
    shadowed, thing = WHOLE.picture * (1 - 0.4 * patch(220, 360, 70, 14)), patch(700, 450, 50, 40, 0.5)
    found = carry_back(
        WHOLE, as_a_model(torch.lerp(shadowed, torch.tensor(colour), thing))
    ).composite.render()
    assert torch.equal(found[:, :, 450:], WHOLE.picture[:, :, 450:])
    assert (found - WHOLE.picture).min() < -0.1


@torch.inference_mode()
def inserted(composite, answer, monkeypatch):
    monkeypatch.setattr(Editor, "edit", lambda _, picture, *__: answer(picture))
    _, (result,), note = BootstrappedInsert.execute(
        composite=(composite,), **family_inputs("flux2"), resolution=384
    ).args
    return result, note


@pytest.mark.parametrize(
    ("answer", "doubt"), [(as_a_model, NO_SHADOW), (lambda _: noise_scene(seed=1)[0].movedim(-1, 0), REDRAWN)]
)
def test_with_no_shadow_from_the_model_the_subject_does_not_float(answer, doubt, monkeypatch):
    (drawn,) = CastShadow.execute(composite=(PLAIN,), light="manual").args[1]
    result, note = inserted(drawn, answer, monkeypatch)
    assert doubt in note
    assert torch.equal(result.render(), drawn.render())
    assert inserted(PLAIN, answer, monkeypatch)[0].shadow.pixels.min() < 0.8


def test_a_shadow_that_leaves_the_crop_is_painted_again_wider(monkeypatch):
    wanted = WHOLE.picture * (1 - 0.4 * (effect := patch(300, 360, 150, 14)))
    windows = [Window.around(PLAIN, 384, reach) for reach in (1, 4)]
    assert CUT_SHORT in carry_back(windows[0], windows[0].take(wanted)).doubts
    result, note = inserted(PLAIN, lambda _: windows.pop(0).take(wanted), monkeypatch)
    assert note == "Painted at 384 px, with denoise 1."
    assert (result.render() - wanted).abs()[:, effect[0] > 0.5].mean() < 3 / 255
