"""The order of an epoch's rows. A sampler gets the training targets and a generator, and returns positions."""

import numpy as np

from mlgym.core.data_spec import DataSpec
from mlgym.core.errors import InputError
from mlgym.core.registry import register


@register("sampler", "shuffled")
def shuffled(targets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Every row once, in a new order each epoch."""
    return rng.permutation(len(targets))


@register("sampler", "in_order")
def in_order(targets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Every row once, in the order of the data."""
    return np.arange(len(targets))


@register("sampler", "balanced")
def balanced(targets: np.ndarray, rng: np.random.Generator, data: DataSpec) -> np.ndarray:
    """As many draws as there are rows, with replacement, and with every class equally likely."""
    if not data.task_type.has_classes:
        raise InputError(f"Balanced sampling needs classes, one for each row, and the task is {data.task}.")
    _, classes, counts = np.unique(targets, return_inverse=True, return_counts=True)
    weights = 1 / counts[classes]
    return rng.choice(len(targets), len(targets), p=weights / weights.sum())
