"""Load Pictures."""

import io

import pytest
import torch
from PIL import Image

from magic_insert.commands.case_prompt import with_alpha
from magic_insert.common.errors import LimitError, MagicInsertError
from magic_insert.common.picture_files import pictures_in
from magic_insert.compositing.images import from_pil, to_pil
from magic_insert.nodes.load_pictures import LoadPictures
from pictures import figure, flattened


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "input" / "my 猫").mkdir(parents=True)
    return path


def test_masks_are_found_however_they_are_kept(folder):
    picture, mask = to_pil(flattened(figure(80))), to_pil(figure(80)[3:])
    files = {"1.JPG": picture, "1.png": mask.convert("RGB"), "2.png": picture, "2-mask.png": mask}
    files |= {"3.webp": picture, "3_MASK.png": mask.convert("1", dither=0), "10.png": to_pil(figure(80))}
    files |= {"a.jpg": picture.resize((30, 50)), "a.png": picture}
    for name, image in files.items():
        image.save(folder / name)
    for clutter in ("._1.JPG", "Thumbs.db", "notes.txt"):
        (folder / clutter).write_text("x")
    images, masks = LoadPictures.execute(folder=" my 猫 ").args
    assert [image.shape[1:3] for image in images] == [(80, 80)] * 4 + [(50, 30), (80, 80)]
    for found in masks[:4]:
        assert (found - figure(80)[3:]).abs().mean() < 0.02
    assert all(torch.equal(found, torch.zeros(1, 64, 64)) for found in masks[4:])


@pytest.mark.parametrize("mode", ["RGB", "RGBA"], ids=["red on black", "black on transparent"])
def test_the_node_and_an_evaluation_read_a_mask_file_alike(mode, folder):
    wanted = figure(80)[3:]
    drawn = torch.zeros(len(mode), 80, 80)
    drawn[0 if mode == "RGB" else 3] = wanted[0]
    to_pil(drawn).save(folder / "a-mask.png")
    to_pil(flattened(figure(80))).save(folder / "a.png")
    (by_node,) = LoadPictures.execute(folder=folder.name).args[1]
    uploaded = from_pil(Image.open(io.BytesIO(with_alpha(*pictures_in(folder)))))
    assert torch.allclose(by_node, wanted, atol=1e-3)
    assert torch.equal(uploaded[3:], wanted)


def test_it_runs_again_when_the_folder_changes(folder):
    before = LoadPictures.fingerprint_inputs(folder.name)
    Image.new("RGB", (8, 8)).save(folder / "new.png")
    assert LoadPictures.fingerprint_inputs(folder.name) != before


def test_what_cannot_be_loaded_is_named(folder, tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "private.png")
    for name, message in (
        ("", "no pictures"),
        ("absent", "no pictures"),
        ("..", "outside"),
        (str(tmp_path), "outside"),
    ):
        with pytest.raises(MagicInsertError, match=message):
            LoadPictures.execute(folder=name)
    (folder / "cut.png").write_text("not a picture")
    with pytest.raises(MagicInsertError, match=r"cut\.png"):
        LoadPictures.execute(folder=folder.name)
    Image.new("1", (20000, 10000)).save(folder / "cut.png")
    with pytest.raises(LimitError, match="100 megapixels"):
        LoadPictures.execute(folder=folder.name)
