"""Tells raw measurements from arrays that a network can take as they are."""

import numpy as np

from mlgym.core.data_spec import DataSpec
from mlgym.core.fold import Fold
from mlgym.data.source import Data

LARGEST_MEAN = 30  # of a column's absolute values
SAMPLED_ROWS = 100


def is_unscaled(data: Data, spec: DataSpec, folds: list[Fold]) -> bool:
    """Whether flat arrays have a column of large numbers, by the training rows of every fold."""
    if spec.is_table or len(spec.shape) != 1:
        return False
    samples = (data.rows.samples(fold.train[:: max(1, len(fold.train) // SAMPLED_ROWS)]) for fold in folds)
    return all(isinstance(x, np.ndarray) and _largest_mean(x) > LARGEST_MEAN for x in samples)


def _largest_mean(x: np.ndarray) -> float:
    return float((np.nansum(np.abs(x), axis=0, dtype=np.float64) / len(x)).max())
