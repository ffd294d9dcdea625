"""The training loop, its memory plan, LoRAs, and the store of trained files."""
