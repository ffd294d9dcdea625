"""Selecting a subject, or what stands in front of it, with SAM 2 and DINOv2."""
