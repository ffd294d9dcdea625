"""Bootstrapped Insert. Stand-in outputs have a known answer; the last tests run the host's real sampler."""

import pytest
import torch
from comfy_extras.nodes_flux import Flux2Scheduler
from torch.nn.functional import max_pool2d

from magic_insert.benchmarks.toy_world import Pixels
from magic_insert.common.errors import UnsupportedModelError
from magic_insert.compositing.filters import blur, sample
from magic_insert.compositing.geometry import Extent
from magic_insert.models.host import sampling
from magic_insert.models.host.weights import fingerprint
from magic_insert.models.insertion.carry import carry_back
from magic_insert.models.insertion.editor import Editor
from magic_insert.models.insertion.window import Window
from magic_insert.nodes.effects import CastShadow
from magic_insert.nodes.insert import BootstrappedInsert
from networks import build_clip, build_model, build_vae, edit_text, family_inputs, probe
from pictures import batch, flat_scene, paste, textured


def composite_in(scene, **where):
    return paste(scene=scene, **{"y": 0.62, "size": 0.3} | where)[2][0]


def relit(window, output, relight=0):
    return carry_back(window, output, relight).composite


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
        assert torch.equal(relit(window, window.picture * 0.97 + 0.035).render(), composite.render())


def test_drift_does_not_tint_a_shadow():
    """Drift alone is also dropped as noise, so it takes a real effect to show that it was taken out."""
    window = Window.around(composite := composite_in(textured()), 256)
    x, y = composite.extent.bounds.centres()
    patch = (torch.hypot((x - 380) / 70, (y - 375) / 22) < 1).float()
    output = window.take(composite.render() * (1 - 0.5 * patch))
    drifted = output * torch.tensor([0.9, 1, 1.1])[:, None, None] + 0.02
    shadow = relit(window, drifted).shadow.over(composite.extent.bounds)
    assert (shadow[:, 370:380, 370:420] - 0.5).abs().max() < 0.03


