"""Make Pairs, Filter Pairs and their files."""

import json
import shutil

import comfy.model_management
import pytest
import torch
from PIL import Image

from magic_insert.common.errors import MismatchError, PairError, UnsupportedModelError
from magic_insert.compositing.filters import blur, dilate, spread
from magic_insert.compositing.geometry import Bounds, Extent
from magic_insert.models.bootstrap.pairs import Original, store_pair
from magic_insert.models.insertion.editor import Editor
from magic_insert.models.insertion.window import Window, crop_around
from magic_insert.nodes.adapt import AdaptInsertModel
from magic_insert.nodes.effects import CastShadow
from magic_insert.nodes.pairs import FilterPairs, LoadPairs, PairPrompts, pair_folder
from magic_insert.tools.comfyui import PACK
from networks import family_inputs
from pictures import paste, textured
from training import files, make_pairs, shadowed, shown_by


@pytest.fixture
def edits(monkeypatch):
    """What the model was shown, each time that it really ran."""
    seen, edit = [], Editor.edit
    monkeypatch.setattr(Editor, "edit", lambda self, *given: seen.append(given[:2]) or edit(self, *given))
    return seen


def test_a_pair_is_the_original_and_the_subject_on_the_removal():
    originals = [shadowed(320, 200), shadowed(150, 260)]
    pairs = make_pairs(family_inputs("flux2"), originals)
    assert [pair.number for pair in pairs] == [1, 2]
    for pair, (image, alpha) in zip(pairs, originals, strict=True):
        given, target, removed, mask = (pair.picture(part) for part in ("input", "target", "removed", "mask"))
        crop = crop_around(Bounds.around(alpha > 0.5), Extent.of(alpha), 64)
        assert (target - crop.take(image[0].movedim(-1, 0))).abs().max() < 1.01 / 255
        assert (removed - target).abs().mean() > 0.02  # it is the model's output
        assert 0.02 < mask.mean() < 0.3
        assert (given - torch.lerp(removed, target, mask)).abs().max() < 2 / 255
    assert LoadPairs.execute().args[0] == pairs


def test_a_stopped_run_resumes_and_pairs_keep_their_numbers(edits, steps_run):
    inputs, pictures = family_inputs("inpainting"), [shadowed(200 + 20 * index, 200) for index in range(3)]
    steps_run.cancel_at = 2
    with pytest.raises(comfy.model_management.InterruptProcessingException):
        make_pairs(inputs, pictures)
    steps_run.cancel_at = None
    assert [pair.number for pair in make_pairs(inputs, pictures[::-1])] == [3, 2, 1]
    assert len(edits) == 3
    assert make_pairs(inputs, pictures[:1], seed=1)[0].number == 4


def test_a_deleted_pair_stays_out(edits):
    inputs, pictures = family_inputs("inpainting"), [shadowed(200 + 20 * index, 200) for index in range(4)]
    folder, (first, second, third, last) = pair_folder("style"), make_pairs(inputs, pictures)
    (folder / "made.txt").unlink()  # as 0.2.0 left it
    second.file("input").unlink()
    assert make_pairs(inputs, pictures) == (first, third, last)
    for path in folder.glob("0004-*"):
        path.unlink()
    assert make_pairs(inputs, pictures) == LoadPairs.execute().args[0] == (first, third)
    assert FilterPairs.execute(pairs=(first, third), strictness=0, reject="3, 4").args[0] == (first,)
    assert len(edits) == 4
    assert make_pairs(inputs, pictures[:1], seed=1)[0].number == 5  # 4 is not given out again
    with pytest.raises(PairError, match="All of these pairs were deleted"):
        make_pairs(inputs, pictures[3:])


def test_each_style_has_its_own_pairs_and_lora(tmp_path):
    inputs, long = family_inputs("flux2"), "a loose and very wet watercolour on rough paper, in "
    for style in ("oil painting", "", long + "red", long + "blue"):
        pairs = make_pairs(inputs, [shadowed()], name=PairPrompts.execute(style=style).args[2])
        with torch.inference_mode():
            AdaptInsertModel.execute(**inputs, pairs=pairs, insert=inputs["positive"], steps=1)
    names = {path.name.removeprefix("pairs-") for path in pair_folder("").parent.iterdir()}
    assert len(names) == 4
    assert (
        {"oil_painting", "style"}
        < names
        == {name.rsplit("-", 2)[0] for name in files(tmp_path / "loras/insertion")}
    )
    with pytest.raises(PairError, match="kept no pair"):
        AdaptInsertModel.execute(**inputs, pairs=(), insert=inputs["positive"])


def test_only_an_inpainting_model_gets_a_grey_hole(edits):
    for kind, erase in (("inpainting", True), ("inpainting", False), ("kontext", True)):
        (pair,) = make_pairs(family_inputs(kind), [shadowed()], erase=erase)
        picture, mask = edits[-1]
        assert pair.erased() == bool((picture[:, mask[0] == 1] == 0.5).all()) == (len(edits) == 1)


