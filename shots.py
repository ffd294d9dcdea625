"""Runs a shot list through a workflow, on one ComfyUI or on a farm."""

import runpy
from pathlib import Path

if __name__ == "__main__":
    runpy.run_path(str(Path(__file__).with_name("install.py")))["run"]("shots")
