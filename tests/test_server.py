"""The example workflows through the HTTP API of a real ComfyUI."""

import subprocess
import sys
import time
from urllib.parse import quote

import numpy as np
import pytest
import torch
from PIL import Image

from magic_insert.benchmarks.common import SUBJECTPLOP
from magic_insert.compositing.images import to_pil
from magic_insert.tools import build_workflows, seeded
from magic_insert.tools.comfyui import PACK
from magic_insert.tools.live_server import PromptError, api_workflow, inputs_of, serve
from pictures import figure, flattened


def pixels(path):
    return np.asarray(Image.open(path).convert("RGB"), int)


def picture_from(server, prompt):
    return pixels(server.saved(server.run(prompt))[0])


def test_the_workflow_files_are_what_their_source_builds(server):
    for path, text in build_workflows.files(server.request("/object_info")).items():
        assert path.read_text("utf-8") == text, "run: nox -s tool -- tools.build_workflows"
        assert (PACK / "workflows" / f"{path.stem}.jpg").exists()


@pytest.mark.parametrize("name", list(build_workflows.NEWER_CORE))
def test_newer_core_nodes_are_as_the_source_assumes(name, server):
    real, assumed = server.request(f"/object_info/{name}").get(name), build_workflows.NEWER_CORE[name]
    if real is None:
        pytest.skip(f"this ComfyUI has no {name}")
    types = [{key: field[0] for key, field in each["input"]["required"].items()} for each in (real, assumed)]
    assert list(types[0].items()) == list(types[1].items())
    assert (real["output"], real["output_name"]) == (assumed["output"], assumed["output_name"])


def test_instant_runs_as_shipped(server):
    history = server.run(api_workflow("instant"))
    changed = (pixels(server.saved(history)[0]) != pixels(server.base / "input/magic-insert-scene.jpg")).any(
        -1
    )
    assert changed[600:680, 600:700].mean() > 0.9
    assert len(server.saved(history, ".psd")) == 1


@pytest.mark.parametrize(("subject", "scene"), [("dog", "winter"), ("guitar", "temple")])
def test_instant_runs_on_subjectplop(subject, scene, server, subjectplop, tmp_path):
    Image.open(subjectplop / f"scenes/{scene}.jpg").save(lossless := tmp_path / f"{scene}.png")
    prompt = api_workflow("instant")
    inputs_of(prompt, "Subject")["image"] = server.add_input(subjectplop / f"subjects/{subject}.png")
    inputs_of(prompt, "Scene")["image"] = server.add_input(lossless)
    changed = (picture_from(server, prompt) != pixels(lossless)).any(-1)
    assert 0.04 < changed.mean() < 0.3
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
    prompt, results = api_workflow("instant"), []
    for name in (
        "clean.png",
        "opaque alpha 猫.png",
        "lossless.webp",
        "rotated.jpg",
        "print.jpg",
        "transparent.webp",
        "palette.png",
    ):
        inputs_of(prompt, "Subject")["image"] = name
        results.append(picture_from(server, prompt))
        assert np.abs(results[-1] - results[0]).mean() < 0.4, name


def test_errors_reach_the_client_in_words(server):
    prompt = api_workflow("instant")
    inputs_of(prompt, "Subject")["image"] = "magic-insert-scene.jpg"
    with pytest.raises(PromptError, match="RemoveBackground"):
        server.run(prompt)
    with pytest.raises(PromptError, match=r"ip-adapter_sdxl_vit-h\.safetensors is not in .*ipadapter.*curl"):
        server.run(without_matting("magic-insert"))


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
    assert not changed[:, 180:].any()


def without_matting(name):
    """The workflow at a size for the CPU, with RemoveBackground and its loader bypassed.

    0.3.75 lacks them, no host has their weights here, and random weights paint nothing to cut out.
    Personalize Subject's own mask takes their place.
    """
    prompt = {
        key: node
        for key, node in api_workflow(name).items()
        if node["class_type"] not in build_workflows.NEWER_CORE
    }
    learned = next(
        key for key, node in prompt.items() if node["class_type"] == "MagicInsertPersonalizeSubject"
    )
    inputs_of(prompt, "Deshadow Paste")["mask"] = [learned, 3]
    inputs_of(prompt, "Personalize Subject").update(steps=2, resolution=128)
    inputs_of(prompt, "Canvas").update(width=128, height=128)
    inputs_of(prompt, "Sampler").update(steps=2)
    inputs_of(prompt, "Bootstrapped Insert").update(steps=1, resolution=128)
    return prompt


