"""Layers are drawn in bands, on any device, and outputs only once they are used."""

import copy
import random

import numpy as np
import pytest
import torch
from elsewhere import DEVICE, Elsewhere
from stacks import finished

from magic_insert.compositing import device
from magic_insert.compositing.composite import Composite
from magic_insert.compositing.filters import resample, sample
from magic_insert.compositing.geometry import Bounds
from magic_insert.compositing.harmonize.finish import Finish
from magic_insert.nodes.effects import CastShadow, Harmonize
from magic_insert.nodes.layers import SplitLayers
from pictures import noise_scene, paste


@pytest.mark.parametrize("seed", range(8))
def test_resample_is_sample_on_a_grid(seed):
    torch.manual_seed(seed)
    picture = torch.rand(2, *torch.randint(1, 20, (2,)))
    x, y = torch.rand(1, 9) * 30 - 5, (torch.rand(7, 1) * 8 + 5 * seed - 12).sort(0).values
    assert torch.allclose(resample(picture, x, y), sample(picture, x, y, outside="border"), atol=1e-5)


@pytest.mark.parametrize("seed", range(6))
def test_a_glimpse_is_the_picture_with_pixels_skipped(seed):
    (composite,), step = finished(seed, 2, hidden=True)[1], random.Random(seed).randint(1, 7)
    assert torch.equal(composite.glimpse(step), composite.render()[:, ::step, ::step])


@pytest.mark.parametrize("sigma", [0.8, 3, 6.5])
def test_bands_leave_no_seam(sigma, monkeypatch):
    bounds, rgba = Bounds(3, 5, 103, 405), torch.ones(4, 405, 103)
    rgba[:3, torch.arange(405) // 23 % 2 == 0] = 0.2
    whole = Finish(sigma, 0.02).on(lambda box: box.crop(rgba).clone(), bounds)
    monkeypatch.setattr(device, "BAND_PIXELS", 100)
    banded = Finish(sigma, 0.02).on(lambda box: box.crop(rgba).clone(), bounds)
    assert (whole.pixels - banded.pixels).abs().max() < 4.5 / 255 * (sigma > 4) + 1e-6


def test_another_device_draws_the_same_picture(monkeypatch):
    def picture():
        scene = noise_scene(seed=1)
        pasted = paste(scene=scene, occlusion=(scene[..., 0] > 0.8).float())[2]
        graded = Harmonize.execute(composite=pasted, strength=0.9).args[1]
        (lit,) = CastShadow.execute(composite=graded, reflection=0.4).args[1]
        softened = Finish(5, 0.02).on(
            lambda box: device.for_drawing(lit.whole_subject.over(box)), lit.extent.bounds
        )
        return lit.render(), lit.cast_over(lit.extent.bounds), softened.pixels

    expected = picture()
    monkeypatch.setattr(device, "_device", DEVICE)
    with Elsewhere() as mode:
        found = picture()
    assert mode.calls > 100
    assert all(torch.allclose(a, b, atol=1.1 / 255) for a, b in zip(found, expected, strict=True))


def test_an_image_that_is_not_used_is_not_drawn(monkeypatch):
    drawn, render = [], Composite.render
    monkeypatch.setattr(
        Composite, "render", lambda *given, **named: drawn.append(1) or render(*given, **named)
    )
    image, composite = finished(0)
    SplitLayers.execute(composite=composite)
    assert (image.shape, image.numel(), image.element_size()) == ((1, 240, 320, 3), 240 * 320 * 3, 4)
    assert not drawn
    assert image.max() > image.min()
    assert drawn == [1]


def assigned(image):
    target = torch.zeros(2, *image.shape[1:])
    target[1:] = image
    return target[1:]


@pytest.mark.parametrize(
    "use",
    [
        lambda image: torch.from_numpy(image.cpu().numpy()),
        lambda image: torch.from_numpy(np.asarray(image)),
        lambda image: torch.as_tensor(image, dtype=torch.float64).float(),
        lambda image: torch.cat([image, image])[1:],
        lambda image: torch.stack(list(image)),
        lambda image: torch.tensor(image.tolist()),
        lambda image: torch.from_dlpack(image),
        lambda image: image.mul_(1),
        copy.deepcopy,
        assigned,
    ],
)
def test_other_nodes_get_the_picture_however_they_read_it(use):
    image, _, (composite,) = paste()
    found = use(image)
    assert type(found) is torch.Tensor
    assert torch.equal(found[0].movedim(-1, 0), composite.render())
