from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given as for_all
from hypothesis import settings
from hypothesis import strategies as st
from sklearn import model_selection

from mlgym import Data, InputError
from mlgym.data.validators import cv, given, holdout, nested_cv

ROWS = np.arange(200)
LABELS = np.random.default_rng(0).choice(["a", "b", "c"], 200, p=[0.6, 0.25, 0.15])
UNITS = np.random.default_rng(1).integers(40, size=200)
OFFICIAL = {"train": ROWS[:120], "val": ROWS[120:150], "test": ROWS[150:190], "extra": ROWS[190:]}


def data_of(labels=LABELS, **fields):
    """It has no features, so no split can depend on them."""
    return Data(SimpleNamespace(labels=np.asarray(labels)), **fields)


def lists(fold):
    return {name: rows.tolist() for name, rows in fold.splits.items()}


def sizes(fold):
    return {name: len(rows) for name, rows in fold.splits.items()}


@pytest.mark.parametrize(
    ("data", "splitter"),
    [
        (data_of(), model_selection.StratifiedKFold),
        (data_of(ROWS * 0.5, task="regression"), model_selection.KFold),
        (data_of(groups=UNITS), model_selection.StratifiedGroupKFold),
        (data_of(ROWS * 0.5, task="regression", groups=UNITS), model_selection.GroupKFold),
    ],
)
def test_nested_cv_equals_a_loop_over_scikit_learns_splitters(data, splitter):
    def split(rows, count):
        groups = None if data.groups is None else UNITS[rows]
        pairs = splitter(count, shuffle=True, random_state=7).split(rows, data.rows.labels[rows], groups)
        return [(rows[train], rows[held]) for train, held in pairs]

    folds = nested_cv(data, 4, 3, seed=7)
    assert [fold.role for fold in folds] == ["trial"] * 12 + ["outer"] * 4 + ["refit"]
    for number, (rows, test) in enumerate(split(ROWS, 4)):
        *trials, outer = [fold for fold in folds if fold.outer == number]
        assert [lists(fold) for fold in trials] == [{"train": a.tolist(), "val": b.tolist()} for a, b in split(rows, 3)]
        assert lists(outer)["test"] == test.tolist()
        assert sorted([*outer.train, *outer.val]) == rows.tolist()
        assert len(outer.val) == pytest.approx(len(rows) / 10, abs=1 if data.groups is None else 10)
    assert [fold.val.tolist() for fold in cv(data, 4, seed=7, refit=False)] == [b.tolist() for _, b in split(ROWS, 4)]


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@for_all(
    st.sampled_from([holdout, cv, nested_cv]),
    st.sampled_from(["stratified", "random", "group", "time"]),
    st.integers(1, 150),
    st.integers(1, 60),
    st.integers(0, 2**32 - 1),
)
def test_nothing_leaks_or_the_error_is_ours(validator, by, rows, distinct, seed):
    rng = np.random.default_rng(seed)
    units = rng.integers(distinct, size=rows)
    try:
        folds = validator(data_of(rng.integers(2, size=rows), groups=units, times=units), by=by, seed=seed)
    except InputError as error:
        assert "too few" in str(error) or "empty" in str(error)
        return
    for fold in folds:
        for earlier, later in combinations(fold.splits.values(), 2):
            assert len(earlier) and len(later) and not set(earlier) & set(later)
            assert by != "group" or not set(units[earlier]) & set(units[later])
            if by == "time" and fold.role != "trial" and later is fold.val:  # these also train on the newest rows
                assert not set(units[earlier]) & set(units[later])
            elif by == "time":
                assert units[earlier].max() < units[later].min()
    assert sorted(np.concatenate([*folds[-1].splits.values()])) == list(range(rows))


def test_holdout_is_stratified_and_follows_its_seed():
    (fold,) = holdout(data_of(), val=0.1, test=0.3)
    assert sizes(fold) == {"train": 120, "val": 20, "test": 60}
    for label in "abc":
        assert (LABELS[fold.scored["test"]] == label).sum() == pytest.approx((label == LABELS).sum() * 0.3, abs=1)
    assert lists(fold) == lists(*holdout(data_of(), 0.1, 0.3)) != lists(*holdout(data_of(), 0.1, 0.3, seed=1))
    assert sizes(*holdout(data_of(), test=0)) == {"train": 160, "val": 40}


def test_times_are_kept_to_by_default_and_row_order_stands_in_for_them():
    days = np.datetime64("2020-01-01") - ROWS
    assert holdout(data_of(times=days))[0].scored["test"].tolist() == list(range(40))
    expected = [held.tolist() for _, held in model_selection.TimeSeriesSplit(3).split(ROWS)]
    assert [fold.val.tolist() for fold in cv(data_of(), 3, "time", refit=False)] == expected


@pytest.mark.parametrize("seed", range(5))
def test_a_rare_positive_class_reaches_every_validation_split(seed):
    data = data_of(ROWS < 5)
    assert all(data.targets[rows].any() for fold in nested_cv(data, seed=seed) for rows in fold.splits.values())


