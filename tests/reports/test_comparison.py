import numpy as np
import pytest
from scipy import stats

from mlgym.core.errors import InputError
from mlgym.reports.comparison import comparison
from mlgym.reports.formats import closing_report
from support.events import Log, cv, nested

SCORES = np.random.default_rng(0).normal([[[0.8]], [[0.83]], [[0.9]]], 0.02, (3, 5, 2))  # algorithm, fold, seed


def nested_run(algorithms, outer_folds=range(10, 15), scores=SCORES):
    log = Log([{"model": name} for name in algorithms], nested(5, 2), seeds=[0, 1], epochs=1)
    log.train(log.trials, lambda job, epoch: {"val/auroc": 0.5})
    log.train(
        log.queue([f"c{index}" for index in range(len(algorithms))], outer_folds),
        lambda job, epoch: {"val/auroc": 0.5, "test/auroc": scores[int(job["config"][1]), job["outer"], job["seed"]]},
    )
    return log.state()


def test_equals_a_calculation_by_hand():
    (row,) = comparison(nested_run("ab"))
    first, second = SCORES[:2].mean(2)
    plain = stats.ttest_rel(first, second)
    t = plain.statistic / np.sqrt(1 + 5 * 20 / 80)  # the correction multiplies the variance by 1 + folds × test / train
    difference = (first - second).mean()
    low, high = stats.t.interval(0.95, 4, difference, difference / t)
    expected = {"difference": difference, "t": t, "p": 2 * stats.t.sf(abs(t), 4), "low": low, "high": high}
    assert {key: row[key] for key in expected} == pytest.approx(expected)
    assert row["p"] == row["p_adjusted"] > plain.pvalue
    assert (row["first"], row["second"], row["metric"], row["folds"]) == ("a", "b", "test/auroc", 5)


def test_several_pairs_get_holms_adjustment():
    rows = sorted(comparison(nested_run("abc")), key=lambda row: row["p"])
    expected = np.minimum(1, np.maximum.accumulate([row["p"] for row in rows] * np.array([3, 2, 1])))
    assert [row["p_adjusted"] for row in rows] == pytest.approx(expected)


def test_says_when_there_is_too_little_for_a_test():
    (row,) = comparison(nested_run("ab", outer_folds=range(10, 14)))
    assert (row["difference"], row["p"], row["reason"]) == (None, None, "a fold has no score")
    (row,) = comparison(nested_run("ab", scores=np.ones((2, 5, 2))))
    assert (row["difference"], row["p"], row["reason"]) == (0, None, "every fold gives the same difference")
    log = Log([{"model": "a"}, {"model": "b"}], seeds=range(9))
    log.train(log.trials, lambda job, epoch: {"val/auroc": 0.5, "test/auroc": job["seed"] * (job["config"] == "c0")})
    (row,) = comparison(log.state())
    assert (row["difference"], row["p"]) == (4, None)
    assert "seeds share their test rows" in closing_report(log.state())


def test_plain_cv_compares_selection_scores_and_says_so():
    log = Log([{"model": "a"}, {"model": "b"}], cv(5))
    log.train(log.trials, lambda job, epoch: {"val/auroc": SCORES[int(job["config"][1]), job["fold"], 0]})
    assert comparison(log.state())[0]["metric"] == "val/auroc"
    assert "These are selection scores" in closing_report(log.state())


def test_a_metric_that_the_run_lacks_is_refused():
    log = Log([{"model": "a"}, {"model": "b"}])
    with pytest.raises(InputError, match="Did you mean 'auroc'"):
        comparison(log.state(), "aurco")
