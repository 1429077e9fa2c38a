"""Which of two classes is the positive one, where the config names none."""

import numpy as np

from mlgym.core.fold import Fold


def rarer_in_training(targets: np.ndarray, folds: list[Fold]) -> int:
    """The position of the rarer class among rows that are trained on and never tested. A tie goes to the second.

    All folds need the same class, or their scores could not be averaged. Where every row is tested in some fold, as in
    nested cross-validation, the first class is positive only if each fold's training rows say so.
    """
    trained, tested = np.zeros((2, len(targets)), dtype=bool)
    for fold in folds:
        trained[fold.train] = True
        for rows in fold.scored.values():
            tested[rows] = True
    untested = _counts(targets[trained & ~tested])
    if untested.all():
        return _rarer(untested)
    return max(_rarer(_counts(targets[fold.train])) for fold in folds if fold.scored or not tested.any())


def _counts(targets: np.ndarray) -> np.ndarray:
    return np.array([(targets == position).sum() for position in (0, 1)])


def _rarer(counts: np.ndarray) -> int:
    return int(counts[1] <= counts[0])
