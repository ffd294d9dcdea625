"""Save Layers."""

import asyncio
import io
import shutil
import subprocess

import numpy as np
import pytest
import torch
from comfy import model_management
from PIL import Image, ImageCms
from psd_tools import PSDImage
from psd_tools.constants import Resource
from stacks import as_saved, finished, worst

from magic_insert.compositing import psd
from magic_insert.compositing.filters import quantize
from magic_insert.nodes.effects import CastShadow, Harmonize
from magic_insert.nodes.from_edit import LayersFromEdit
from magic_insert.nodes.layers import SplitLayers
from magic_insert.nodes.save import SaveLayers
from pictures import flat_scene, paste, textured


@pytest.fixture
def save(tmp_path):
    def save(composite, prefix="a"):
        files = asyncio.run(SaveLayers.execute(composite=[composite], filename_prefix=[prefix])).ui["files"]
        return [tmp_path / "output" / file["subfolder"] / file["filename"] for file in files]

    return save


def blended(document, rounded=lambda values: values):
    """The layers as Photoshop blends them: a clipped layer acts on its base, which then meets the rest."""

    def across(image, box, blank):
        sheet = Image.new("RGBA", document.size, blank)
        sheet.paste(image.convert("RGBA"), box[:2])
        return np.array(sheet, float)

    def over(below, pixels, alpha, mode):
        mixed = {
            "NORMAL": pixels,
            "MULTIPLY": below * pixels / 255,
            "SCREEN": below + pixels - below * pixels / 255,
        }
        return rounded(below + (mixed[mode] - below) * alpha / 255)

    picture = np.zeros((document.height, document.width, 3))
    for layer in document.descendants():
        if layer.is_group() or layer.clipping or not layer.visible:
            continue
        colour, alpha = np.split(across(layer.topil(apply_icc=False), layer.bbox, 0), [3], -1)
        if layer.has_mask():
            alpha = alpha * across(layer.mask.topil(), layer.mask.bbox, 0)[..., :1] / 255
        for clipped in layer.clip_layers:
            pixels = across(clipped.topil(apply_icc=False), clipped.bbox, 0)
            colour = over(colour, pixels[..., :3], pixels[..., 3:], clipped.blend_mode.name)
        picture = over(picture, colour, alpha, layer.blend_mode.name)
    return np.rint(picture)


@pytest.mark.host_packages
def test_each_subject_is_a_group_for_a_retoucher(save):
    scene, front = flat_scene((0.7, 0.6, 0.4)), torch.zeros(1, 400, 400)
    front[:, 300:] = 1
    plain = paste(scene=scene, occlusion=front, layer_name="猫 / 1")[2]
    lit = CastShadow.execute(
        composite=Harmonize.execute(composite=plain).args[1], light="manual", reflection=0.5
    )
    far = CastShadow.execute(
        composite=paste(scene=scene, composite=lit.args[1], x=0.3, y=0.6)[2], reflection=0.5
    )
    document = PSDImage.open(*save(far.args[1]))
    assert [layer.name for layer in document] == ["Scene", "Subject 2", "猫 / 1"]
    assert [(layer.name, layer.blend_mode.name) for layer in document[1].descendants()] == [
        ("Cast shadow", "MULTIPLY"),
        ("Contact shadow", "MULTIPLY"),
        ("Reflection", "NORMAL"),
        ("Figure", "NORMAL"),
        ("Ungraded", "NORMAL"),
        ("Subject", "NORMAL"),
        ("Shading", "MULTIPLY"),
        ("Highlights", "SCREEN"),
    ]
    ungraded, subject, *_ = document[2][-1]
    assert (ungraded.visible, subject.visible) == (False, True)
    assert subject.bottom >= 352  # the legs are there, under the mask
    assert np.array_equal(subject.mask.topil(), 255 - 255 * front[0].numpy())
    assert (
        worst(ungraded.topil(apply_icc=False), as_saved(plain[0].whole_subject.pixels.movedim(0, -1)[None]))
        == 0
    )
    profile = document.image_resources.get_data(Resource.ICC_PROFILE)
    assert "sRGB" in ImageCms.getProfileDescription(io.BytesIO(profile))
    assert worst(document.topil(apply_icc=False).convert("RGB"), as_saved(far.args[0])) == 0
    assert worst(blended(document), as_saved(far.args[0])) <= 1


