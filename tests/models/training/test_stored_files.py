"""What version 0.2.0 stored is found again, with no work done twice.

The names here are those that 0.2.0 gave to these inputs. A failure means that users would train again.
Every input is made from whole numbers, so that its hash is the same on any processor.
"""

import shutil

import comfy.model_management
import comfy.sd
import pytest
import torch

from magic_insert.nodes.adapt import AdaptInsertModel
from magic_insert.nodes.murestitch import MureStitchFinetune
from magic_insert.nodes.pairs import LoadPairs, pair_folder
from magic_insert.tools import seeded
from magic_insert.tools.comfyui import PACK
from networks import build_clip, build_model, build_objectstitch
from training import as_lists, files, make_pairs, train

DATA = PACK / "tests" / "data"
SUBJECTS = {"default": "7e295b64e8d5", "paper": "146ed8629aa9", "fast": "9dee5aa2d42b"}
OBJECTS = {"paper": "fec7da62b0ae", "lora": "3d63ba95eb9c"}
ADAPTER, PAIR = "e3f745df67b8", "02ada4de080b"


def ramps(*shape):
    return (torch.arange(torch.Size(shape).numel()) * 37 % 256).view(shape)


def exact(holder):
    """A MODEL, CLIP, VAE or encoder with weights that come from no random generator."""
    pattern = (ramps(1 << 12) - 128) / 4096
    for weight in getattr(holder, "patcher", holder).model.parameters():
        weight.data.copy_(
            pattern.repeat(weight.numel() // len(pattern) + 1)[: weight.numel()].view_as(weight)
        )
    return holder


PROMPT = [[ramps(1, 5, 48) / 256, {"pooled_output": ramps(1, 768) / 256}]]
IMAGE, MASK = ramps(1, 64, 64, 3) / 255, torch.zeros(1, 64, 64)
MASK[:, 4:44, 17:47] = 0.6
MASK[:, 5:43, 18:46] = 1


@pytest.fixture(scope="module")
def sd_vae():
    return exact(comfy.sd.VAE(seeded.weights(seeded.vae_shapes(), torch.float32)))


@pytest.fixture(scope="module")
def checkpoint(sd_vae):
    return {"model": exact(build_model("sd15")), "clip": exact(build_clip("sd15")), "vae": sd_vae}


@pytest.fixture(scope="module")
def editing(sd_vae):
    return {"model": exact(build_model("sd15", in_channels=9)), "vae": sd_vae}


def put(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


@pytest.mark.parametrize("recipe", SUBJECTS)
def test_a_subject(recipe, checkpoint, tmp_path, steps_run):
    put(DATA / "subject-v1.safetensors", tmp_path / f"loras/subjects/rex-{SUBJECTS[recipe]}-3.safetensors")
    train(checkpoint, image=IMAGE, mask=MASK, name="rex", noun="dog", recipe=recipe, steps=3)
    assert (steps_run, len(files(tmp_path / "loras"))) == ([], 1)


def test_an_insertion_lora(editing, tmp_path):
    shutil.copytree(DATA / "pairs-v1", pair_folder("style"))
    pairs = LoadPairs.execute().args[0]
    with torch.inference_mode():
        AdaptInsertModel.execute(**editing, pairs=pairs, insert=PROMPT, remove=PROMPT, steps=1, rank=1)
    assert files(tmp_path / "loras") == [f"insertion/style-{ADAPTER}-1.safetensors"]


def test_a_pair(editing):
    for path in (DATA / "pairs-v1").iterdir():
        put(path, pair_folder("style") / path.name.replace("0001-0123456789ab", f"0007-{PAIR}"))
    (pair,) = make_pairs(editing | {"positive": PROMPT}, [(IMAGE, MASK)])
    assert (pair.number, pair.key) == (7, PAIR)


@pytest.mark.parametrize("recipe", OBJECTS)
def test_an_object_and_its_unfinished_run(recipe, sd_vae, tmp_path, steps_run):
    networks = build_objectstitch()
    inputs = {"model": exact(networks["model"]), "vae": sd_vae, "encoder": exact(networks["encoder"])}
    inputs |= {"references": IMAGE, "reference_masks": MASK, "recipe": recipe, "steps": 1, "resolution": 64}
    steps_run.cancel_at = 1
    with torch.inference_mode(), pytest.raises(comfy.model_management.InterruptProcessingException):
        MureStitchFinetune.execute(**as_lists(inputs))
    assert files(tmp_path / "loras") == [f"murestitch/{OBJECTS[recipe]}.resume"]
    with torch.inference_mode():
        MureStitchFinetune.execute(**as_lists(inputs))
    assert files(tmp_path / "loras") == [f"murestitch/object-{OBJECTS[recipe]}-1.safetensors"]
