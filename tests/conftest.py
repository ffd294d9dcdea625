import pytest

from magic_insert.benchmarks.common import SUBJECTPLOP
from magic_insert.tools.comfyui import import_comfyui

import_comfyui("--cpu")
pytest_plugins = ["training"]


@pytest.fixture(autouse=True)
def data_folders(tmp_path, monkeypatch):
    """No test in this process reads or writes the host's own folders."""
    import folder_paths

    for kind in ("loras", "embeddings", "ipadapter", "magic_insert_scores", "magic_insert_selection"):
        (tmp_path / kind).mkdir()
        entry = ([str(tmp_path / kind)], folder_paths.supported_pt_extensions)
        monkeypatch.setitem(folder_paths.folder_names_and_paths, kind, entry)
    monkeypatch.setattr(folder_paths, "filename_list_cache", {})
    for kind in ("input", "output", "temp", "user"):
        monkeypatch.setattr(folder_paths, f"{kind}_directory", str(tmp_path / kind))


@pytest.fixture
def pretrained(data_folders):
    """Nodes that run in this process find the real SAM and DINOv2."""
    from magic_insert.tools.pretrained import register

    register()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A real server with no model files."""
    from magic_insert.tools.live_server import serve

    with serve(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture(scope="session")
def subjectplop():
    if not SUBJECTPLOP.is_dir():
        pytest.skip(f"SubjectPlop is not in {SUBJECTPLOP}")
    return SUBJECTPLOP
