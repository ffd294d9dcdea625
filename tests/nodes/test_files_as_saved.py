"""Pictures as cameras, phones and paint programs save them."""

import io
import json

import numpy as np
import pytest
import torch
from PIL import Image, ImageCms, ImageDraw
from stacks import as_saved, worst

from magic_insert.commands.case_prompt import with_alpha
from magic_insert.common.errors import MagicInsertError
from magic_insert.common.picture_files import picture_suffixes, pictures_in
from magic_insert.compositing.cutout.sprite import keyed_sprite
from magic_insert.compositing.filters import quantize
from magic_insert.compositing.images import from_pil, to_pil
from magic_insert.nodes.effects import Harmonize
from magic_insert.nodes.load_pictures import LoadPicture, LoadPictures
from pictures import batch, figure, flattened, noise_scene, paste, textured

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
Turn = Image.Transpose


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "input" / "f").mkdir(parents=True)
    return path


def loaded(name):
    """The image and LoadImage's mask, once both loaders have given the same image."""
    image, mask = LoadPicture.execute(image=f"f/{name}").args
    assert torch.equal(image[:1], *LoadPictures.execute(folder="f").args[0])
    return image, mask


def display_p3():
    """sRGB's profile with P3's primaries, in D50."""
    profile = bytearray(SRGB)
    primaries = {
        b"rXYZ": (0.5151, 0.2412, -0.0011),
        b"gXYZ": (0.2920, 0.6922, 0.0419),
        b"bXYZ": (0.1571, 0.0666, 0.7841),
    }
    for tag, values in primaries.items():
        start = int(np.frombuffer(profile, ">u4", 1, profile.index(tag) + 4)[0]) + 8
        profile[start : start + 12] = (np.array(values) * 2**16).round().astype(">i4").tobytes()
    return bytes(profile)


@pytest.mark.host_packages
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_every_orientation_is_upright(suffix, folder):
    upright = Image.new("RGB", (32, 48), "white")
    upright.paste("black", (0, 0, 16, 16))
    stored = (
        Turn.FLIP_LEFT_RIGHT,
        Turn.ROTATE_180,
        Turn.FLIP_TOP_BOTTOM,
        Turn.TRANSPOSE,
        Turn.ROTATE_90,
        Turn.TRANSVERSE,
        Turn.ROTATE_270,
    )
    for tag, turn in enumerate(stored, 2):
        (exif := Image.Exif())[0x0112] = tag
        upright.transpose(turn).save(folder / f"a.{suffix}", exif=exif, lossless=True)
        assert worst(as_saved(loaded(f"a.{suffix}")[0]), upright) < 8, tag


@pytest.mark.host_packages
@pytest.mark.parametrize(
    ("suffix", "mode"), [("jpg", "RGB"), ("png", "RGBA"), ("png", "P"), ("tif", "RGB"), ("webp", "RGBA")]
)
def test_a_wide_gamut_file_comes_in_srgb(suffix, mode, folder):
    # Display P3's numbers for sRGB's (200, 60, 40).
    image = Image.new("RGBA", (16, 16), (185, 72, 51, 100))
    image = image.convert("RGB").quantize() if mode == "P" else image.convert(mode)
    image.save(folder / f"a.{suffix}", icc_profile=display_p3(), lossless=True)
    pixels, mask = loaded(f"a.{suffix}")
    assert worst(as_saved(pixels), (200, 60, 40)) <= 3
    assert float(mask.mean()) == pytest.approx(155 / 255 if mode == "RGBA" else 0)

    Image.new("L", (16, 16), 255).save(folder / "a-mask.png")
    uploaded = Image.open(io.BytesIO(with_alpha(*pictures_in(folder))))
    assert worst(uploaded.convert("RGB"), (200, 60, 40)) <= 3
    assert not uploaded.info.get("icc_profile")


@pytest.mark.parametrize("profile", [SRGB, b"damaged", None], ids=["sRGB", "damaged", "none"])
def test_an_srgb_file_keeps_every_value(profile, folder):
    scene = quantize(noise_scene())
    to_pil(scene[0].movedim(-1, 0)).save(folder / "a.png", icc_profile=profile)
    assert torch.equal(loaded("a.png")[0], scene)


