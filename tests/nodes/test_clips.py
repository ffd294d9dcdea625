"""Batches that are clips, and batches that only look a little like them."""

import json
import math

import pytest
import torch
from PIL import Image, ImageDraw

from magic_insert.benchmarks.common import load
from magic_insert.common.errors import LimitError
from magic_insert.compositing.clips.framing import steady_boxes
from magic_insert.compositing.clips.motion import Motion
from magic_insert.compositing.filters import resize
from magic_insert.compositing.geometry import Bounds, Extent
from magic_insert.compositing.images import from_pil
from magic_insert.compositing.psd import save_psd
from magic_insert.models.selection.picks import fingerprint
from magic_insert.nodes.batches import MAX_FRAMES
from magic_insert.nodes.effects import CastShadow, Harmonize
from magic_insert.nodes.layers import SplitLayers
from magic_insert.nodes.paste import DeshadowPaste
from magic_insert.nodes.select import SelectForeground, SelectSubject
from magic_insert.tools.comfyui import PACK
from magic_insert.tools.staged import overlap
from pictures import batch, figure, flat_scene, paste, textured

TORSO = (208, 24, 24)


def waving(angle, shift=0, width=400, colour=TORSO):
    """A torso that stands still, with an arm at `angle` degrees above the level."""
    image, turn = Image.new("RGBA", (width, 500)), math.radians(angle)
    pen, x = ImageDraw.Draw(image), 160 + shift
    pen.line((x + 75, 240, x + 75 + 150 * math.cos(turn), 240 - 150 * math.sin(turn)), "#2040c0", 22)
    pen.rectangle((x, 150, x + 80, 450), colour)
    return from_pil(image)


def torso(image):
    return Bounds.around((image - torch.tensor(TORSO) / 255).abs().amax(-1) < 0.12)


def assumed(**inputs):
    return json.loads(DeshadowPaste.execute(**inputs).ui["magic_insert"][0])["batch"]


def noisy(images, count, deviation=0.02):
    noise = torch.randn(count, *images.shape[1:], generator=torch.Generator().manual_seed(0))
    return (images + deviation * noise).clamp(0, 1)


@pytest.mark.parametrize("where", [{}, {"size": 0.9}, {"flip": True, "rotation": 25, "x": 0.4}])
def test_a_figure_that_waves_stands_where_its_first_frame_alone_would(where):
    frames = batch(*map(waving, (-85, 0, 85)))
    boxes, alone = set(map(torso, paste(frames, **where)[0])), torso(paste(frames[:1], **where)[0][0])
    assert len(boxes) == 1
    assert boxes.pop() == pytest.approx(alone, abs=1)
    assert len(set(map(torso, paste(frames, batch="separate", **where)[0]))) == 3


def test_a_figure_that_walks_keeps_its_size_and_pace_and_may_leave(tmp_path):
    frames = batch(*(waving(40 * math.sin(step), 60 * step, 1500) for step in range(16)))
    images, masks, composite = paste(frames, x=0.3)
    boxes = [torso(image) for image in images[:7]]
    assert [box.left - boxes[0].left for box in boxes] == pytest.approx(range(0, 7 * 36, 36), abs=1.5)
    assert {(box.top, box.bottom) for box in boxes} == {(boxes[0].top, boxes[0].bottom)}
    images, lit = CastShadow.execute(composite=Harmonize.execute(composite=composite).args[1]).args
    assert not masks[-1].any()
    assert torch.equal(images[-1:], flat_scene())
    assert len(SplitLayers.execute(composite=lit).args[0]) == 16
    save_psd(lit[-1], tmp_path / "gone.psd")
    for box, each in zip(boxes, lit, strict=False):
        assert each.contact.bounds.left < box.left < box.right < each.contact.bounds.right


def test_steady_boxes_hold_their_subject_and_have_one_size():
    generator = torch.Generator().manual_seed(0)
    for _ in range(50):
        corners = torch.randint(-30, 40, (20, 2), generator=generator).cumsum(0)
        sizes = torch.randint(1, 90, (20, 2), generator=generator)
        boxes = [Bounds(*each) for each in torch.cat([corners, corners + sizes], 1).tolist()]
        steady = steady_boxes(boxes)
        assert len({each.extent for each in steady}) == 1
        assert [each & box for each, box in zip(steady, boxes, strict=True)] == boxes


