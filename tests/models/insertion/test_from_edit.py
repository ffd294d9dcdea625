"""Layers From Edit and Restyle. The answers are drawn; SAM 2.1 and DINOv2 are pretrained."""

from functools import cache

import pytest
import torch
from psd_tools import PSDImage
from torch.nn import functional as F

from magic_insert.benchmarks.common import load
from magic_insert.common.errors import MismatchError, ModelFileError, UnsupportedModelError
from magic_insert.compositing.filters import blur, dilate, resize
from magic_insert.compositing.geometry import Extent
from magic_insert.compositing.images import from_pil
from magic_insert.compositing.psd import save_psd
from magic_insert.models.host.weights import fingerprint
from magic_insert.models.insertion.carry import GONE, NO_SHADOW, REDRAWN
from magic_insert.models.insertion.editor import Editor
from magic_insert.models.insertion.from_edit import LEFT_OUT
from magic_insert.models.insertion.window import Window
from magic_insert.nodes.effects import CastShadow
from magic_insert.nodes.from_edit import LayersFromEdit
from magic_insert.nodes.layers import SplitLayers
from magic_insert.nodes.restyle import Restyle
from magic_insert.tools.comfyui import PACK
from magic_insert.tools.staged import overlap
from networks import family_inputs
from pictures import batch, figure, paste, textured

SHORE = load(PACK / "samples/magic-insert-scene.jpg")


def shadowed(composite, softness=0.02):
    """Its picture with a shadow to the right of its feet, and where that shadow is."""
    box, (x, y) = composite.subject_bounds, composite.extent.bounds.centres()
    patch = torch.hypot((x - box.right) / box.height / 0.6, (y - box.bottom) / box.height / 0.08) < 1
    patch = blur(patch.float()[None], softness * box.height) * (1 - composite.mask())
    return composite.render() * (1 - 0.45 * patch), patch[0]


def from_edit(composite, edited, **inputs):
    _, (result,), note = LayersFromEdit.execute(composite=(composite,), edited=batch(edited), **inputs).args
    return result, note


@cache
def on_the_shore():
    """A second subject pasted after a first, and the same as a model might repaint it: turned, and green."""
    scene = batch(resize(SHORE, Extent(900, 600)))
    first = paste(scene=scene, x=0.38, y=0.9, size=0.3)[2]
    other = figure()[[1, 0, 2, 3]]
    (given,), (repainted,) = (
        paste(batch(subject), scene, composite=first, y=0.9, size=0.3, **where)[2]
        for subject, where in ((figure(), {"x": 0.56}), (other, {"x": 0.53, "flip": True}))
    )
    return given, repainted


@pytest.mark.parametrize(
    "editor",
    [
        lambda picture: resize(picture, Extent(450, 300)),
        lambda picture: resize(picture, Extent(1024, 1024)),
        lambda picture: resize(picture[:, :, 150:750], Extent(512, 512)),
        lambda picture: F.pad(picture, (0, 0, 150, 150), value=1),
    ],
    ids=["smaller", "stretched", "cropped", "padded"],
)
def test_an_edit_of_any_size_and_shape_gives_the_shadow_and_leaves_the_scene(editor):
    given, _ = on_the_shore()
    wanted, patch = shadowed(given)
    result, note = from_edit(given, editor(wanted * 0.96 + 0.03))
    assert (result.render() - wanted).abs()[:, patch > 0.1].mean() < 3 / 255
    assert torch.equal(result.render()[:, :280], given.scene[:, :280])
    assert result.whole_subject is given.whole_subject
    assert note == "Compared the edit with the scene."


def test_a_small_subjects_shadow_stays_sharp_in_a_large_scene():
    (given,) = paste(scene=batch(resize(SHORE, Extent(2400, 1600))), y=0.9, size=0.05)[2]
    wanted, patch = shadowed(given, softness=0.005)
    assert (from_edit(given, wanted)[0].render() - wanted).abs()[:, patch > 0.1].mean() < 3 / 255


def test_a_drawn_shadow_stays_unless_the_edit_has_another():
    plain, _ = on_the_shore()
    (drawn,) = CastShadow.execute(composite=(plain,), light="manual", direction=90, shading=0).args[1]
    assert torch.equal(from_edit(drawn, drawn.render())[0].render(), drawn.render())
    result, note = from_edit(drawn, plain.render())
    assert NO_SHADOW in note
    assert torch.equal(result.render(), drawn.render())
    wanted, _ = shadowed(plain)
    assert (from_edit(drawn, wanted)[0].render() - wanted).norm() < 0.2 * (drawn.render() - wanted).norm()