@pytest.mark.parametrize("seed", range(12))
def test_the_layers_rebuild_the_picture(seed, save):
    image, composite = finished(seed, 1 + seed % 3, hidden=seed % 2)
    if seed % 4 == 3:
        strengths = {"shadow_strength": 0.6, "light_strength": 1.5, "shading_strength": 2}
        image, composite = SplitLayers.execute(composite=composite, **strengths).args[4:6]
    document = PSDImage.open(*save(composite))
    assert worst(blended(document), as_saved(image)) <= 1
    # A program that rounds after every layer may be off by one more, where many overlap.
    error = np.abs(blended(document, np.rint) - as_saved(image))
    assert error.max() <= 2
    assert (error > 1).mean() < 0.005


@pytest.mark.parametrize("take_subject", [False, True])
@pytest.mark.parametrize("y", [0.7, 0.9])
def test_a_models_layers_join_the_stack(y, take_subject, save):
    scene = quantize(textured())
    first = CastShadow.execute(composite=paste(scene=scene, y=0.8)[2], light="manual", reflection=0.4).args[1]
    plain, mask, both = paste(scene=scene, composite=first, x=0.6, y=y)
    edited = CastShadow.execute(composite=both, light="manual", direction=-90, shading=0).args[0]
    image, result = LayersFromEdit.execute(
        composite=both, edited=edited, mask=mask if take_subject else None
    ).args[:2]
    assert (image - edited).abs().mean() < 0.3 * (plain - edited).abs().mean()
    assert result[0].others[0].shadow is first[0].shadow
    document = PSDImage.open(*save(result))
    assert document[-1].name == ("Subject 2" if y > 0.8 else "Subject")
    assert worst(blended(document), as_saved(image)) <= 1


@pytest.mark.skipif(not shutil.which("gimp-2.10"), reason="GIMP 2.10 is not installed")
def test_gimp_rebuilds_the_picture(save, tmp_path, monkeypatch):
    image, composite = finished(5, 3, hidden=True)
    monkeypatch.setenv("GIMP2_DIRECTORY", str(tmp_path / "gimp"))
    monkeypatch.chdir(save(composite)[0].parent)
    script = """(let* ((image (car (gimp-file-load 1 "a_00001_.psd" ""))))
        (file-png-save-defaults 1 image (car (gimp-image-flatten image)) "flat.png" ""))"""
    subprocess.run(
        ["gimp-2.10", "-i", "-d", "-f", "-b", script, "-b", "(gimp-quit 0)"], check=True, timeout=120
    )
    assert worst(Image.open("flat.png"), as_saved(image)) <= 1


@pytest.mark.parametrize("prefix", ["猫/a", "folder/", "a/.", "%batch_num%", "%width%x"])
def test_nothing_is_overwritten(prefix, save):
    composite = paste(scene=flat_scene(width=64, height=64))[2] * 2
    files = save(composite, prefix) + save(composite, prefix)
    assert len(set(files)) == 4
    assert all(file.exists() and "%" not in file.name for file in files)


def test_a_list_is_numbered_in_order(tmp_path):
    batches = [paste(scene=flat_scene(width=width, height=64))[2] * 2 for width in (200, 64, 100)]
    asyncio.run(SaveLayers.execute(composite=batches))
    files = sorted(tmp_path.glob("output/magic-insert/layers_*.psd"))
    assert [PSDImage.open(file).width for file in files] == [200, 200, 64, 64, 100, 100]


def test_a_prefix_stays_in_the_output_folder(save):
    with pytest.raises(Exception, match="outside the output folder"):
        save(paste()[2], "../a")


def test_cancel_stops_it_and_leaves_no_part_of_a_file(save, tmp_path, monkeypatch):
    def cancelling(picture, convert=psd.to_pil):
        if list(tmp_path.glob("output/*.psd")):
            model_management.interrupt_current_processing()
        return convert(picture)

    monkeypatch.setattr(psd, "to_pil", cancelling)
    with pytest.raises(model_management.InterruptProcessingException):
        save(paste()[2] * 5)
    model_management.interrupt_current_processing(False)  # as the host does before its next run
    assert [file.name for file in (tmp_path / "output").iterdir()] == ["a_00001_.psd"]
