"""Batches that are the frames of a clip: telling them from separate pictures, and keeping them steady."""
