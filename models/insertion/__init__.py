"""Generating a pasted subject's shadows and reflections."""
