"""The templates' pictures in the input folder."""

import shutil
from types import SimpleNamespace

from aiohttp import web

from magic_insert.commands.workflows import api_workflow
from magic_insert.nodes import samples
from training import files


def test_deleted_samples_do_not_return_at_the_next_start(tmp_path, monkeypatch):
    host = SimpleNamespace(routes=web.RouteTableDef(), add_on_prompt_handler=[].append)
    monkeypatch.setattr("server.PromptServer.instance", host, raising=False)
    samples.register()
    assert files(tmp_path / "input") == files(samples.SAMPLES)
    shutil.rmtree(tmp_path / "input")
    samples.register()
    assert files(tmp_path / "input") == []


def test_a_run_brings_back_only_what_it_names(server):
    folder = server.base / "input"
    gone = [folder / "magic-insert-subject.png", folder / "magic-insert-subject-2.png"]
    for path in (*gone, trimmed := folder / "magic-insert-scenes/2.jpg"):
        path.unlink()
    try:
        assert len(server.saved(server.run(api_workflow("many-scenes")))) == 2
        assert [path.exists() for path in (*gone, trimmed)] == [True, False, False]
    finally:
        shutil.copytree(samples.SAMPLES, folder, dirs_exist_ok=True)
