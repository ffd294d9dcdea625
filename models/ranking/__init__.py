"""Choosing among the pictures that a model painted of one subject."""
