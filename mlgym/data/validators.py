"""Which rows each job trains on, picks its epoch on, and is scored on. `docs/validation.md` gives the exact rules."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from annotated_types import Interval

from mlgym.core.errors import InputError, suggest
from mlgym.core.fold import Fold
from mlgym.core.registry import register
from mlgym.core.task import UNKNOWN
from mlgym.data.source import Data
from mlgym.data.splitting import Rule, Splitter

Splits = dict[str, np.ndarray]
Folds = Annotated[int, Interval(ge=2, le=100_000)]
Seed = Annotated[int, Interval(ge=0, lt=2**32)]
Repeats = Annotated[int, Interval(ge=1, le=1000)]
Gap = Annotated[int, Interval(ge=0)]

DEFAULT_SHARE = 0.2
FINAL_VAL_SHARE = 0.1  # of the training rows of an outer or refit job


@register("validator", "holdout")
def holdout(
    data: Data,
    val: Annotated[float, Interval(gt=0, lt=1)] | None = None,
    test: Annotated[float, Interval(ge=0, lt=1)] | None = None,
    by: Rule | None = None,
    seed: Seed = 0,
    gap: Gap = 0,
) -> list[Fold]:
    """One split into training, validation and test rows.

    `val` and `test` are shares of the rows. By default each is the data's own split of that name, or else 0.2.
    In time order, `gap` times are left out before each later part.
    """
    splitter = Splitter(data, by, seed, gap)
    pool, official = _pool(splitter)
    if test and "test" in official:
        raise InputError(
            f"The data has an official test split of {len(official['test']):,} rows, and `holdout` respects it. "
            "Remove `test`."
        )
    if test is None:
        test = 0 if "test" in official else DEFAULT_SHARE
    if val is None and "val" in (named := _named(data)):
        rest = splitter.before(np.setdiff1d(pool, named["val"]), named["val"])
        parts = splitter.divide(rest, test=test * len(pool) / max(1, len(rest)))
        parts["val"] = np.intersect1d(named["val"], pool)  # the pool ends a gap before the test rows
    else:
        parts = splitter.divide(pool, val=val or DEFAULT_SHARE, test=test)
    train, held = parts.pop("train"), parts.pop("val")
    return [Fold(train, held, _with_unseen(data, parts | official, data.unseen))]


@register("validator", "cv", earlier_defaults={"keep_newest": False})
def cv(
    data: Data,
    folds: Folds = 5,
    by: Rule | None = None,
    seed: Seed = 0,
    refit: bool = True,
    repeats: Repeats = 1,
    gap: Gap = 0,
    keep_newest: bool = True,
) -> list[Fold]:
    """Cross-validation to choose a config, which is then refitted on all rows.

    The best score is a selection score. Only the refit is tested, and only on the data's own test split. `repeats`
    divides the rows that many times. In time order, `gap` times are left out before the rows that are held out, and
    `keep_newest` makes the refit train on the newest rows.
    """
    splitter = Splitter(data, by, seed, gap)
    pool, official = _pool(splitter)
    scored = _with_unseen(data, official if refit else {}, data.unseen)
    trials = [Fold(train, held) for train, held in splitter.folds(pool, folds, repeats=repeats)]
    return [*trials, final_fold(splitter, pool, scored, keep_newest=keep_newest)] if refit else trials


@register("validator", "nested_cv", earlier_defaults={"keep_newest": False})
def nested_cv(
    data: Data,
    outer_folds: Folds = 5,
    inner_folds: Folds = 2,
    by: Rule | None = None,
    seed: Seed = 0,
    refit: bool = True,
    repeats: Repeats = 1,
    gap: Gap = 0,
    keep_newest: bool = True,
) -> list[Fold]:
    """Nested cross-validation: inner folds choose a config, and outer folds test that choice.

    `repeats` repeats the outer division. `gap` and `keep_newest` are as in `cv`.
    """
    splitter = Splitter(data, by, seed, gap)
    pool, official = _pool(splitter)
    unseen = [part for repeat in range(repeats) for part in _deal_unseen(data, outer_folds, seed + repeat)]
    trials, outers = [], []
    for outer, (rows, test) in enumerate(splitter.folds(pool, outer_folds, repeats=repeats)):
        trials += [Fold(train, held, outer=outer) for train, held in splitter.folds(rows, inner_folds)]
        scored = _with_unseen(data, {"test": test}, unseen[outer])
        outers.append(final_fold(splitter, rows, scored, outer, keep_newest))
    if not refit:
        return [*trials, *outers]
    scored = _with_unseen(data, official, data.unseen) if "test" in official else official
    return [*trials, *outers, final_fold(splitter, pool, scored, keep_newest=keep_newest)]


@register("validator", "given")
def given(data: Data, train: str = "train", val: str = "val") -> list[Fold]:
    """The data's own splits, as they are: one to train on, one to validate on, and all others scored."""
    named = _named(data)
    for name in (train, val):
        if name not in named:
            raise InputError(f"The data has no split '{name}'. {suggest(name, named)} `holdout` makes its own.")
    if train == val:
        raise InputError(f"`train` and `val` both name the split '{train}'.")
    scored = {name: rows for name, rows in named.items() if name not in (train, val, "train", "val")}
    return [Fold(named[train], named[val], _with_unseen(data, scored, data.unseen))]


