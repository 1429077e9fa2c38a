"""Searches choose which configs of a sweep train, and for how long. Ensembles choose which of them to average."""

from mlgym.search import ensembles, halving, one_wave, tpe  # noqa: F401 (importing them registers them)
