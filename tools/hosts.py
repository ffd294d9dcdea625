"""Install the pack as ComfyUI-Manager does, over old and new sets of ComfyUI's packages, and test it there.

Each set is a virtual environment that borrows every other package, torch above all, from this one.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import venv
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from .comfyui import PACK

# What is installed before the pack is.
HOSTS = {
    # The oldest that ComfyUI and this pack allow.
    "oldest": "transformers==4.50.3 huggingface_hub==0.26.0 safetensors==0.4.3 kornia==0.7.1 pillow==10.3.0 "
    "psd-tools==1.17.0",
    "old": "transformers==4.57.6 huggingface_hub==0.36.2",
    "new": "",  # the newest of everything
}
MARKER = "host_packages"
OURS = {"psd-tools"}  # the only package that installing may change
NOT_BORROWED = OURS | {"accelerate", "diffusers", "peft", "magic-insert"}  # a new install has none of these
OLDEST_TORCH = "2.4.0" if sys.version_info < (3, 13) else "2.6.0"


class HostError(Exception):
    pass


def _run(python: Path, *arguments: str | Path) -> str:
    done = subprocess.run([python, "-I", "-m", *arguments], cwd=PACK, capture_output=True, text=True)
    if done.returncode:
        raise HostError(f"`{' '.join(map(str, arguments))}` failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def _environment(folder: Path, without: set[str]) -> Path:
    """Returns its Python. The borrowed packages lie outside it, so pip hides them but never removes them."""
    venv.create(folder / "venv", symlinks=True)
    (borrowed := folder / "borrowed").mkdir()
    site = Path(str(metadata.distribution("torch").locate_file("")))
    left_out = {
        file.parts[0]
        for package in metadata.distributions(path=[str(site)])
        if canonicalize_name(package.name) in without
        for file in package.files or ()
    }
    for entry in site.iterdir():
        if entry.name not in left_out:
            (borrowed / entry.name).symlink_to(entry)
    (borrowed / "magic_insert").symlink_to(PACK)
    (next(folder.glob("venv/lib/*/site-packages")) / "borrowed.pth").write_text(str(borrowed))
    return folder / "venv" / "bin" / "python"


def _installed(python: Path) -> dict[str, dict[str, Any]]:
    found = json.loads(_run(python, "pip", "inspect"))["installed"]
    return {canonicalize_name(each["metadata"]["name"]): each["metadata"] for each in found}


def _check_unchanged(before: dict[str, dict[str, Any]], after: dict[str, dict[str, Any]]) -> None:
    faults = [
        f"{name} went from {package['version']} to {after[name]['version']}"
        for name, package in before.items()
        if name not in OURS and after[name]["version"] != package["version"]
    ]
    # Every set has the one torch, so what would happen to an older one is read from the requirements.
    for name, package in after.items():
        if package != before.get(name):
            faults += [
                f"{name} {package['version']} would replace torch {OLDEST_TORCH}"
                for needed in map(Requirement, package.get("requires_dist", ()))
                if needed.name == "torch"
                and (not needed.marker or needed.marker.evaluate({"extra": ""}))
                and OLDEST_TORCH not in needed.specifier
            ]
    if faults:
        raise HostError(f"Installing the pack changed the host: {'; '.join(faults)}.")


def check(host: str) -> str:
    """Returns a line on the result."""
    pins = HOSTS[host].split()
    without = NOT_BORROWED | {canonicalize_name(Requirement(pin).name) for pin in pins}
    if "transformers" in without:
        without.add("kernels")  # only transformers 5 brings it, but 4 would import it
    lines = (PACK / "requirements.txt").read_text("utf-8").splitlines()
    # Only files with the marker, since others import diffusers.
    tests = [path for path in PACK.glob("tests/**/test_*.py") if MARKER in path.read_text("utf-8")]
    with tempfile.TemporaryDirectory() as folder:
        python = _environment(Path(folder), without)
        if pins:
            _run(python, "pip", "install", "--no-compile", *pins)
        before = _installed(python)
        for line in lines:
            if line and not line.startswith("#"):
                _run(python, "pip", "install", "--no-compile", line)
                _check_unchanged(before, after := _installed(python))
        scratch = ("--basetemp", f"{folder}/tests", "-p", "no:cacheprovider")
        outcome = _run(python, "pytest", "-q", "-m", MARKER, *scratch, *tests).splitlines()[-1]
    shown = ("transformers", "huggingface-hub", *sorted(OURS))
    return f"{host} ({', '.join(name + ' ' + after[name]['version'] for name in shown)}): {outcome}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="nox -s tool -- tools.hosts", description=__doc__)
    parser.add_argument("hosts", nargs="*", metavar="SET", help=f"of {', '.join(HOSTS)} (default: all)")
    hosts = parser.parse_args().hosts or list(HOSTS)
    if unknown := set(hosts) - HOSTS.keys():
        parser.error(f"there is no set called {unknown.pop()}")
    with ThreadPoolExecutor() as pool:
        for host, result in zip(hosts, [pool.submit(check, host) for host in hosts], strict=True):
            try:
                print(result.result())
            except HostError as error:
                sys.exit(f"{host}: {error}")


if __name__ == "__main__":
    main()
