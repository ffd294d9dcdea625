"""Bootstrapped Insert. Stand-in outputs have a known answer; the last tests run the host's real sampler."""

import pytest
import torch

from magic_insert.compositing.filters import blur, resize, sample
from magic_insert.compositing.geometry import Extent
from magic_insert.compositing.window import Window
from magic_insert.models.errors import UnsupportedModelError
from magic_insert.nodes.effects import CastShadow
from magic_insert.nodes.insert import BootstrappedInsert
from networks import build_clip, build_model, build_vae, encode, probe
from pictures import batch, flat_scene, noise_scene, paste


def textured(width=640, height=560):
    coarse = resize(noise_scene(40, 35)[0].permute(2, 0, 1), Extent(width, height), "bicubic")
    return (0.25 + 0.4 * batch(coarse) + 0.1 * noise_scene(width, height)).clamp(0, 1)


def composite_in(scene, **where):
    return paste(scene=scene, **{"y": 0.62, "size": 0.3} | where)[2][0]


def moved(picture, shift, zoom):
    width, height = extent = Extent.of(picture)
    x, y = extent.bounds.centres()
    return sample(
        picture,
        (x - width / 2) / zoom + width / 2 - shift,
        (y - height / 2) / zoom + height / 2 + shift,
        "bicubic",
        "border",
    )


def test_drift_alone_leaves_no_patch():
    for scene in (flat_scene((0.5, 0.5, 0.5)), textured()):
        window = Window.around(composite := composite_in(scene), 256)
        assert torch.equal(window.relit(window.picture * 0.97 + 0.035).render(), composite.render())


def test_a_model_that_changes_nothing_changes_nothing():
    checks = ((torch.arange(604) // 2 + torch.arange(644)[:, None] // 2) % 2).float()
    (composite,) = CastShadow.execute(composite=(composite_in(batch(checks.expand(3, -1, -1))),)).args[1]
    window = Window.around(composite, 512)
    with_alpha = torch.cat([window.picture, window.picture[:1]])
    assert torch.equal(window.relit(with_alpha).render(), composite.render())


@pytest.mark.parametrize(("shift", "zoom"), [(3, 1), (0, 1.01), (-2, 0.99)])
def test_a_moved_output_leaves_no_ghosts(shift, zoom):
    window = Window.around(composite := composite_in(textured()), 512)
    assert (
        window.relit(moved(window.picture, shift, zoom)).render() - composite.render()
    ).abs().max() <= 2 / 255


@pytest.mark.parametrize("towards", [0.0, 1.0], ids=["shadow", "light"])
def test_a_known_effect_comes_back_through_drift_shift_and_noise(towards):
    composite = composite_in(textured())
    x, y = composite.extent.bounds.centres()
    patch = blur((torch.hypot((x - 360) / 80, (y - 365) / 22) < 1).float()[None], 5)
    patch = patch * (1 - composite.mask())
    wanted = torch.lerp(composite.render(), torch.tensor(towards), 0.4 * patch)
    window = Window.around(composite, 512)
    output = moved(resize(window.bounds.crop(wanted), Extent.of(window.picture)), 2, 1.005) * 1.03 - 0.03
    output += 0.01 * torch.randn(output.shape, generator=torch.Generator().manual_seed(0))

    result = window.relit(output)
    found = result.render()
    assert (found - wanted).abs()[:, patch[0] > 0.02].mean() < 2 / 255
    far = torch.hypot((x - 360) / 125, (y - 365) / 65) > 1
    assert torch.equal(found[:, far], composite.render()[:, far])
    assert result.body is composite.body
    unused = result.shadow if towards else result.light
    assert (unused.over(composite.extent.bounds) - unused.blank).abs().max() < 0.06


def test_a_model_can_take_back_the_drawn_shadow():
    plain = composite_in(textured())
    window = Window.around(
        CastShadow.execute(composite=(plain,), light="manual", elevation=70).args[1][0], 512
    )
    result = window.relit(Window.around(plain, 512).picture)
    assert (result.render() - plain.render()).abs().mean() < 0.2 * (
        window.composite.render() - plain.render()
    ).abs().mean()


def test_an_effect_never_ends_at_the_crop():
    window = Window.around(composite := composite_in(flat_scene(width=900, height=900), size=0.2), 256)
    output = window.picture.clone()
    output[:, 120:150] *= 0.4  # right across
    darkness = 1 - window.relit(output).shadow.over(composite.extent.bounds)
    assert darkness.max() > 0.5
    assert darkness[:, :, : window.bounds.left + 2].max() == 0
    assert darkness[:, :, : composite.figure.left - 8].diff().abs().max() < 0.04


@pytest.mark.parametrize("family", ["sdxl", "sd15"])
def test_a_real_pass_changes_only_the_ground(family):
    with torch.inference_mode():
        model, clip, composite = build_model(family), build_clip(family), composite_in(textured())
        inputs = {
            "model": model,
            "vae": build_vae(),
            "positive": encode(clip, "a shadow"),
            "steps": 2,
            "resolution": 96,
        }
        before = probe(model, clip)
        image, (result,) = BootstrappedInsert.execute(composite=(composite,), **inputs).args
        again = BootstrappedInsert.execute(composite=(composite,), **inputs).args[0]
    same = (composite.mask() == 1) | (torch.arange(560)[:, None] < composite.figure.top)
    assert torch.equal(image[same], batch(composite.render())[same])
    assert torch.equal(image, again)
    assert torch.equal(image, batch(result.render()))
    assert torch.equal(probe(model, clip), before)


def test_another_family_is_refused_by_name():
    with pytest.raises(UnsupportedModelError, match="inpainting"):
        BootstrappedInsert.execute(composite=(composite_in(textured()),), model=build_model(in_channels=9))
