"""install.py against a hub on loopback, and the pack as users get it."""

import errno
import json
import os
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hub import CONTENT, ETAG, HALF, serve_hub
from magic_insert.commands.install import readiness
from magic_insert.commands.workflows import api_workflow, downloads, files_of, inputs_of
from magic_insert.models import catalog
from magic_insert.models.download import Download, DownloadError
from magic_insert.tools.comfyui import PACK, find_root
from magic_insert.tools.live_server import serve
from serving import picture_from, pixels

KLEIN = [file.name for file in (catalog.KLEIN, catalog.KLEIN_TEXT, catalog.KLEIN_VAE)]


@pytest.fixture
def hub():
    with serve_hub() as running:
        yield running


@pytest.fixture
def install(hub, tmp_path):
    def run(*arguments):
        environment = os.environ | hub.environment(tmp_path)
        places = ["--comfyui", find_root(), "--base-directory", tmp_path]
        command = [sys.executable, "install.py", *places, *arguments]
        done = subprocess.run(command, cwd=PACK, env=environment, capture_output=True, text=True, check=False)
        return done.returncode, done.stdout + done.stderr

    return run


def test_with_no_arguments_it_only_reports(install, hub, tmp_path):
    code, text = install()
    assert (code, hub.starts, list(tmp_path.glob("models"))) == (0, [], [])
    lines = dict(line.split(None, 1) for line in text.splitlines() if line)
    assert lines["instant"].startswith(("ready", "runs on plain backdrops"))
    assert lines["murestitch"].startswith("needs about 5.")
    assert "ObjectStitch.pth" in lines["murestitch"]
    assert install("--models", "murestich")[0] == 2


def test_a_missing_or_damaged_paths_file_gets_one_line(install, tmp_path):
    (tmp_path / "damaged.yaml").write_text("models: [")
    for name in ("missing.yaml", "damaged.yaml"):
        code, text = install("--extra-model-paths-config", tmp_path / name)
        assert (code, name in text, len(text.splitlines())) == (1, True, 1), text


def test_selection_is_needed_by_node_class_and_only_for_photos():
    def files(*kinds):
        return files_of({kind: {"class_type": f"MagicInsert{kind}", "inputs": {}} for kind in kinds})

    assert files("SelectForeground") == [*catalog.SAM]
    both = files("SelectForeground", "SelectSubject")
    assert both == [*catalog.SAM, *catalog.DINO]
    assert readiness(both, [], old_host=True) == "ready"
    assert readiness(both, both, old_host=True) == (
        "runs on plain backdrops, but needs 244 MB for photos: sam2.1-hiera-tiny, dinov2-small"
    )
    assert readiness(more := [catalog.SDXL, *both], more, old_host=True).startswith("needs about 7.1 GB")
    assert readiness([catalog.DEPTH, *both], both, old_host=True).startswith("needs a newer ComfyUI")


def test_sam_is_fetched_by_its_name(install, tmp_path):
    assert install("--models", "sam2.1-hiera-tiny")[0] == 0
    folder = tmp_path / "models/magic_insert_selection/sam2.1-hiera-tiny"
    assert {path.name for path in folder.iterdir()} == {"model.safetensors", "config.json"}


def test_files_go_to_the_users_folders_once(install, hub, tmp_path):
    (tmp_path / "big disk/vae").mkdir(parents=True)
    (tmp_path / "big disk/vae" / catalog.KLEIN_VAE.name).write_bytes(b"mine")
    (tmp_path / "paths.yaml").write_text(
        "a:\n  base_path: big disk\n  is_default: true\n  vae: vae\n  text_encoders: text"
    )
    arguments = ("--models", *KLEIN, "--extra-model-paths-config", tmp_path / "paths.yaml")
    code, text = install(*arguments)
    assert code == 0
    assert f"4 MB  {catalog.KLEIN.name}  (licence: Apache-2.0" in text
    assert (tmp_path / "models/diffusion_models" / catalog.KLEIN.name).read_bytes() == CONTENT
    assert [path.name for path in (tmp_path / "big disk/text").iterdir()] == [catalog.KLEIN_TEXT.name]
    assert install(*arguments)[1].count("already there") == 3
    assert len(hub.starts) == 2


@pytest.mark.host_packages
def test_a_cut_connection_resumes_in_the_same_run_or_the_next(install, hub, tmp_path):
    hub.faults["ObjectStitch.pth"], target = ["cut", "gone"], tmp_path / "models/checkpoints/ObjectStitch.pth"
    code, text = install("--models", "ObjectStitch.pth")
    assert (code, target.exists(), "Traceback" in text) == (1, False, False)
    assert install("--models", "ObjectStitch.pth")[0] == 0
    assert hub.starts[0] == 0 < hub.starts[1] == hub.starts[2]
    assert target.read_bytes() == CONTENT
    assert list(target.parent.iterdir()) == [target]


