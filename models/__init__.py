"""Networks and their training. Only `host` imports ComfyUI."""
