"""Every example workflow through the HTTP API of a real ComfyUI, with seeded weights."""

import time

import numpy as np
import psutil
import pytest
import torch

from magic_insert.benchmarks.common import MURECOM_CAR, SUBJECTPLOP
from magic_insert.commands.client import PromptError
from magic_insert.commands.workflows import api_workflow, inputs_of, titled, upstream
from magic_insert.models.catalog import ModelFile
from magic_insert.tools import seeded
from magic_insert.tools.live_server import serve
from magic_insert.tools.small_runs import for_the_cpu, node, seeded_options
from magic_insert.tools.workflows import WORKFLOWS
from serving import nodes_run, picture_from, pixels

GIGABYTES = 12  # of memory, for the small networks
HALF = "--fp16-unet"  # stored in half, and computed in fp32
INPAINTING, SD_VAE = (
    ModelFile(folder, "", "sd.safetensors", 0, "") for folder in ("diffusion_models", "vae")
)


@pytest.fixture(scope="module", params=["small", pytest.param("full", marks=pytest.mark.full_size)])
def seeded_base(request, tmp_path_factory):
    """A data folder, and the options to serve it."""
    base = tmp_path_factory.mktemp("seeded")
    # Training widens half-precision weights if it finds room, which here would take 5 GB to save a second.
    spare = max(0, psutil.virtual_memory().total / 2**30 - GIGABYTES) * (request.param == "small")
    return base, *seeded_options(base, request.param), "--reserve-vram", str(spare)


@pytest.fixture(scope="class")
def seeded_server(seeded_base):
    with serve(*seeded_base, HALF) as running:
        yield running


@pytest.fixture(scope="module")
def first_picture(seeded_base):
    """`magic-insert`'s, from the first server that is asked, for later runs to be compared with."""
    pictures = []

    def get(server):
        if not pictures:
            prompt = on_shared_pictures(for_the_cpu("magic-insert", server), server)
            pictures.append(picture_from(server, prompt))
        return pictures[0]

    return get


def on_shared_pictures(prompt, server):
    """Ordinary photos, with no masks. Where they are not there, the pack's samples stay."""
    car = MURECOM_CAR
    if titled(prompt, "References") and car.is_dir():
        (server.base / "input/car").mkdir(exist_ok=True)
        for number in (0, 2, 4):
            server.add_input(car / f"fg1/{number}.jpg", f"car/{number}.jpg")
        inputs_of(prompt, "References")["folder"] = "car"
        inputs_of(prompt, "Scene")["image"] = server.add_input(car / "bg/0.jpg")
    elif titled(prompt, "Personalize Subject") and SUBJECTPLOP.is_dir():
        inputs_of(prompt, "Subject")["image"] = server.add_input(
            SUBJECTPLOP.with_name("dreambooth") / "dog3/03.jpg"
        )
        inputs_of(prompt, "Scene")["image"] = server.add_input(SUBJECTPLOP / "scenes/cave.jpg")
    return prompt


# The input of each stage that holds the picture before it.
STAGES = {
    "MagicInsertDeshadowPaste": "scene",
    "MagicInsertMureStitchMultiRef": "scene",
    "MagicInsertHarmonize": "composite",
    "MagicInsertCastShadow": "composite",
    "MagicInsertBootstrappedInsert": "composite",
    "MagicInsertRestyle": "composite",
}


def stage_pictures(prompt, server):
    """By node: the picture that each stage gives, and the one before it. They come from the host's cache."""
    sources = {
        key: each["inputs"][STAGES[each["class_type"]]][0]
        for key, each in prompt.items()
        if each["class_type"] in STAGES
    }
    previews = {f"see {key}": node("PreviewImage", images=[key, 0]) for key in {*sources, *sources.values()}}
    outputs = server.run(prompt | previews)["outputs"]

    def seen(key):
        return pixels(server.base / "temp" / outputs[f"see {key}"]["images"][0]["filename"])

    return {key: (seen(key), seen(source)) for key, source in sources.items()}


