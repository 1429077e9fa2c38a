"""Searches choose which configs of a sweep train, and for how long."""

from mlgym.search import halving, one_wave  # noqa: F401 (importing them registers them)
