"""More steps after a finished run, in every kind of training."""

import os
import shutil

import pytest
import torch

from magic_insert.common.files import keep_newest
from magic_insert.models import tensor_files
from magic_insert.models.training import going_on
from magic_insert.nodes.adapt import AdaptInsertModel
from magic_insert.nodes.murestitch import MureStitchFinetune
from magic_insert.nodes.training_display import TrainingDisplay
from networks import build_objectstitch, family_inputs
from pictures import batch, figure
from training import as_lists, files, make_pairs, shadowed, train


@pytest.fixture(params=["subject", "adapter", "object-lora", "object-paper"])
def job(request, base):
    """Trains for some steps."""
    if request.param == "subject":
        return lambda steps: train(base, steps=steps)
    if request.param == "adapter":
        inputs = family_inputs("flux2")
        inputs |= {"pairs": make_pairs(inputs, [shadowed(), shadowed(240)]), "insert": inputs["positive"]}
        return lambda steps: AdaptInsertModel.execute(**inputs, steps=steps)
    inputs = build_objectstitch() | {"references": batch(figure()), "resolution": 64}
    inputs["recipe"] = request.param.removeprefix("object-")
    return lambda steps: MureStitchFinetune.execute(**as_lists(inputs), steps=[steps])


def test_it_trains_only_the_new_steps(job, tmp_path, monkeypatch):
    trained = []
    monkeypatch.setattr(TrainingDisplay, "__call__", lambda _, done, *rest: trained.append(done))

    def weights(steps, expected):
        trained.clear()
        torch.inference_mode()(job)(steps)
        assert trained == expected
        (path,) = (tmp_path / "loras").rglob(f"*-{steps}.safetensors")
        flat = torch.cat([each.float().flatten() for each in tensor_files.read(path)[0].values()])
        if steps == 4:
            path.unlink()
        return flat

    whole, short = weights(4, [1, 2, 3, 4]), weights(3, [1, 2, 3])
    way = (whole - short).norm()
    # Not to the bit for an object, whose views are encoded in batches that differ.
    assert (weights(4, [4]) - whole).norm() <= 0.01 * way

    shutil.rmtree(tmp_path / "user")  # as after a run of 0.2.0
    monkeypatch.setattr(going_on, "BUDGET", 100)
    near = weights(4, [4])
    assert 0 < (near - whole).norm() < 2 * way
    assert (near - short).norm() < 2 * way  # one step away, so it began at the saved weights
    assert files(tmp_path / "user") == []


def test_the_oldest_states_make_room(tmp_path):
    (folder := tmp_path / "cache").mkdir()
    for age, name in enumerate("cab"):
        (folder / name).write_bytes(b"0" * 10)
        os.utime(folder / name, (9 - age, 9 - age))
    keep_newest(folder, 25)
    assert files(folder) == ["a", "c"]
