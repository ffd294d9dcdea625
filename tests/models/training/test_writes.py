"""Every kind of file that the pack stores, through a killed process and a full disk."""

import asyncio
import itertools
import os
import signal
import traceback

import pytest
import torch
from PIL import Image
from psd_tools import PSDImage

from magic_insert.models import tensor_files
from magic_insert.models.bootstrap.pairs import stored_pairs
from magic_insert.models.training import loop
from magic_insert.nodes.adapt import AdaptInsertModel
from magic_insert.nodes.murestitch import MureStitchFinetune
from magic_insert.nodes.pairs import pair_folder
from magic_insert.nodes.save import SaveLayers
from networks import build_objectstitch, family_inputs
from pictures import batch, figure, paste
from training import as_lists, files, make_pairs, shadowed, train

resource = pytest.importorskip("resource", reason="these tests fork")
READERS = dict.fromkeys((".png", ".jpeg"), lambda path: Image.open(path).load()) | {".psd": PSDImage.open}
READERS |= dict.fromkeys((".safetensors", ".resume"), tensor_files.read)


@pytest.fixture(params=["subject", "pairs", "adapter", "object", "layers", "preview"])
def job(request, base, monkeypatch):
    """Makes some files, and returns something true if it could."""
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    # A progress bar that fails to write keeps its lock, which every forked child shares.
    monkeypatch.setattr("comfy.utils.PROGRESS_BAR_ENABLED", False)
    if request.param == "subject":
        return lambda: train(base, steps=1)[4]
    if request.param == "preview":
        return paste
    if request.param == "layers":
        composite = paste()[2]
        return lambda: bool(asyncio.run(SaveLayers.execute(composite=[composite])))
    if request.param == "object":
        inputs = build_objectstitch() | {
            "references": batch(figure()),
            "recipe": "lora",
            "steps": 1,
            "resolution": 64,
        }
        return lambda: MureStitchFinetune.execute(**as_lists(inputs)).args[2]
    inputs, pictures = family_inputs("flux2"), [shadowed()]
    if request.param == "pairs":
        return lambda: (make_pairs(inputs, pictures), len(stored_pairs(pair_folder("style"))) == 1)[1]
    given = {"pairs": make_pairs(inputs, pictures), "insert": inputs.pop("positive"), "steps": 1}
    return lambda: AdaptInsertModel.execute(**inputs, **given).args[2]


def in_a_child(prepare, job):
    """Its exit code: 0 if the job finished, 3 for an OSError, or minus a signal."""
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    code = 1
    try:
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
        signal.alarm(120)  # so that a deadlock fails the test
        prepare()
        with torch.inference_mode():
            job()
        code = 0
    except OSError:
        code = 3
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(code)


def read_everything(folder):
    for name in files(folder):
        if ".partial/" not in name and not name.endswith((".json", ".txt")):
            READERS[(folder / name).suffix](folder / name)


def test_a_full_disk_then_a_kill_in_each_write(job, tmp_path):
    before = files(tmp_path)
    assert in_a_child(lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300)), job) == 3
    assert files(tmp_path) == before

    def kill_in(write):
        count = itertools.count()

        def cut_short(descriptor):
            if next(count) == write:
                os.ftruncate(descriptor, 50)
                os.kill(os.getpid(), signal.SIGKILL)

        os.fsync = cut_short

    for write in range(8):
        code = in_a_child(lambda write=write: kill_in(write), job)
        read_everything(tmp_path)
        if code != -signal.SIGKILL:
            break
    assert (code, write > 0) == (0, True)
    assert torch.inference_mode()(job)()
    assert not list(tmp_path.rglob("*.resume"))


def test_what_a_killed_write_left_is_cleared_later(tmp_path):
    (left := tmp_path / "loras/.abc.partial").mkdir()
    (left / "data").write_text("half")
    os.utime(left, (0, 0))
    tensor_files.write(tmp_path / "loras/a.safetensors", {"a": torch.ones(1)}, {})
    assert files(tmp_path / "loras") == ["a.safetensors"]