@register("validator", "one_fold")
def one_fold(data: Data, of: Any, fold: Annotated[int, Interval(ge=0)]) -> list[Fold]:
    """One of the folds that the validator `of` gives, counted from 0. `mlgym export` writes it, to repeat one job."""
    if not callable(of):
        raise InputError("`of` is a validator, such as {use: cv}.")
    folds = list(of(data))
    if fold >= len(folds):
        raise InputError(f"There is no fold {fold}: they are numbered from 0 to {len(folds) - 1}.")
    return [replace(folds[fold], role="trial", outer=None, is_final=folds[fold].role != "trial")]


def _named(data: Data) -> Splits:
    """The data's own splits, without the rows that are only ever scored."""
    unseen = np.concatenate([np.empty(0, np.int64), *data.unseen.values()])
    named = {name: np.setdiff1d(rows, unseen) for name, rows in data.splits.items()}
    return {name: rows for name, rows in named.items() if len(rows)}


def _pool(splitter: Splitter) -> tuple[np.ndarray, Splits]:
    """The rows that may be divided, and the official splits that are only scored."""
    data = splitter.data
    official = {name: rows for name, rows in _named(data).items() if name not in ("train", "val")}
    free = np.ones(len(data.targets), bool)
    for rows in (*official.values(), *data.unseen.values()):
        free[rows] = False
    scored = np.concatenate([np.empty(0, np.int64), *official.values()])
    if splitter.by == "group" and data.groups is not None and data.times is not None:
        both = np.intersect1d(data.groups[free], data.groups[scored])
        if len(both):
            raise InputError(
                f"{len(both):,} groups, such as '{both[0]}', are also in the data's own scored splits, so those do not "
                "test new groups. Set `by: time`."
            )
    return splitter.before(np.flatnonzero(free), scored), official


def final_fold(
    splitter: Splitter, rows: np.ndarray, scored: Splits, outer: int | None = None, keep_newest: bool = True
) -> Fold:
    """The fold on which a winner trains again: that of an outer fold, or else the refit."""
    if splitter.by == "time" and keep_newest:
        # The newest rows say most about what comes next, so the rows just before them pick the epoch.
        parts = splitter.divide(rows, val=FINAL_VAL_SHARE, newest=FINAL_VAL_SHARE)
        parts["train"] = np.union1d(parts["train"], parts["newest"])
    else:
        parts = splitter.divide(rows, val=FINAL_VAL_SHARE)
    return Fold(parts["train"], parts["val"], scored, "refit" if outer is None else "outer", outer)


def _deal_unseen(data: Data, count: int, seed: int) -> list[Splits]:
    dealt: list[Splits] = [{} for _ in range(count)]
    for name, rows in data.unseen.items():
        if len(rows) < count:
            raise InputError(f"'{name}' has {len(rows)} rows, too few to divide among {count} outer folds.")
        shuffled = np.random.default_rng(seed).permutation(rows)
        for splits, part in zip(dealt, np.array_split(shuffled, count), strict=True):
            splits[name] = part
    return dealt


def _with_unseen(data: Data, scored: Splits, unseen: Splits) -> Splits:
    """Adds each set of unseen rows, joined with the inliers among the test rows."""
    if not unseen:
        return scored
    if "test" not in scored:
        raise InputError(
            f"'{next(iter(unseen))}' is scored against the inliers of a job's test rows, and this validation has none. "
            "Use `nested_cv`, or `holdout` with a `test` share."
        )
    if taken := [name for name in unseen if name in ("train", "val", *scored)]:
        raise InputError(f"'{taken[0]}' names both a split and a set of unseen rows. Rename the set.")
    targets = data.targets[scored["test"]]
    is_inlier = targets != UNKNOWN if data.positive is None else targets == data.classes.index(data.positive)
    inliers = scored["test"][is_inlier]
    return scored | {name: np.union1d(inliers, rows) for name, rows in unseen.items()}
