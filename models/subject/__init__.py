"""Learning a subject as a LoRA and tokens (Magic Insert, section 3.3)."""
