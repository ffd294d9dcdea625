"""Adapting an insertion model to a style: make pairs, filter them, and train on them."""
