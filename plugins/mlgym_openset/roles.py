"""Which rows are inliers, and which tasks a model can take."""

import numpy as np

import mlgym


def positive_class(data: mlgym.DataSpec) -> int:
    if data.positive is None:
        raise ValueError("It tells one class from the rest. Name that class in `data.positive`, or use `open_set`.")
    return data.positive


def inlier_class(data: mlgym.DataSpec) -> int:
    """The inliers of an open set. In other data the positive class is the rare one to detect, so it is the other."""
    return positive_class(data) if data.open_set else 1 - positive_class(data)


def known_classes(data: mlgym.DataSpec) -> int:
    """The number of classes, for a model that rejects whatever is none of them."""
    if data.task != "classification" or data.positive is not None:
        raise ValueError(
            "It tells several known classes apart. Use data with three or more, or `open_set` with `multi_class: true`."
        )
    return data.n_classes


@mlgym.register("sampler", "inliers")
def inliers(targets: np.ndarray, rng: np.random.Generator, data: mlgym.DataSpec) -> np.ndarray:
    """Every inlier once, in a new order each epoch. It saves time where a loss ignores the other rows."""
    kept = targets != mlgym.UNKNOWN if data.positive is None else targets == inlier_class(data)
    return rng.permutation(np.flatnonzero(kept))
