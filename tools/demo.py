"""Run the instant workflow through a real ComfyUI, and write the picture.

A subject of your own needs the selection models (244 MB), which are downloaded into `.cache` once.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

from ..commands.client import PromptError
from ..commands.workflows import api_workflow, inputs_of, titled
from . import pretrained
from .live_server import serve

PLACEMENT = ("x", "y", "size")


def main() -> None:
    parser = argparse.ArgumentParser(prog="nox -s demo --", description=__doc__)
    parser.add_argument("subject", type=Path, nargs="?", help="any picture (default: a sample)")
    parser.add_argument("scene", type=Path, nargs="?", help="(default: a sample)")
    parser.add_argument("-o", "--output", type=Path, help="a PNG (default: the next free output/demo-N.png)")
    for name in PLACEMENT:
        parser.add_argument(f"--{name}", type=float, help="as in Deshadow Paste: a fraction of the scene")
    parser.add_argument("--picks", default="", help="as in Select Subject, such as '{\"add\": [[0.3, 0.6]]}'")
    arguments = parser.parse_args()
    files = {
        title: file for title, file in (("Subject", arguments.subject), ("Scene", arguments.scene)) if file
    }
    for file in files.values():
        if not file.is_file():
            parser.error(f"{file} is not a file")
    output = arguments.output or _free_name()

    prompt = api_workflow("instant")
    given = {name: value for name in PLACEMENT if (value := getattr(arguments, name)) is not None}
    inputs_of(prompt, "Deshadow Paste").update(given)
    inputs_of(prompt, "Select Subject")["picks"] = arguments.picks
    # The samples stand on a plain backdrop, so they need no download.
    options = pretrained.server_options() if arguments.subject or arguments.picks else []
    print("Starting ComfyUI...")
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as base,
        serve(Path(base), *options) as server,
    ):
        for title, file in files.items():
            inputs_of(prompt, title)["image"] = server.add_input(file, title + file.suffix)
        try:
            history = server.run(prompt)
        except PromptError as error:
            sys.exit(str(error))
        (selected,) = json.loads(history["outputs"][titled(prompt, "Select Subject")]["magic_insert"][0])[
            "pictures"
        ]
        if selected["doubtful"] and options:
            print(f"{selected['note']} From here, give the click with --picks.")
        output.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(server.saved(history)[0], output)
    print(f"Wrote {output.resolve()}")


def _free_name() -> Path:
    return next(path for n in range(1, sys.maxsize) if not (path := Path("output", f"demo-{n}.png")).exists())


if __name__ == "__main__":
    main()
