"""What `install.py`, `shots.py` and `evaluate.py` run. ComfyUI never imports these."""