def test_what_cannot_be_used_is_named():
    given, repainted = on_the_shore()
    with pytest.raises(MismatchError, match="`edited` does not show the scene"):
        from_edit(given, textured()[0].movedim(-1, 0))
    with pytest.raises(ModelFileError, match="`take_subject` needs the selection model"):
        from_edit(given, given.render(), take_subject=True)
    with pytest.raises(MismatchError, match="`mask` is 64x64"):
        from_edit(given, given.render(), mask=torch.zeros(1, 64, 64))
    assert LEFT_OUT in from_edit(given, shadowed(repainted)[0])[1]
    result, note = from_edit(given, given.scene, mask=torch.zeros(1, 600, 900))
    assert GONE in note
    assert result.whole_subject is given.whole_subject


def check_replaced(result, tmp_path):
    given, repainted = on_the_shore()
    (wanted, patch), found = shadowed(repainted), result.render()
    assert overlap(result.mask(), repainted.mask()) > 0.93
    vacated = (given.mask() > 0.5) & ~dilate(repainted.mask() > 0, 3)
    assert vacated.sum() > 1000
    assert (found - wanted).abs()[:, vacated[0]].max() < 0.12
    assert (found - wanted).abs()[:, patch > 0.1].mean() < 5 / 255
    assert torch.equal(found[:, :, :250], given.scene[:, :, :250])
    assert result.others is given.others
    assert not (result.mask() * given.others[0].mask()).any()
    assert result.subject_bounds == result.whole_subject.bounds
    assert torch.equal(SplitLayers.execute(composite=(result,)).args[4], batch(found))
    save_psd(result, tmp_path / "a.psd")
    document = PSDImage.open(tmp_path / "a.psd")
    assert (from_pil(document.composite(force=True))[:3] - found).abs().max() < 3 / 255


def test_a_subject_is_taken_by_the_artists_mask(tmp_path):
    given, repainted = on_the_shore()
    edited, mask = (resize(each, Extent(1200, 800)) for each in (shadowed(repainted)[0], repainted.mask()))
    check_replaced(from_edit(given, edited, mask=mask)[0], tmp_path)


@pytest.mark.parametrize(
    "where",
    [{"x": 0.0, "y": 0.3}, {"x": 1.0, "y": 1.2}, {"size": 0.02}, {"size": 4.0, "y": 2.5}, {"rotation": 70}],
)
def test_a_subject_in_a_corner_or_of_an_extreme_size_is_taken_where_it_is(where):
    post = torch.zeros(1, 203, 301)
    post[:, :, 160:170] = 1
    (given,) = paste(scene=textured(301, 203), occlusion=post, **where)[2]
    edited = torch.lerp(given.render(), torch.ones(()), given.mask())
    result, _ = from_edit(given, edited, mask=given.mask())
    assert (result.mask() - given.mask()).abs().max() < 0.01
    assert (result.render() - edited)[:, given.mask()[0] > 0.9].abs().max() < 0.1
    assert torch.equal(result.render()[:, :, 160:170], given.scene[:, :, 160:170])


@torch.inference_mode()
def test_restyle_replaces_the_paste_and_brings_the_shadow(pretrained, monkeypatch, tmp_path):
    given, repainted = on_the_shore()
    window = Window.around(given, 512)
    assert window.extent.height > window.bounds.height  # it is painted close up
    monkeypatch.setattr(Editor, "edit", lambda *_: window.take(shadowed(repainted)[0]) * 1.04 - 0.03)
    _, (result,), note = Restyle.execute(composite=(given,), **family_inputs("flux2"), resolution=512).args
    assert note == "Painted at 512 px, with denoise 1."
    check_replaced(result, tmp_path)


@pytest.mark.parametrize("family", ["flux2", "sdxl"])
@torch.inference_mode()
def test_restyle_runs_the_hosts_sampler_and_refuses_its_noise(family, pretrained):
    (given, _), inputs, calls = on_the_shore(), family_inputs(family), []

    def record(run, call):
        calls.append(call)
        return run(call["input"], call["timestep"], **call["c"])

    model, before = inputs["model"], fingerprint(inputs["model"])
    model.set_model_unet_function_wrapper(record)
    _, (result,), note = Restyle.execute(composite=(given,), **inputs, steps=2, resolution=96).args
    assert REDRAWN in note
    assert result.whole_subject is given.whole_subject
    assert not result.shadow.bounds.empty
    assert (fingerprint(model), "denoise_mask_function" in model.model_options) == (before, False)
    if family == "flux2":
        crop, original = calls[0]["c"]["ref_latents"]
        wanted = inputs["vae"].encode(batch(Window.around(given, 96).picture))
        assert torch.allclose(crop, model.model.process_latent_in(wanted), atol=1e-4)
        assert original.shape[-2] > original.shape[-1]  # the upright cut-out
        assert "reference_latents" not in inputs["positive"][0][1]
    else:
        assert 1 < calls[0]["timestep"][0] < 5  # part of the way to SDXL's 14.6


def test_restyle_refuses_an_inpainting_model(pretrained):
    with pytest.raises(UnsupportedModelError, match="for inpainting"):
        Restyle.execute(composite=on_the_shore()[:1], **family_inputs("inpainting"))
