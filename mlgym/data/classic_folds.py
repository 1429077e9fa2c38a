"""Cross-validation with the choices that `cv` and `nested_cv` do not offer."""

from typing import Annotated

from annotated_types import Len

from mlgym.core.errors import InputError
from mlgym.core.fold import Fold
from mlgym.core.registry import register
from mlgym.data.source import Data
from mlgym.data.splitting import Splitter
from mlgym.data.validators import Folds, Seed, final_fold


@register("validator", "classic_folds")
def classic_folds(
    data: Data,
    folds: Annotated[list[Folds], Len(1, 2)],
    stratified: Annotated[list[bool], Len(1, 2)],
    shuffle: bool = True,
    seed: Seed = 0,
) -> list[Fold]:
    """`cv` or, with two `folds`, `nested_cv` over the `train` split: unshuffled, or stratified on one level only."""
    if len(folds) != len(stratified) or "train" not in data.splits:
        raise InputError("It needs a `train` split, and one entry in `stratified` for each in `folds`.")

    splitters = [Splitter(data, "stratified" if by_class else "random", seed) for by_class in stratified]
    pool, trials, finals = data.splits["train"], [], []
    for outer, (rows, held) in enumerate(splitters[0].folds(pool, folds[0], shuffle)):
        if len(folds) == 1:
            trials.append(Fold(rows, held))
        else:
            trials += [Fold(train, val, outer=outer) for train, val in splitters[1].folds(rows, folds[1], shuffle)]
            finals.append(final_fold(splitters[0], rows, {"test": held}, outer))
    scored = {name: rows for name, rows in data.splits.items() if name != "train"}
    return [*trials, *finals, final_fold(splitters[0], pool, scored)]