def test_a_refused_or_damaged_file_is_named_and_the_rest_arrive(install, hub, tmp_path):
    hub.faults = {catalog.KLEIN.name: ["refused"], catalog.KLEIN_VAE.name: ["damaged"]}
    code, text = install("--models", *KLEIN)
    assert code == 1
    assert f"{catalog.KLEIN.name}: the hub refused it" in text
    assert f"{catalog.KLEIN_VAE.name}: it arrived damaged" in text
    assert [path.name for path in tmp_path.glob("models/*/*")] == [catalog.KLEIN_TEXT.name]


@pytest.fixture
def download(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("huggingface_hub.utils.build_hf_headers", dict)  # no token of the developer's
    url = f"http://127.0.0.1:{hub.server_port}/resolve/file"
    return Download(catalog.SDXL, tmp_path / "models" / "file", url, len(CONTENT), ETAG)


@pytest.mark.parametrize("mirror", [None, "no ranges"])
def test_a_full_disk_is_named_and_the_next_try_goes_on(mirror, download, hub):
    def fill(done):
        if done > HALF:
            raise OSError(errno.ENOSPC, "No space left on device")

    hub.faults["file"] = [None, mirror]
    with pytest.raises(DownloadError, match="models: the disk is full"):
        download.fetch(fill)
    assert not download.target.exists()
    download.fetch()
    assert hub.starts[1] > HALF
    assert download.target.read_bytes() == CONTENT


def test_two_callers_at_once_download_a_file_once(download, hub):
    with ThreadPoolExecutor() as pool:
        list(pool.map(Download.fetch, [download] * 2))
    assert (hub.starts, download.target.read_bytes()) == ([0], CONTENT)


def test_comfyuis_own_links_save_files_under_the_names_that_templates_use():
    templates = (json.loads(path.read_bytes()) for path in PACK.glob("workflows/*.json"))
    links = [
        link for each in templates for node in each["nodes"] for link in node["properties"].get("models", ())
    ]
    assert len(links) > 20
    assert [link for link in links if not link["url"].endswith(f"/{link['name']}")] == []


def test_every_file_in_the_catalog_is_used():
    assert {file for name, files in downloads().items() if "." not in name for file in files} >= {
        *catalog.FILES.values()
    } - {catalog.MATTING}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a git repository, so that uncommitted work is tested too."""
    folder, listing = tmp_path_factory.mktemp("repository"), ["git", "ls-files", "-coz", "--exclude-standard"]
    for name in subprocess.run(listing, cwd=PACK, capture_output=True, text=True, check=True).stdout.split(
        "\0"
    ):
        if (PACK / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(PACK / name, folder / name)
    for command in ("init -q", "add .", "-c user.name=test -c user.email=test@localhost commit -qm test"):
        subprocess.run(["git", *command.split()], cwd=folder, check=True)
    return folder


def test_a_clone_and_a_wheel_make_the_same_picture(repository, tmp_path):
    clone = tmp_path / "custom_nodes/magic-insert"
    subprocess.run(["git", "clone", "-q", repository.as_uri(), clone], check=True)
    environment = os.environ | {"COMFYUI_PATH": str(find_root())}  # as ComfyUI-Manager runs it
    report = subprocess.run(
        [sys.executable, "install.py"], cwd=clone, env=environment, capture_output=True, check=True
    )
    assert b"murestitch" in report.stdout
    with serve(tmp_path) as server:
        prompt = api_workflow("instant")
        inputs_of(prompt, "Scene")["image"] = "magic-insert-scenes/1.jpg"
        by_server = picture_from(server, prompt)

    build = [
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "-q",
        "--no-deps",
        "--no-build-isolation",
        "-w",
        tmp_path,
        clone,
    ]
    subprocess.run(build, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("magic_insert-*.whl"))) as wheel:
        source = (clone / name for name in ("commands", "common", "compositing", "models", "nodes"))
        modules = {path.relative_to(clone).as_posix() for each in source for path in each.rglob("*.py")}
        assert {f"magic_insert/{name}" for name in modules} <= set(wheel.namelist())
        wheel.extractall(folder := tmp_path / "library")
    shutil.copy(clone / "samples/magic-insert-subject.png", folder / "subject.png")
    shutil.copy(clone / "samples/magic-insert-scenes/1.jpg", folder / "scene.jpg")
    example = (PACK / "docs/development.md").read_text("utf-8").split("```python")[1].partition("```")[0]
    check = (
        "import sys, magic_insert; assert 'comfy' not in sys.modules and 'library' in magic_insert.__file__"
    )
    subprocess.run([sys.executable, "-c", f"{example}\n{check}"], cwd=folder, check=True)
    assert np.abs(pixels(folder / "result.png") - by_server).mean() < 1  # hosts decode a JPEG differently