def test_bad_input_is_named(tmp_path):
    inputs, (image, mask) = family_inputs("inpainting"), shadowed()
    assert len(make_pairs(inputs, [(image, 0 * mask), (image, mask)], name="../../CON")) == 1
    assert {name.split("/")[1] for name in files(tmp_path / "output")} == {"pairs-CON"}
    with pytest.raises(PairError, match="No subject was found in any"):
        make_pairs(inputs, [(image, 0 * mask)])
    with pytest.raises(MismatchError, match="`images` has 3 and `masks` has 2"):
        make_pairs(inputs, [(image.repeat(3, 1, 1, 1), mask.repeat(2, 1, 1))])
    with pytest.raises(MismatchError, match="Picture 2: `masks` is 100x200"):
        make_pairs(inputs, [(image, mask), (image, mask[..., ::2])])
    with pytest.raises(UnsupportedModelError, match="plain checkpoint"):
        make_pairs(family_inputs("sd15"), [(image, mask)])
    with pytest.raises(PairError, match="no pairs in"):
        LoadPairs.execute(name="other")


@pytest.fixture
def removals():
    """A good removal, then one with each fault."""
    scene = textured()
    (composite,) = CastShadow.execute(composite=paste(scene=scene, y=0.6, size=0.3)[2], light="manual").args[
        1
    ]
    window = Window.around(composite, 320)
    original = Original(window.picture, window.alpha)
    seen = window.take
    clean, stranger = seen(composite.scene), paste(scene=scene, y=0.6, size=0.2, flip=True, rotation=50)[2][0]
    changed = clean.clone()
    changed[:, :90, :90] = 0.9
    kinds = {
        None: clean,
        "subject remains": torch.lerp(clean, window.picture, 0.5 * window.alpha),
        "shadow remains": clean * seen(composite.shadow.over(composite.extent.bounds)),
        "new object": seen(stranger.render()),
        "smeared": spread(clean, 1 - blur(dilate(window.alpha, 4), 1)),
        "scene changed": changed,
    }
    return {
        fault: store_pair(pair_folder("style"), number, f"{number:012}", original, output, False)
        for number, (fault, output) in enumerate(kinds.items(), 1)
    }


def test_the_filter_names_each_fault(removals):
    kept, sheet = FilterPairs.execute(pairs=tuple(removals.values())).args
    assert kept == (removals.pop(None),)
    assert sheet.shape == (1, 458, 1810, 3)
    for fault, pair in removals.items():
        result = FilterPairs.execute(pairs=(pair,))
        assert result.args[0] == ()
        assert f"commonest reason is '{fault}' (1 of 1)" in shown_by(result)["note"]


def test_the_artist_overrules(removals):
    def kept(**inputs):
        return [pair.number for pair in FilterPairs.execute(pairs=tuple(removals.values()), **inputs).args[0]]

    assert kept(keep="#2; 4 \u2013 5,", reject="1") == [2, 4, 5]
    assert kept(keep="style: 2", reject="ink: 1, 99") == [1, 2]
    assert kept(strictness=0, reject="3-99") == [1, 2]
    for inputs, message in (
        ({"keep": "9"}, "numbered 1 to 6"),
        ({"reject": "two"}, "`reject` has 'two'"),
        ({"keep": "1-3", "reject": "3"}, "Pair 3 is in both"),
    ):
        with pytest.raises(PairError, match=message):
            kept(**inputs)


def test_version_1_pairs_open_and_others_say_why_not():
    shutil.copytree(PACK / "tests/data/pairs-v1", pair_folder("old"))
    (pair,) = LoadPairs.execute(name="old").args[0]
    assert (pair.number, pair.erased(), len(pair.picture("mask"))) == (1, False, 1)
    assert FilterPairs.execute(pairs=(pair,)).args[0] == (pair,)
    Image.open(pair.file("input")).resize((99, 99)).convert("RGBA").save(pair.file("input"))  # retouched
    assert pair.picture("input").shape == pair.picture("target").shape
    pair.file("removed").write_bytes(b"cut")
    with pytest.raises(PairError, match=r"removed\.png cannot be read"):
        FilterPairs.execute(pairs=(pair,))
    pair.record.write_text(json.dumps({"version": 2}))
    with pytest.raises(PairError, match="newer Magic Insert"):
        LoadPairs.execute(name="old")


def test_prompts_are_varied_and_a_longer_list_extends_a_shorter():
    (few, *_), (many, seeds, _) = (PairPrompts.execute(count=count).args for count in (10, 500))
    assert many[:10] == few
    assert len(set(many)) == len(set(seeds)) == 500
    assert all(prompt.startswith("ukiyo-e of") for prompt in PairPrompts.execute(style="ukiyo-e").args[0])