def executed(prompt, history):
    cached = next(
        data["nodes"] for event, data in history["status"]["messages"] if event == "execution_cached"
    )
    return {node["_meta"]["title"] for key, node in prompt.items() if key not in cached}


@pytest.fixture(scope="module", params=["small", pytest.param("full", marks=pytest.mark.full_size)])
def seeded_base(request, tmp_path_factory):
    """A data folder, and the options to serve it. The model files are written once and kept in `.cache`."""
    models, base = PACK / ".cache" / f"seeded-{request.param}", tmp_path_factory.mktemp("seeded")
    seeded.write_models(models, request.param)
    kinds = "".join(f"  {folder.name}: {folder.as_posix()}\n" for folder in models.iterdir())
    (base / "paths.yaml").write_text(f"seeded:\n{kinds}", "utf-8")
    precision = ["--fp16-unet"] * (request.param == "full")  # stored in half, computed in fp32: it fits 24 GB
    return base, "--extra-model-paths-config", str(base / "paths.yaml"), *precision


def test_the_whole_chain(seeded_base):
    prompt, repose = without_matting("magic-insert"), without_matting("magic-insert-repose")
    subjects = seeded_base[0] / "models" / "loras" / "subjects"
    with serve(*seeded_base) as server:
        if SUBJECTPLOP.is_dir():  # else the pack's samples
            for each in (prompt, repose):
                inputs_of(each, "Subject")["image"] = server.add_input(SUBJECTPLOP / "subjects/gnome.png")
                inputs_of(each, "Scene")["image"] = server.add_input(SUBJECTPLOP / "scenes/cave.jpg")
        first = picture_from(server, prompt)
        scene = pixels(server.base / "input" / inputs_of(prompt, "Scene")["image"])
        assert np.abs(first - scene)[: len(scene) // 3].mean() < 1  # hosts decode a JPEG differently
        assert np.abs(first - scene)[len(scene) // 2 :].mean() > 2
        assert len(list(subjects.glob("*.safetensors"))) == 1

        inputs_of(prompt, "Deshadow Paste")["x"] = 0.3
        after_paste = {
            "Deshadow Paste",
            "Harmonize",
            "Cast Shadow",
            "Bootstrapped Insert",
            "Picture",
            "Save Layers",
        }
        assert executed(prompt, server.run(prompt)) == after_paste
        assert not np.array_equal(picture_from(server, repose), first)

    (trained,) = subjects.glob("*.safetensors")
    written = trained.stat().st_mtime_ns
    with serve(*seeded_base) as server:
        inputs_of(prompt, "Deshadow Paste")["x"] = 0.5
        assert np.array_equal(picture_from(server, prompt), first)
        assert trained.stat().st_mtime_ns == written

        inputs_of(prompt, "Personalize Subject").update(seed=1, steps=500)
        running = server.queue(prompt)
        deadline = time.monotonic() + 300
        while server.log.count("Requested to load ModuleList") < 2 and time.monotonic() < deadline:
            time.sleep(0.2)
        server.request("/interrupt", {})
        with pytest.raises(PromptError, match="PersonalizeSubject: cancelled"):
            server.wait(running)
        assert sorted(path.suffix for path in subjects.iterdir()) == [".resume", ".safetensors"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize(
    "option", ["--fp16-unet", "--bf16-unet", "--fp8_e4m3fn-unet", "--lowvram", "--novram"]
)
def test_the_whole_chain_on_a_gpu(option, seeded_base, tmp_path):
    options = seeded_base[1:3]
    prompt = without_matting("magic-insert")
    inputs_of(prompt, "Personalize Subject").update(steps=12, resolution=1024)
    with serve(tmp_path, *options, option, gpu=True) as server:
        first = picture_from(server, prompt)
        for seed in (1, 0):  # train again, then go back to the first subject
            inputs_of(prompt, "Personalize Subject")["seed"] = seed
            last = picture_from(server, prompt)
    assert np.abs(last - first).mean() < 0.5
    assert len(list(tmp_path.glob("models/loras/subjects/*.safetensors"))) == 2
