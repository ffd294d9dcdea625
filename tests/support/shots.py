"""Small pictures for shot lists, and the command that runs one."""

import csv
import subprocess
import sys

from magic_insert.compositing.images import to_pil
from magic_insert.tools.comfyui import PACK
from pictures import figure, flat_scene


def save(picture, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    to_pil(picture).save(path)


def draw(folder, subjects=("dog", "cat"), scenes=("cave", "beach")):
    """Each file differs from the others. A scene is 300 px wide, and 10 more for each before it."""
    for place, name in enumerate(subjects):
        picture = figure().clone()
        picture[:3] *= 1 - place / 20
        save(picture, folder / f"subjects/{name}.png")
    for place, name in enumerate(scenes):
        save(flat_scene(width=300 + 10 * place, height=200)[0].movedim(-1, 0), folder / f"scenes/{name}.png")
    return folder / "subjects", folder / "scenes"


def start(*arguments):
    command = [sys.executable, "-I", PACK / "shots.py", *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8")


def finish(process):
    with process:
        text = process.stdout.read()
    assert "Traceback" not in text, text
    return process.returncode, text


def until_shots(process, count):
    """Read on until this many more shots have ended."""
    while count:
        line = process.stdout.readline()
        assert line, "the command ended early"
        count -= "/" in line.split()[0]


def sheet(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
