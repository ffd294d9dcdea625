"""Running many prompts, on one ComfyUI or on a farm of them."""
