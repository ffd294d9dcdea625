"""Pick Best, on pretrained SAM 2.1 and DINOv2, and the edges that ControlNet gets."""

import pytest
import torch
from comfy_extras.nodes_canny import Canny

from magic_insert.benchmarks.common import load
from magic_insert.common.errors import LimitError, MismatchError, ModelFileError, NoSubjectError
from magic_insert.compositing.cutout import cut_out
from magic_insert.compositing.filters import dilate, erode, resize
from magic_insert.compositing.geometry import Extent, Placement
from magic_insert.compositing.paste import paste
from magic_insert.models.ranking.candidate import Candidate
from magic_insert.nodes.pick import PickBest
from magic_insert.nodes.portrait import SubjectPortrait
from magic_insert.tools.comfyui import PACK
from magic_insert.tools.staged import overlap
from pictures import batch, figure, flattened

SCENE = resize(load(PACK / "samples/magic-insert-scene.jpg"), Extent(300, 200))
BLANK = torch.full((3, 384, 384), 0.9)


def painted(rgba, backdrop=BLANK, **where):
    return paste(cut_out(rgba), backdrop, Placement(**{"y": 0.92, "size": 0.8} | where))


def in_colours(rgba, picture):
    """With each pixel the picture's colour of the same rank in lightness."""
    colours, solid = picture.flatten(1), rgba[3] > 0
    colours = colours[:, colours.mean(0).argsort()]
    ranks = rgba[:3, solid].mean(0).argsort().argsort() / solid.sum()
    result = rgba.clone()
    result[:3, solid] = 0.3 * rgba[:3, solid] + 0.7 * colours[:, (ranks * colours.shape[1]).long()]
    return result


def test_each_kind_of_failure_loses_and_is_named(pretrained, monkeypatch):
    robot = cut_out(load(PACK / "samples/magic-insert-subject.png")).rgba
    styled = in_colours(robot, SCENE)
    good = painted(styled)
    failures = {
        "No clear subject": BLANK,
        "More than one": painted(
            styled, painted(styled, x=0.25, size=0.6).render(), x=0.75, size=0.6
        ).render(),
        "Feet cut off": painted(styled, y=1.15, size=1).render(),
        "Unlike the subject": painted(in_colours(figure(), SCENE)).render(),
        "Not the scene's colours": painted(in_colours(robot, SCENE[[1, 2, 0]])).render(),
    }
    inputs = {
        "candidates": batch(*failures.values(), good.render()),
        "subject": batch(robot),
        "scene": batch(SCENE),
    }
    image, mask, note = PickBest.execute(**inputs).args
    assert torch.equal(image, batch(good.render()))
    assert overlap(mask, good.mask()) > 0.95
    lines = {int(line[0]): line for line in note.splitlines()}
    assert lines[6].endswith("%."), note
    assert all(reason in lines[place] for place, reason in enumerate(failures, 1)), note

    monkeypatch.delattr(Candidate, "of")  # another choice looks at nothing again
    assert torch.equal(PickBest.execute(**inputs, choice=3).args[0], inputs["candidates"][2:3])
    with pytest.raises(NoSubjectError, match="candidate 1 shows none"):
        PickBest.execute(**inputs, choice=1)


@pytest.mark.parametrize(
    ("wrong", "error", "message"),
    [
        ({"choice": 3}, MismatchError, "`choice` is 3, but `candidates` has 2"),
        ({"candidates": batch(*[BLANK] * 17)}, LimitError, "The limit is 16"),
        ({"scene": batch(SCENE, SCENE)}, MismatchError, "`scene` takes one picture"),
        ({}, ModelFileError, "needs the selection model"),
    ],
)
def test_what_does_not_fit_is_refused_by_name(wrong, error, message):
    inputs = {"candidates": batch(BLANK, BLANK), "subject": batch(figure()), "scene": batch(SCENE)}
    with pytest.raises(error, match=message):
        PickBest.execute(**inputs | wrong)


def test_controlnet_gets_a_pale_subjects_whole_outline_and_no_frame():
    cream = figure(400)[:, :, 100:350].clone()
    cream[:3] = torch.tensor([1, 0.98, 0.93])[:, None, None]
    image, mask, outline = SubjectPortrait.execute(
        image=batch(flattened(cream, 0.3)), mask=cream[3:], mask_marks="subject", resolution=256
    ).args
    canny = Canny.execute(image, 0.2, 0.5).args[0][..., 0] > 0.5
    edges, rim = canny | (outline[..., 0] > 0.5), dilate(mask > 0.5, 1) & ~erode(mask > 0.5, 1)
    assert dilate(canny, 2)[rim].float().mean() < 0.5
    assert dilate(edges, 2)[rim].all()
    assert not edges[~dilate(rim, 2)].any()
