import math

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from mlboard.curves import curves
from mlboard.lines import smooth, thin
from mlboard.schema import CurveQuery
from support.board import scores, sweep
from support.events import Log, cv

rows = st.lists(st.floats(-1e6, 1e6) | st.just(math.nan), min_size=1, max_size=60).map(lambda row: np.array([row]))
quick = settings(max_examples=60, derandomize=True, deadline=None)


@quick
@given(rows, st.floats(0.01, 0.99))
def test_smoothing_matches_pandas(row, weight):
    expected = pd.Series(row[0]).ewm(alpha=1 - weight).mean().where(~np.isnan(row[0]))
    np.testing.assert_allclose(smooth(row, weight)[0], expected, atol=1e-6)


@quick
@given(rows, st.integers(2, 20))
def test_thinning_keeps_the_extremes(row, points):
    positions = thin(row, points)
    assert len(positions) <= points
    assert (np.diff(positions) > 0).all()
    for extreme in (np.fmin, np.fmax):
        np.testing.assert_equal(extreme.reduce(row[0, positions], initial=math.nan), extreme.reduce(row[0]))


def test_a_group_is_the_mean_and_span_of_its_trials_without_the_refit():
    log = sweep(folds=cv(2), seeds=(0, 1, 2))
    log.train(log.queue(["c5"], [2]), lambda *_: {"val/auroc": 0.0})
    answer = curves(log.state(), CurveQuery(metric="val/auroc", group="config"))
    best, refit = answer["series"][0], answer["series"][-1]
    table = np.array(
        [[scores(log.jobs[f"c5-f0-s{seed}"], epoch)["val/auroc"] for epoch in (1, 2, 3)] for seed in range(3)]
    )
    assert (best["config"], best["jobs"], refit["role"]) == ("c5", 6, "refit")
    np.testing.assert_allclose([best["values"], best["low"], best["high"]], [table.mean(0), table.min(0), table.max(0)])


def test_f21_a_group_covers_all_jobs_and_a_limit_is_stated():
    log = Log([{"lr": number, "kind": number % 2} for number in range(5000)], epochs=1)
    log.train(log.trials, lambda job, _: {"val/auroc": int(job["config"][1:])})
    state = log.state()
    grouped = curves(state, CurveQuery(metric="val/auroc", group="param:kind"))["series"]
    assert [(line["jobs"], line["values"][0]) for line in grouped] == [(2500, 2500), (2500, 2499)]
    best = curves(state, CurveQuery(metric="val/auroc", limit=2))
    assert ([line["config"] for line in best["series"]], best["total"]) == (["c4999", "c4998"], 5000)


def test_a_groups_mean_says_how_many_jobs_it_has_in_each_epoch():
    log = Log([{}], seeds=(0, 1))
    log.train(log.trials, lambda job, epoch: {"val/auroc": math.nan if job["seed"] and epoch == 2 else 1.0})
    [line] = curves(log.state(), CurveQuery(metric="val/auroc", group="config"))["series"]
    np.testing.assert_equal([line["values"], line["counts"]], [[1, 1, 1], [2, 1, 2]])
