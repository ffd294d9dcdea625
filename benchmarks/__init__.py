"""Measurements for the docs. Run one with `nox -s tool -- benchmarks.NAME`."""