def test_sixteen_bit_grey_keeps_its_precision(folder):
    levels = np.arange(0, 65536, 16, dtype=np.uint16).reshape(64, 64)
    Image.fromarray(levels).save(folder / "depth.png")
    assert np.abs(loaded("depth.png")[0][0, ..., 1].numpy() * 65535 - levels).max() < 0.1


def test_an_animation_is_a_batch_and_a_phones_second_picture_is_not(folder):
    first, second = (to_pil(figure(40)).rotate(angle) for angle in (0, 90))
    first.save(folder / "a.webp", save_all=True, append_images=[second], lossless=True)
    assert [each.shape for each in loaded("a.webp")] == [(2, 40, 40, 3), (2, 40, 40)]
    first.convert("RGB").save(
        folder / "b.jpg", "MPO", save_all=True, append_images=[Image.new("RGB", (8, 8))]
    )
    assert LoadPicture.execute(image="f/b.jpg").args[0].shape == (1, 40, 40, 3)


def test_a_bad_file_is_named(folder):
    to_pil(figure()).save(folder / "cut.png")
    (folder / "cut.png").write_bytes((folder / "cut.png").read_bytes()[:2000])
    with pytest.raises(MagicInsertError, match=r"cut\.png is damaged"):
        LoadPicture.execute(image="f/cut.png")
    assert "gone.png is missing" in LoadPicture.validate_inputs("f/gone.png")
    assert "outside" in LoadPicture.validate_inputs("../a.png")


def test_a_folder_gives_every_format_and_names_what_it_skips(folder):
    photo, mask = to_pil(flattened(figure(80))), to_pil(figure(80)[3:])
    suffixes = {".jfif", ".jpg", ".avif", ".tga", ".jp2", ".ppm", ".pcx"} & picture_suffixes()
    assert len(suffixes) >= 6
    for suffix in suffixes:
        photo.save(folder / f"{suffix[1:]}{suffix}")
    to_pil(figure(80)).save(folder / "gas-mask.png")  # a photo of one
    for name in ("jpg.png", "gone.png", "gone too-mask.png"):
        mask.save(folder / name)
    for name in ("phone.xyz", "jpg.txt"):
        (folder / name).write_text("x")
    result = LoadPictures.execute(folder="f")
    assert len(result.args[0]) == len(suffixes) + 1
    assert sorted(json.loads(*result.ui["magic_insert"])["note"].splitlines()) == [
        "Skipped gone too-mask.png: a mask with no picture.",
        "Skipped gone.png: a mask with no picture.",
        "Skipped phone.xyz: not a format that Pillow reads.",
    ]


def test_half_precision_pictures_give_the_same_result():
    scene, subject = quantize(noise_scene()), flattened(figure())
    clear = torch.zeros(1, 256, 256)
    clear[0, 3, 3] = 15 / 255  # a nearly opaque file
    half = paste(batch(subject).half(), scene.half(), mask=clear.half())[0]
    assert worst(as_saved(half), as_saved(paste(batch(subject), scene, mask=clear)[0])) == 0


def sprite(zoom, backdrop):
    image = Image.new("RGBA", (20, 20), backdrop)
    pen = ImageDraw.Draw(image)
    pen.ellipse((4, 2, 15, 17), "#30a040", "#102010")
    pen.rectangle((7, 7, 8, 8), "#f0e040")
    return batch(from_pil(image.resize((20 * zoom, 20 * zoom), Image.Resampling.NEAREST)))


@pytest.mark.parametrize(
    ("zoom", "backdrop", "rotation"),
    [(1, 0, 0), (1, 0, 20), (4, 0, 0), (1, "white", 0), (1, "magenta", 0), (4, "white", 0)],
)
def test_pixel_art_stays_crisp(zoom, backdrop, rotation):
    def colours(**inputs):
        _, mask, composite = paste(sprite(zoom, backdrop), textured(), rotation=rotation, **inputs)
        return len(composite[0].render()[:, mask[0] > 0].unique(dim=1).T), composite

    count, composite = colours()
    assert count == 3
    assert len(Harmonize.execute(composite=composite).args[1][0].mask().unique()) == 2
    assert colours(scaling="smooth")[0] > 50


def test_a_small_painting_is_not_pixel_art():
    assert keyed_sprite(flattened(figure(48))) is None
    assert not paste(batch(figure(48)))[2][0].pixel_art
    assert paste(batch(figure(48)), scaling="pixel art")[2][0].pixel_art
