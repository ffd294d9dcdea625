"""When an encoded prompt may be used again. `test_workflows.py` checks that its loader is then not run."""

import folder_paths
import pytest
import torch

from magic_insert.models.host.conditioning import hash_parts
from magic_insert.models.host.stored_prompts import file_for, load, save
from magic_insert.tools.small_runs import node

LOADER = node("CLIPLoader", clip_name="text.safetensors", type="flux2")


@pytest.fixture
def encoder(tmp_path, monkeypatch):
    monkeypatch.setitem(folder_paths.folder_names_and_paths, "text_encoders", ([str(tmp_path)], set()))
    (path := tmp_path / "text.safetensors").write_bytes(b"one")
    return path


def test_it_comes_back_as_it_was(encoder):
    given = [[torch.rand(1, 5, 8), {"pooled_output": None, "attention_mask": torch.ones(1, 5, dtype=int)}]]
    path = file_for(LOADER, "a")
    assert load(path) is None
    save(path, given)
    assert list(hash_parts([load(path)])) == list(hash_parts([given]))  # so training is found by the same key
    assert load(path)[0][1].keys() == given[0][1].keys()
    path.write_bytes(b"cut")
    assert load(path) is None
    save(path := file_for(LOADER, "b"), [[given[0][0], {"hooks": object()}]])
    assert load(path) is None


def test_whatever_changes_the_result_changes_the_file(encoder):
    paths = {file_for(LOADER, "a"), file_for(LOADER, "b")}
    paths.add(file_for(node("CLIPLoader", clip_name=encoder.name, type="qwen_image"), "a"))
    encoder.write_bytes(b"another")
    assert len((paths | {file_for(LOADER, "a")}) - {None}) == 4
    assert file_for(LOADER, "embedding:mine") is None
    assert file_for(node("LoraLoader", clip=["1", 0], lora_name=encoder.name), "a") is None
    assert file_for(node("SomeLoader", repository="elsewhere"), "a") is None