def test_separate_pictures_are_each_pasted_and_lit_as_if_alone():
    def finished(subject, scene):
        graded = Harmonize.execute(composite=paste(subject, scene)[2]).args[1]
        return CastShadow.execute(composite=graded).args[0]

    subjects = batch(figure(500)[:, :, 50:450], waving(0), waving(0, colour=(30, 160, 60)))
    scene = textured(200, 160)
    scenes = torch.cat([scene, scene.flip(1), scene * 0.6])
    for subject, back in ((subjects, scene), (subjects[:1], scenes)):
        pairs = zip(subject.expand(3, -1, -1, -1).split(1), back.expand(3, -1, -1, -1).split(1), strict=True)
        assert torch.equal(finished(subject, back), torch.cat([finished(*pair) for pair in pairs]))
        assert assumed(subject=subject, scene=back) == "3 separate pictures"


def test_the_node_says_what_it_assumed_and_can_be_corrected():
    frames, scene = batch(waving(0), waving(20), waving(20, colour=(30, 160, 60))), flat_scene()
    assert assumed(subject=frames[:1], scene=scene) == ""
    assert assumed(subject=frames[:2], scene=scene) == "One clip of 2 frames"
    assert assumed(subject=frames, scene=scene) == "2 shots in 3 frames"
    assert assumed(subject=frames, scene=scene, batch="clip") == "One clip of 3 frames"


def test_a_stray_frame_changes_no_grade():
    scenes = noisy(textured(200, 160), 7, 0.03)
    scenes[3] *= 0.8

    def spread(kind):
        _, masks, composite = paste(scene=scenes, batch=kind)
        levels = Harmonize.execute(composite=composite, texture=0).args[0][:, masks[0] == 1].mean((1, 2))
        return levels.max() - levels.min()

    assert spread("clip") < 0.25 / 255 < 2 / 255 < spread("separate")


def test_a_noisy_scene_gives_one_light():
    scenes = noisy(batch(resize(load(PACK / "samples/magic-insert-scene.jpg"), Extent(200, 160))), 7, 0.03)

    def lights(kind):
        return {each.sun for each in CastShadow.execute(composite=paste(scene=scenes, batch=kind)[2]).args[1]}

    assert len(lights("clip")) == 1 < len(lights("separate"))


def test_a_batch_is_limited_by_its_pixels():
    scene = flat_scene(width=64, height=64)
    assert len(paste(scene=scene.expand(81, -1, -1, -1))[0]) == 81
    for refused in (
        scene.expand(MAX_FRAMES + 1, -1, -1, -1),
        flat_scene(width=1920, height=1080).expand(131, -1, -1, -1),
    ):
        with pytest.raises(LimitError, match="2000 pictures and 270 megapixels"):
            paste(scene=refused)


def test_motion_finds_a_known_move():
    picture = textured(400, 300)[0].movedim(-1, 0)
    motion = Motion.of(picture, picture.roll((7, -11), (1, 2)), Bounds(50, 50, 350, 250))
    found = motion.origins(torch.tensor([[200.0]]), torch.tensor([[150.0]]))
    assert [float(each) for each in found] == pytest.approx([211, 143, 1], abs=0.3)


@pytest.mark.usefixtures("pretrained")
@pytest.mark.parametrize("node", [SelectSubject, SelectForeground])
def test_a_box_on_one_frame_is_followed_both_ways_and_not_into_another_picture(node):
    layers = batch(*(waving(20 * step, 25 * step - 100) for step in range(3)))
    frames = noisy(torch.lerp(textured(400, 500), layers[..., :3], layers[..., 3:]), 3, 0.01)
    picks = {"box": [0.2, 0.29, 0.77, 0.91], "picture": fingerprint(frames[1].movedim(-1, 0)).hex()}
    if node is SelectForeground:
        frames = torch.cat([frames, frames[-1:].flip(1, 3)])
    (masks,), note = node.execute(image=[frames], picks=[json.dumps(picks)]).args
    assert min(map(overlap, masks[:3, None], layers[:, None, ..., 3])) > 0.95
    assert ["Followed" in line for line in note.splitlines()[:3]] == [True, False, True]
    assert not masks[3:].any()
