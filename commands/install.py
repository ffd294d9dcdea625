"""Says which workflows are ready. With --models, downloads their files. It installs no package."""

import argparse
import os
import sys
from importlib.util import find_spec
from pathlib import Path

from ..models.catalog import (
    DINO,
    INSTALLER,
    NEWER_HOST,
    SAM,
    ModelFile,
    fetch_command,
    is_old_host,
    size_text,
)
from . import workflows
from .evaluation.methods import COMPARISON, METHODS, files_for

PACKAGES = ("psd_tools",)


def main() -> None:
    parser = argparse.ArgumentParser(prog="install.py", description=__doc__)
    parser.add_argument(
        "--models",
        nargs="+",
        metavar="WORKFLOW",
        default=[],
        help="or `scores`, `comparison`, or one model's name",
    )
    parser.add_argument("--comfyui", type=Path, help="ComfyUI's folder, if the pack is not inside it")
    parser.add_argument("--base-directory", type=Path, help="if you start ComfyUI with this option")
    parser.add_argument("--extra-model-paths-config", nargs="+", default=[], help="likewise")
    arguments, offered = parser.parse_args(), workflows.downloads() | {COMPARISON: files_for(METHODS)}
    names = [name.removesuffix(".json") for name in arguments.models]
    if unknown := [name for name in names if name not in offered]:
        parser.error(
            f"there is no workflow called {unknown[0]}. Choose from: {', '.join(workflows.names())}, scores"
        )
    if absent := [file for file in arguments.extra_model_paths_config if not Path(file).is_file()]:
        sys.exit(f"--extra-model-paths-config names {absent[0]}, which is not a file.")
    if (root := _comfyui(arguments.comfyui)) is None:
        print("ComfyUI was not found, so model files cannot be looked for. Give its folder with --comfyui.")
        sys.exit(bool(names or arguments.comfyui))
    _read_folders(root, arguments.base_directory, arguments.extra_model_paths_config)
    if names:
        sys.exit(_download(list(dict.fromkeys(file for name in names for file in offered[name]))))
    _report({name: offered[name] for name in (*workflows.names(), "scores")})


def _comfyui(given: Path | None) -> Path | None:
    named = [Path(os.environ[name]) for name in ("COMFYUI_ROOT", "COMFYUI_PATH") if os.environ.get(name)]
    candidates = [given] if given else [INSTALLER.parent.parent.parent, *named]
    return next((folder.absolute() for folder in candidates if (folder / "folder_paths.py").is_file()), None)


def _read_folders(root: Path, base: Path | None, configs: list[str]) -> None:
    """Have ComfyUI's own code work out its model folders."""
    sys.path.insert(0, str(root))
    from comfy.cli_args import args

    if base is None and INSTALLER.parents[1].name == "custom_nodes":
        base = INSTALLER.parents[2]  # the desktop app keeps its data apart from its code
    args.base_directory = base and str(base)
    from utils.extra_config import load_extra_path_config
    from yaml import YAMLError

    for config in [*map(str, root.glob("extra_model_paths.yaml")), *configs]:
        try:
            load_extra_path_config(config)
        except (YAMLError, OSError, ValueError, TypeError, AttributeError) as error:  # it checks nothing
            sys.exit(f"ComfyUI cannot read {config} as model paths: {' '.join(str(error).split())}")


def readiness(files: list[ModelFile], missing: list[ModelFile], old_host: bool) -> str:
    listed = ", ".join(dict.fromkeys(file.name.partition("/")[0] for file in missing))
    size = size_text(sum(file.gigabytes for file in missing))
    lacks = [f"about {size}: {listed}"] if missing else []
    if old_host and any(file.newer_host for file in files):
        lacks.insert(0, f"a newer ComfyUI (it is tested on {NEWER_HOST[0]}.{NEWER_HOST[1]})")
    elif missing and set(missing) <= {*SAM, *DINO}:
        return f"runs on plain backdrops, but needs {size} for photos: {listed}"
    return "needs " + ", and ".join(lacks) if lacks else "ready"


def _report(offered: dict[str, list[ModelFile]]) -> None:
    from comfyui_version import __version__

    from ..models.host import folders

    for name, files in offered.items():
        print(f"{name:21}{readiness(files, folders.missing(files), is_old_host(__version__))}")
    if absent := [package for package in PACKAGES if not find_spec(package)]:
        command = f'"{sys.executable}" -m pip install -r "{INSTALLER.with_name("requirements.txt")}"'
        print(f"\nThis Python lacks {', '.join(absent)}. Run: {command}")
    print(f"\nTo download a workflow's files: {fetch_command('WORKFLOW')}")


def _download(files: list[ModelFile]) -> str | None:
    """Returns what went wrong, if anything. One refused file does not hold up the others."""
    from tqdm import tqdm

    from ..models.download import Download, DownloadError
    from ..models.host import folders

    missing, queue, failures = folders.missing(files), [], []
    for file in files:
        state = "already there"
        if file in missing:
            try:
                queue.append(Download.of(file, folders.home(file.folder) / file.name))
                state = size_text(queue[-1].size / 1e9)
            except DownloadError as error:
                failures.append(str(error))
                state = "unavailable"
        print(f"{state:>14}  {file.name}  (licence: {file.licence}; from {file.repository})", flush=True)
    for download in queue:
        try:
            with tqdm(total=download.size, initial=download.done, unit="B", unit_scale=True) as bar:
                download.fetch(lambda done: bar.update(done - bar.n))
            print(f"Saved {download.target}")
        except KeyboardInterrupt:
            return "Stopped. Run the same command to go on."
        except DownloadError as error:
            failures.append(str(error))
    if failures:
        return "\n".join([*failures, "Run the same command to go on. What has arrived is kept."])
    return None