def test_official_splits():
    data, expected = data_of(splits=OFFICIAL), {name: rows.tolist() for name, rows in OFFICIAL.items()}
    assert lists(*holdout(data)) == lists(*given(data)) == expected
    assert sizes(*holdout(data, val=0.1)) == {"train": 135, "val": 15, "test": 40, "extra": 10}
    assert sizes(*holdout(data_of(splits={"val": ROWS[:10]}))) == {"train": 150, "val": 10, "test": 40}
    for validator in (cv, nested_cv):
        *others, refit = validator(data)
        assert all(rows.max() < 150 for fold in others for rows in fold.splits.values())
        assert sizes(refit) == {"train": 135, "val": 15, "test": 40, "extra": 10}


def open_set(**fields):
    return data_of(known=("a", "b"), open_set=True, unseen={"outliers": ROWS[LABELS == "c"]}, **fields)


@pytest.mark.parametrize(("positive", "inliers"), [("b", ["b"]), (None, ["a", "b"])])
def test_unseen_rows_are_only_scored_and_with_the_folds_own_inliers(positive, inliers):
    folds, dealt = nested_cv(open_set(positive=positive, splits={"test": ROWS[160:]})), []
    for fold in folds:
        assert all("c" not in LABELS[rows] for name, rows in fold.splits.items() if name != "outliers")
        if fold.role != "trial":
            test, joined = fold.scored["test"], fold.scored["outliers"]
            assert joined[LABELS[joined] != "c"].tolist() == test[np.isin(LABELS[test], inliers)].tolist()
            dealt.append(joined[LABELS[joined] == "c"].tolist())
    assert sorted(np.concatenate(dealt[:-1])) == dealt[-1] == ROWS[LABELS == "c"].tolist()


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (lambda: holdout(data_of(splits=OFFICIAL), test=0.2), "official test split of 40 rows"),
        (lambda: holdout(data_of(), val=0.7, test=0.3), "leave no rows to train on"),
        (lambda: holdout(data_of(ROWS < 2)), "class 'True' has 2 of the 200 rows"),
        (lambda: cv(data_of(ROWS < 4)), "class 'True' has 4 of the 200 rows to divide, too few for 5 folds"),
        (lambda: cv(data_of(groups=ROWS % 3)), "200 rows in 3 groups are too few for 5 folds"),
        (lambda: cv(data_of(), by="group"), "the data has none"),
        (lambda: cv(data_of(groups=UNITS, times=UNITS)), "both groups and times"),
        (lambda: cv(data_of(times=np.where(ROWS < 3, np.nan, ROWS))), "3 rows have no time"),
        (lambda: cv(data_of(ROWS, task="regression"), by="stratified"), "needs classes"),
        (lambda: cv(open_set()), "this validation has none"),
        (lambda: holdout(open_set(), test=0), "this validation has none"),
        (lambda: given(data_of(splits={"train": ROWS[:9], "valid": ROWS[9:]})), "Did you mean 'valid'"),
    ],
)
def test_errors_name_the_cause(plan, message):
    with pytest.raises(InputError, match=message):
        plan()


def test_repeated_folds_are_scikit_learns():
    splitter = model_selection.RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=7)
    expected = [held.tolist() for _, held in splitter.split(ROWS, LABELS)]
    assert [fold.val.tolist() for fold in cv(data_of(), 3, seed=7, refit=False, repeats=2)] == expected
    outers = [fold for fold in nested_cv(data_of(), 3, seed=7, repeats=2) if fold.role == "outer"]
    assert [(fold.outer, fold.scored["test"].tolist()) for fold in outers] == list(enumerate(expected))
    with pytest.raises(InputError, match="only one way"):
        cv(data_of(), by="time", repeats=2)


def test_a_gap_is_left_before_each_later_part():
    expected = [(a.tolist(), b.tolist()) for a, b in model_selection.TimeSeriesSplit(4, gap=6).split(ROWS)]
    folds = cv(data_of(), 4, "time", refit=False, gap=6)
    assert [(fold.train.tolist(), fold.val.tolist()) for fold in folds] == expected
    (fold,) = holdout(data_of(times=ROWS // 2), gap=3)
    assert lists(fold) == {"train": [*range(108)], "val": [*range(114, 154)], "test": [*range(160, 200)]}
    (fold,) = holdout(data_of(splits={"train": ROWS[:150], "val": ROWS[150:180], "test": ROWS[180:]}), by="time", gap=5)
    assert lists(fold) == {"train": [*range(145)], "val": [*range(150, 175)], "test": [*range(180, 200)]}
    with pytest.raises(InputError, match="time order"):
        holdout(data_of(), gap=1)
    with pytest.raises(InputError, match="a gap of 70"):
        holdout(data_of(), by="time", gap=70)


def test_a_refit_in_time_order_trains_on_the_newest_rows():
    refit = cv(data_of(times=ROWS), gap=2)[-1]
    assert lists(refit) == {"train": [*range(156), *range(180, 200)], "val": [*range(158, 178)]}
    for fold in nested_cv(data_of(times=ROWS)):
        assert fold.role != "outer" or fold.train.max() + 1 == fold.scored["test"].min()
    assert cv(data_of(times=ROWS), keep_newest=False)[-1].val.tolist() == [*range(180, 200)]