def test_a_model_that_changes_nothing_changes_nothing():
    checks = ((torch.arange(604) // 2 + torch.arange(644)[:, None] // 2) % 2).float()
    (composite,) = CastShadow.execute(composite=(composite_in(batch(checks.expand(3, -1, -1))),)).args[1]
    window = Window.around(composite, 512)
    with_alpha = torch.cat([window.picture, window.picture[:1]])
    assert torch.equal(relit(window, with_alpha).render(), composite.render())


@pytest.mark.parametrize(("shift", "zoom"), [(3, 1), (0, 1.01), (-2, 0.99)])
def test_a_moved_output_leaves_no_ghosts(shift, zoom):
    window = Window.around(composite := composite_in(textured()), 512)
    assert (
        relit(window, moved(window.picture, shift, zoom)).render() - composite.render()
    ).abs().max() <= 2 / 255


@pytest.mark.parametrize("towards", [0.0, 1.0], ids=["shadow", "light"])
def test_a_known_effect_comes_back_through_drift_shift_and_noise(towards):
    composite = composite_in(textured())
    x, y = composite.extent.bounds.centres()
    patch = blur((torch.hypot((x - 360) / 80, (y - 365) / 22) < 1).float()[None], 5)
    patch = patch * (1 - composite.mask())
    wanted = torch.lerp(composite.render(), torch.tensor(towards), 0.4 * patch)
    window = Window.around(composite, 512)
    output = moved(window.take(wanted), 2, 1.005) * 1.03 - 0.03
    output += 0.01 * torch.randn(output.shape, generator=torch.Generator().manual_seed(0))

    result = relit(window, output)
    found = result.render()
    assert (found - wanted).abs()[:, patch[0] > 0.02].mean() < 2 / 255
    far = torch.hypot((x - 360) / 125, (y - 365) / 65) > 1
    assert torch.equal(found[:, far], composite.render()[:, far])
    assert result.whole_subject is composite.whole_subject
    unused = result.shadow if towards else result.light
    assert (unused.over(composite.extent.bounds) - unused.blank).abs().max() < 0.06


def test_a_model_can_take_back_the_drawn_shadow():
    plain = composite_in(textured())
    window = Window.around(
        CastShadow.execute(composite=(plain,), light="manual", elevation=50, shading=0).args[1][0], 512
    )
    result = relit(window, Window.around(plain, 512).picture)
    left, drawn = ((each.render() - plain.render()).norm() for each in (result, window.composite))
    assert left < 0.2 * drawn


def test_an_effect_never_ends_at_the_crop():
    window = Window.around(composite := composite_in(flat_scene(width=900, height=900), size=0.2), 256)
    output = window.picture.clone()
    output[:, 120:150] *= 0.4  # right across
    darkness = 1 - relit(window, output).shadow.over(composite.extent.bounds)
    assert darkness.max() > 0.5
    assert darkness[:, :, : window.bounds.left + 2].max() == 0
    assert darkness[:, :, : composite.subject_bounds.left - 8].diff().abs().max() < 0.04


def test_relight_gives_the_subject_its_share_of_the_change():
    window = Window.around(composite := composite_in(textured()), 256)
    output = window.picture * (1 - 0.4 * window.alpha)
    solid = composite.whole_subject.pixels[3] == 1
    for relight, gain in ((0, 1), (0.5, 0.6**0.5), (1, 0.6)):
        subject = relit(window, output, relight).whole_subject
        assert torch.equal(subject.pixels[3], composite.whole_subject.pixels[3])
        assert (subject.pixels[:3] - gain * composite.whole_subject.pixels[:3])[:, solid].abs().mean() < 0.015


@pytest.mark.parametrize("family", ["sdxl", "sd15", "inpainting", "flux2", "kontext", "qwen"])
@torch.inference_mode()
def test_a_real_pass_changes_only_the_ground(family, monkeypatch):
    """Random weights give noise, which is rightly dropped. So their output is turned into a shadow."""
    outputs, edit = [], Editor.edit

    def as_a_shadow(self, picture, *rest):
        outputs.append(edit(self, picture, *rest))
        darker = picture.clone()
        darker[:, 23:30, 20:44] *= 0.5 + 0.1 * outputs[-1].mean()
        return darker

    monkeypatch.setattr(Editor, "edit", as_a_shadow)
    composite, inputs = composite_in(textured()), family_inputs(family) | {"steps": 2, "resolution": 64}
    before, clip = fingerprint(inputs["model"]), build_clip(family) if family in ("sdxl", "sd15") else None
    output = clip and probe(inputs["model"], clip)
    image, (result,), _ = BootstrappedInsert.execute(composite=(composite,), **inputs).args
    again = BootstrappedInsert.execute(composite=(composite,), **inputs).args[0]
    same = (composite.mask() == 1) | (torch.arange(560)[:, None] < composite.subject_bounds.top)
    assert torch.equal(image[same], batch(composite.render())[same])
    assert (image / batch(composite.render())).min() < 0.7
    assert torch.equal(image, again)
    BootstrappedInsert.execute(composite=(composite,), **inputs, seed=1)
    assert [torch.equal(each, outputs[0]) for each in outputs] == [True, True, False]
    assert torch.equal(image, batch(result.render()))
    assert fingerprint(inputs["model"]) == before
    if clip:  # a fingerprint reads only part of each weight
        assert torch.equal(probe(inputs["model"], clip), output)
    assert inputs["positive"][0][1].keys() <= {"pooled_output"}


@pytest.mark.parametrize("family", ["flux2", "inpainting"])
@torch.inference_mode()
def test_the_model_is_shown_the_shadowless_composite(family):
    plain, inputs, calls = composite_in(textured()), family_inputs(family), []

    def record(run, call):
        calls.append((call["timestep"][0], call["c"]))
        return run(call["input"], call["timestep"], **call["c"])

    model, shadowed = inputs["model"], CastShadow.execute(composite=(plain,)).args[1]
    model.set_model_unet_function_wrapper(record)
    BootstrappedInsert.execute(composite=shadowed, **inputs, steps=4, resolution=96)
    window = Window.around(plain, 96)
    wanted = model.model.process_latent_in(inputs["vae"].encode(batch(window.picture)))
    sigmas, given = torch.stack([sigma for sigma, _ in calls]), calls[0][1]
    if family == "flux2":
        assert torch.allclose(given["ref_latents"][0], wanted, atol=1e-4)
        assert torch.allclose(sigmas, Flux2Scheduler.execute(4, *Extent.of(window.picture)).args[0][:-1])
    else:
        assert torch.allclose(given["c_concat"][:, 1:], wanted, atol=1e-4)
        assert torch.equal(given["c_concat"][0, :1] == 1, max_pool2d(window.alpha, 8) > 0.5)
        assert sigmas[0] > 14


def test_a_generated_shadow_stays_off_what_stands_in_front():
    post = torch.zeros(1, 560, 640)
    post[:, 300:420, 380:400] = 1
    window = Window.around(composite := composite_in(textured(), occlusion=post), 256)
    x, y = composite.extent.bounds.centres()
    patch = (torch.hypot((x - 360) / 80, (y - 365) / 22) < 1).float()
    shadow = relit(window, window.take(composite.render() * (1 - 0.5 * patch))).shadow
    row = shadow.over(composite.extent.bounds)[0, 365]
    assert (row[383:397] == 1).all()
    assert (row[405:420] < 0.6).all()


@pytest.mark.parametrize("family", ["sd15", "flux2"])
@torch.inference_mode()
def test_partial_denoising_starts_from_the_drawn_shadow(family, monkeypatch):
    calls, shadowed = [], CastShadow.execute(composite=(composite_in(textured()),)).args[1]
    monkeypatch.setattr(sampling, "sample", lambda *given: calls.append(given[3:]) or given[3])
    inputs = family_inputs(family) | {"resolution": 96, "denoise": 0.5 * (family == "flux2")}
    BootstrappedInsert.execute(composite=shadowed, **inputs)
    window, ((start, free, settings),) = Window.around(shadowed[0], 96), calls
    assert torch.allclose(start, inputs["vae"].encode(batch(window.picture)), atol=1e-4)
    if family == "flux2":
        assert (free, settings.denoise) == (None, 0.5)
    else:  # a plain model may repaint only the ground
        assert settings.denoise == 0.35
        assert free[(window.ground > 0) & (window.alpha == 0)].min() == 1
        assert free[(window.ground == 0) | (window.alpha == 1)].max() == 0


@pytest.mark.parametrize(
    ("given", "used"),
    [
        ({}, [0.35]),
        ({"denoise": 0}, [0.35]),  # as 0.2.0 saved it
        ({"denoise": 1}, [1]),
        ({"denoise": 1, "auto_denoise": True}, [0.35]),
        ({"denoise": 0, "auto_denoise": False}, []),
    ],
)
@torch.inference_mode()
def test_denoise_is_ksamplers_unless_it_is_automatic(given, used, monkeypatch):
    calls, composite = [], composite_in(textured())
    monkeypatch.setattr(sampling, "sample", lambda *given: calls.append(given[5].denoise) or given[3])
    inputs = family_inputs("sd15") | {"resolution": 64} | given
    (result,) = BootstrappedInsert.execute(composite=(composite,), **inputs).args[1]
    assert (calls, result is composite) == (used, not used)


def test_a_known_shadow_comes_back_through_the_node_and_the_hosts_sampler():
    """The denoiser is a stand-in that gives a known picture, and its latents are pixels."""
    composite, model = composite_in(textured()), build_model("sd15", in_channels=9)
    x, y = composite.extent.bounds.centres()
    patch = blur((torch.hypot((x - 280) / 70, (y - 360) / 25) < 1).float()[None], 3) * (1 - composite.mask())
    wanted, window = composite.render() * (1 - 0.5 * patch), Window.around(composite, 384)
    output = moved(window.take(wanted), 3, 1.01) + 0.02
    output += 0.01 * torch.randn(output.shape, generator=torch.Generator().manual_seed(0))
    latent = model.model.process_latent_in(Pixels().encode(batch(output)))
    model.set_model_unet_function_wrapper(lambda *_: latent)
    inputs = {"model": model, "vae": Pixels(), "positive": edit_text(), "steps": 2, "resolution": 384}
    found = BootstrappedInsert.execute(composite=(composite,), **inputs).args[1][0].render()
    assert (found - wanted).abs()[:, patch[0] > 0.02].mean() < 2 / 255
    far = torch.hypot((x - 280) / 115, (y - 360) / 65) > 1
    assert torch.equal(found[:, far], composite.render()[:, far])


def test_what_does_not_fit_is_refused_by_name():
    inputs = family_inputs("flux2") | {"composite": (composite_in(textured()),)}
    for wrong, message in (
        ({"model": build_model("sd15", in_channels=8)}, "edit model .* This one is SD15"),
        ({"vae": build_vae()}, "4 channels, but this Flux2 model takes 128"),
        ({"negative": [[torch.zeros(1, 77, 2048), {}]]}, "`negative` is 2048 wide"),
    ):
        with pytest.raises(UnsupportedModelError, match=message):
            BootstrappedInsert.execute(**inputs | wrong)