def checked_picture(name, prompt, server):
    """It changes the subject's place and nothing far from it, and every stage takes part."""
    found = picture_from(server, prompt)
    change = np.abs(found - pixels(server.base / "input" / inputs_of(prompt, "Scene")["image"]))
    assert change[: len(found) // 3].mean() < 1  # hosts decode a JPEG differently
    assert change[len(found) // 2 :].mean() > 1.5
    stages = stage_pictures(prompt, server)
    for key, (after, before) in stages.items():
        changed = (np.abs(after - before).max(-1) > 1).mean() > 0.001
        # A model's noise is refused. Cast Shadow's picture stays, or else the node draws a shadow.
        refines = name == "magic-insert-sdxl" and key == titled(prompt, "Bootstrapped Insert")
        assert changed or refines, prompt[key]["class_type"]
    saver = titled(prompt, "Picture")
    assert stages.keys() <= set(upstream(prompt, saver))
    assert np.array_equal(found, stages[max(stages, key=int)][0])  # the last stage is what is saved
    assert name != "magic-insert" or change[len(found) // 2 :].mean() > 2
    return found


AFTER_PASTE = {"Deshadow Paste", "Harmonize", "Bootstrapped Insert", "Flatten", "Picture", "Save Layers"}


class TestOneServer:
    """In an order that lets the host keep its models loaded."""

    @pytest.mark.parametrize(
        "name",
        [name for name in WORKFLOWS if not name.startswith(("bootstrap", "many-scenes", "murestitch"))],
    )
    def test_it_runs_and_does_no_work_twice(self, name, seeded_server, first_picture):
        prompt = on_shared_pictures(for_the_cpu(name, seeded_server), seeded_server)
        if name == "no-training":
            inputs_of(prompt, "Canvas")["batch_size"] = 2
        found = checked_picture(name, prompt, seeded_server)
        if name == "magic-insert-repose":
            assert not np.array_equal(found, first_picture(seeded_server))
        if name == "magic-insert":
            assert np.array_equal(found, first_picture(seeded_server))
            inputs_of(prompt, "Deshadow Paste")["x"] = 0.3
            assert nodes_run(seeded_server, prompt) == AFTER_PASTE
            inputs_of(prompt, "Scene")["image"] = "magic-insert-scenes/1.jpg"
            assert nodes_run(seeded_server, prompt) == AFTER_PASTE | {
                *("Scene", "Select Foreground", "Style Inject", "Sampler", "Decode"),
                *("Pick Best", "Styled subject", "Select the styled subject"),
            }
        if name == "no-training":
            inputs_of(prompt, "Pick Best")["choice"] = 2
            again = nodes_run(seeded_server, prompt)
            assert "Pick Best" in again
            assert not again & {"Sampler", "Decode"}

    def test_many_scenes(self, seeded_server):
        saved = seeded_server.saved(seeded_server.run(api_workflow("many-scenes")))
        assert [pixels(path).shape[:2] for path in saved] == [(580, 640), (520, 640), (460, 640)]

    def test_bootstrap(self, seeded_server):
        seeded_server.run(for_the_cpu("bootstrap", seeded_server))
        assert len(list(seeded_server.base.glob("output/magic-insert/pairs-style/*.json"))) == 2
        (lora,) = seeded_server.base.glob("models/loras/insertion/*")
        prompt = for_the_cpu("generated-shadow", seeded_server)
        inputs = {"lora_name": f"insertion/{lora.name}", "strength_model": 1.0}
        prompt["lora"] = node(
            "LoraLoaderModelOnly", model=inputs_of(prompt, "Bootstrapped Insert")["model"], **inputs
        )
        inputs_of(prompt, "Bootstrapped Insert")["model"] = ["lora", 0]
        seeded_server.run(prompt)
        assert "lora key not loaded" not in seeded_server.log

    def test_an_inpainting_checkpoint_inserts_and_adapts(self, seeded_server):
        seeded.write(seeded_server.base / "models", INPAINTING, seeded.inpainting_shapes())
        for name in ("generated-shadow", "bootstrap"):
            prompt = for_the_cpu(name, seeded_server)
            for each in prompt.values():
                if each["class_type"] == "UNETLoader":
                    each["inputs"]["unet_name"] = INPAINTING.name
                if each["class_type"] == "VAELoader":
                    each["inputs"]["vae_name"] = "sd.safetensors"
            if name == "bootstrap":
                inputs_of(prompt, "Canvas").update(width=256, height=256)
                inputs_of(prompt, "Pair Prompts")["style"] = "ink wash"
            seeded.write(seeded_server.base / "models", SD_VAE, seeded.vae_shapes())
            seeded_server.run(prompt)
        assert len(list(seeded_server.base.glob("output/magic-insert/pairs-ink_wash/*.json"))) == 2
        assert len(list(seeded_server.base.glob("models/loras/insertion/ink_wash-*"))) == 1


def test_murestitch_alone_and_restyled(seeded_base):
    """In a server of its own and in fp8, since the second holds ObjectStitch, SDXL and klein at once."""
    # A CPU widens this kind of fp8 eight times as fast as the other.
    with serve(*seeded_base, "--fp8_e5m2-unet", "--fp8_e5m2-text-enc") as server:
        for name in ("murestitch", "murestitch-styled"):
            checked_picture(name, on_shared_pictures(for_the_cpu(name, server), server), server)
        (lora,) = server.base.glob("models/loras/murestitch/*")
        assert lora.name.startswith(("car-", "magic-insert-object-"))
        assert lora.stat().st_size < 50e6


def test_a_new_server_finds_the_subject_and_can_be_cancelled(seeded_base, first_picture):
    subjects = seeded_base[0] / "models" / "loras" / "subjects"
    before = {path: path.stat().st_mtime_ns for path in subjects.glob("*")}
    with serve(*seeded_base, HALF) as server:
        prompt = on_shared_pictures(for_the_cpu("magic-insert", server), server)
        known = any(server.base.glob("user/magic-insert/prompts/*"))  # unless this test runs alone
        assert ("Its text encoder" in nodes_run(server, prompt)) is not known
        assert np.array_equal(picture_from(server, prompt), first_picture(server))
        (trained,) = subjects.glob("*.safetensors")  # one for all four workflows
        assert before.get(trained, trained.stat().st_mtime_ns) == trained.stat().st_mtime_ns

        loads = server.log.count("Requested to load ModuleList")
        inputs_of(prompt, "Personalize Subject").update(seed=1, steps=500)
        # The training alone, so that the host lets go of the other models first.
        learn = titled(prompt, "Personalize Subject")
        prompt = {key: prompt[key] for key in upstream(prompt, learn)}
        prompt["portrait"] = node("PreviewImage", images=[learn, 2])
        running, deadline = server.queue(prompt), time.monotonic() + 300
        while server.log.count("Requested to load ModuleList") == loads and time.monotonic() < deadline:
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
    with serve(tmp_path, *options, option, gpu=True) as server:
        for name in ("bootstrap", "murestitch"):
            server.run(for_the_cpu(name, server))
        prompt = for_the_cpu("magic-insert", server)
        inputs_of(prompt, "Personalize Subject").update(steps=12, resolution=1024)
        first = picture_from(server, prompt)
        for seed in (1, 0):  # train again, then go back to the first subject
            inputs_of(prompt, "Personalize Subject")["seed"] = seed
            last = picture_from(server, prompt)
    assert np.abs(last - first).mean() < 0.5
    assert len(list(tmp_path.glob("models/loras/subjects/*.safetensors"))) == 2
