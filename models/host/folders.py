"""ComfyUI's model folders, with those of `extra_model_paths.yaml`."""

from collections.abc import Sequence
from pathlib import Path

import folder_paths

from ...common.errors import ModelFileError
from ..catalog import MODELS, ModelFile, fetch_command


def register(kind: str) -> None:
    """Add `models/<kind>`, beside whatever another pack or the user has registered under that name."""
    folder_paths.add_model_folder_path(kind, str(Path(folder_paths.models_dir, kind)))


def folders(kind: str) -> list[Path]:
    """The first is where new files go."""
    return [Path(folder) for folder in folder_paths.get_folder_paths(kind)]


def cache(name: str) -> Path:
    """For what the pack remembers between runs, and can do without."""
    return Path(folder_paths.get_user_directory(), "magic-insert", name)


def names(kind: str) -> list[str]:
    files = (Path(name) for name in folder_paths.get_filename_list(kind))
    return [file.as_posix() for file in files if file.suffix in folder_paths.supported_pt_extensions]


def home(kind: str) -> Path:
    """Where a download goes. ComfyUI lists `unet` first, but that name is only kept for old installs."""
    first = folders(kind)[0]
    return first.with_name(kind) if first == Path(folder_paths.models_dir, "unet") else first


def find(kind: str, name: str) -> Path | None:
    path = folder_paths.get_full_path(kind, name)
    return Path(path) if path else None


def missing(files: Sequence[ModelFile]) -> list[ModelFile]:
    for file in files:
        register(file.folder)  # an old host does not know every folder
    return [file for file in files if not find(file.folder, file.name)]


def locate(kind: str, name: str) -> Path:
    if path := find(kind, name):
        return path
    model = name.partition("/")[0]
    remedy = f" Fetch it with: {fetch_command(model)}" if model in MODELS else ""
    raise ModelFileError(f"{name} is not in {home(kind)}.{remedy}")
