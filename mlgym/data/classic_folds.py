"""Cross-validation with the choices that `cv` and `nested_cv` do not offer."""

from typing import Annotated

import numpy as np
from annotated_types import Len

from mlgym.core.errors import InputError
from mlgym.core.fold import Fold
from mlgym.core.registry import register
from mlgym.data.source import Data
from mlgym.data.splitting import Splitter
from mlgym.data.validators import FINAL_VAL_SHARE, Folds, Seed


@register("validator", "classic_folds")
def classic_folds(
    data: Data,
    folds: Annotated[list[Folds], Len(1, 2)],
    stratified: Annotated[list[bool], Len(1, 2)],
    shuffle: bool = True,
    seed: Seed = 0,
) -> list[Fold]:
    """`cv` or, with two `folds`, `nested_cv` over the `train` split: unshuffled, or stratified on one level only."""
    from sklearn.model_selection import KFold, StratifiedKFold

    if len(folds) != len(stratified) or "train" not in data.splits:
        raise InputError("It needs a `train` split, and one entry in `stratified` for each in `folds`.")

    def divided(rows: np.ndarray, level: int) -> list[tuple[np.ndarray, np.ndarray]]:
        kind = StratifiedKFold if stratified[level] else KFold
        splitter = kind(folds[level], shuffle=shuffle, random_state=seed if shuffle else None)
        return [(rows[train], rows[held]) for train, held in splitter.split(rows, data.targets[rows])]

    def final(rows: np.ndarray) -> list[np.ndarray]:
        parts = Splitter(data, "stratified" if stratified[0] else "random", seed).divide(rows, val=FINAL_VAL_SHARE)
        return [parts["train"], parts["val"]]

    pool, trials, finals = data.splits["train"], [], []
    for outer, (rows, held) in enumerate(divided(pool, 0)):
        if len(folds) == 1:
            trials.append(Fold(rows, held))
        else:
            trials += [Fold(train, val, outer=outer) for train, val in divided(rows, 1)]
            train, val = final(rows)
            finals.append(Fold(train, val, {"test": held}, "outer", outer))
    train, val = final(pool)
    scored = {name: rows for name, rows in data.splits.items() if name != "train"}
    return [*trials, *finals, Fold(train, val, scored, "refit")]
