"""Components for what the original does differently from the built-in ones. Importing this registers them."""

from mlgym.classic.adapters import data, folds, scoring, training

__all__ = ["data", "folds", "scoring", "training"]
