"""The instant workflow, the preview route and the demo, through the HTTP API of a real ComfyUI."""

import json
import subprocess
import sys
import time
from urllib.parse import quote

import numpy as np
import pytest
from PIL import Image

from magic_insert.commands.client import PromptError
from magic_insert.commands.workflows import api_workflow, inputs_of
from magic_insert.compositing.images import to_pil
from magic_insert.tools.small_runs import for_the_cpu
from pictures import figure, flattened
from serving import picture_from, pixels


def test_instant_runs_as_shipped(server):
    history = server.run(api_workflow("instant"))
    changed = (pixels(server.saved(history)[0]) != pixels(server.base / "input/magic-insert-scene.jpg")).any(
        -1
    )
    assert changed[600:680, 600:700].mean() > 0.9
    assert len(server.saved(history, ".psd")) == 1


def test_save_picture_writes_what_save_image_does(server):
    prompt = api_workflow("instant")
    inputs_of(prompt, "Picture")["filename_prefix"] = "ours"
    prompt["core"] = {
        "class_type": "SaveImage",
        "inputs": inputs_of(prompt, "Picture") | {"filename_prefix": "core"},
    }
    core, ours = sorted(server.saved(server.run(prompt)), key=lambda path: path.name)
    assert np.array_equal(pixels(ours), pixels(core))
    assert json.loads(Image.open(ours).info["prompt"]).keys() == prompt.keys()


def test_cancel_stops_both_savers_and_the_server_goes_on(server):
    prompt, folder = api_workflow("instant"), server.base / "output/cancelled"
    batch = {"image": inputs_of(prompt, "Deshadow Paste")["scene"], "amount": 24}
    prompt["batch"] = {"class_type": "RepeatImageBatch", "inputs": batch}
    inputs_of(prompt, "Deshadow Paste")["scene"] = ["batch", 0]
    for title in ("Picture", "Save Layers"):
        inputs_of(prompt, title)["filename_prefix"] = "cancelled/a"
    queued = server.queue(prompt)
    while not any(folder.glob("*.png")):
        assert not server.request(f"/history/{queued}")
        time.sleep(0.01)
    server.cancel([queued])
    with pytest.raises(PromptError):
        server.wait(queued)
    server.run(api_workflow("instant"))
    assert all(len(list(folder.glob(f"*.{kind}"))) < 24 for kind in ("png", "psd"))
    assert not list(folder.glob(".*"))


@pytest.mark.parametrize(("subject", "scene"), [("dog", "winter"), ("guitar", "temple")])
def test_instant_runs_on_subjectplop(subject, scene, server, subjectplop, tmp_path):
    Image.open(subjectplop / f"scenes/{scene}.jpg").save(lossless := tmp_path / f"{scene}.png")
    prompt = api_workflow("instant")
    inputs_of(prompt, "Subject")["image"] = server.add_input(subjectplop / f"subjects/{subject}.png")
    inputs_of(prompt, "Scene")["image"] = server.add_input(lossless)
    changed = (picture_from(server, prompt) != pixels(lossless)).any(-1)
    assert 0.04 < changed.mean() < 0.35
    assert not changed[:430].any()


def test_files_as_people_save_them_give_the_same_picture(server):
    folder, clean = server.base / "input", to_pil(flattened(figure(400)))
    exif = Image.Exif()
    exif[0x0112] = 6
    clean.save(folder / "clean.png")
    clean.convert("RGBA").save(folder / "opaque alpha 猫.png")
    clean.save(folder / "lossless.webp", lossless=True)
    clean.rotate(90).save(folder / "rotated.jpg", exif=exif, quality=95)
    clean.convert("CMYK").save(folder / "print.jpg", quality=95)
    to_pil(figure(400)).save(folder / "transparent.webp", lossless=True)
    clean.quantize(255).save(folder / "palette.png")
    to_pil(figure(400)).quantize(255).save(folder / "palette alpha.png")
    prompt, results = api_workflow("instant"), []
    for name in (
        "clean.png",
        "opaque alpha 猫.png",
        "lossless.webp",
        "rotated.jpg",
        "print.jpg",
        "transparent.webp",
        "palette.png",
        "palette alpha.png",
    ):
        inputs_of(prompt, "Subject")["image"] = name
        results.append(picture_from(server, prompt))
        assert np.abs(results[-1] - results[0]).mean() < 0.4, name


def test_grey_and_16_bit_files_give_the_same_picture(server):
    folder, grey = server.base / "input", to_pil(flattened(figure(401))).convert("L")
    grey.convert("RGB").save(folder / "grey as colour.png")
    grey.save(folder / "grey.png")
    grey.convert("LA").save(folder / "grey alpha.png")
    deep = (np.asarray(grey, ">u2")[..., None].repeat(3, -1) * 257).astype(">u2")
    (folder / "deep.ppm").write_bytes(b"P6 401 401 65535\n" + deep.tobytes())
    prompt, results = api_workflow("instant"), []
    for name in ("grey as colour.png", "grey.png", "grey alpha.png", "deep.ppm"):
        inputs_of(prompt, "Subject")["image"] = name
        results.append(picture_from(server, prompt))
        assert np.abs(results[-1] - results[0]).mean() < 0.1, name


def test_errors_reach_the_client_in_words(server):
    prompt = api_workflow("instant")
    inputs_of(prompt, "Subject")["image"] = "magic-insert-scene.jpg"
    with pytest.raises(PromptError, match=r"not plain.*--models sam2\.1-hiera-tiny dinov2-small"):
        server.run(prompt)
    with pytest.raises(
        PromptError,
        match=r"ip-adapter_sdxl_vit-h\.safetensors is not in .*ipadapter.*install.py. --models ip-",
    ):
        server.run(for_the_cpu("magic-insert", server))


def test_the_preview_route_reads_only_pictures_in_the_hosts_folders(server):
    Image.new("RGB", (8, 8)).save(outside := server.base / "outside.png")
    (server.base / "input" / "notes.png").write_text("not a picture")
    Image.new("1", (10000, 10000)).save(server.base / "input" / "huge.png")
    for name in ("../outside.png", str(outside), "../outside.png [temp]", "notes.png", "missing.png", ""):
        assert server.request(f"/magic-insert/preview?image={quote(name)}").keys() == {"error"}
    assert "100 megapixels" in server.request("/magic-insert/preview?image=huge.png")["error"]
    found = server.request("/magic-insert/preview?image=magic-insert-subject.png&marks=auto")
    assert 500 < found["width"] < found["height"] < 1000


def test_the_demo_takes_the_users_own_files(tmp_path):
    to_pil(figure()).save(tmp_path / "my subject.png")
    Image.new("RGB", (301, 203), "tan").save(tmp_path / "scene.png")
    command = [
        sys.executable,
        "-I",
        "-m",
        "magic_insert.tools.demo",
        "my subject.png",
        "scene.png",
        "--x",
        "0.2",
    ]
    subprocess.run(command, cwd=tmp_path, check=True)
    changed = (pixels(tmp_path / "output/demo-1.png") != pixels(tmp_path / "scene.png")).any(-1)
    assert changed[:, :100].any()
    assert not changed[:, 250:].any()  # the sky's shadow fades out 1.8 subject heights away


def test_the_folder_routes_read_only_the_hosts_folders(server):
    Image.new("RGB", (8, 8)).save(server.base / "outside.png")
    for route, name in (("thumbnail", "../outside.png"), ("folder", ".."), ("subject", "../../outside.png")):
        answer = server.request(f"/magic-insert/{route}?name={quote(name)}")
        assert answer.keys() - {"folders"} == {"error"}
