import json
import math
import statistics

import pytest

from mlgym.reports.notes import summary_notes
from mlgym.reports.tables import by_config, by_epoch, by_job, strict, summary
from support.events import Log, cv, nested

RATES = [{"optimizer.lr": 0.1}, {"optimizer.lr": 0.01}]


def scores(job, epoch):
    """The second config is the better one on validation rows, and the worse one on test rows."""
    better = job["config"] == "c1"
    noise = job["fold"] / 100 + job["seed"] / 1000
    return {"val/auroc": 0.5 + better / 10 + noise + epoch / 100, "test/auroc": 0.9 - better / 10 + noise}


def validation_only(job, epoch):
    return {"val/auroc": scores(job, epoch)["val/auroc"]}


def test_by_job_has_the_documented_shape_and_no_scores_for_unfinished_jobs():
    log = Log(RATES)
    log.train(log.trials[:1], scores)
    log.train(log.trials[1:], scores, finish=False)
    done, unfinished = by_job(log.state())
    expected = {"job": "c0-f0-s0", "status": "done", "params": RATES[0], "fold": None, "epoch": 3, "seconds": 1.5}
    assert {key: done[key] for key in expected} == expected
    assert done["metrics"] == {"val/auroc": 0.53, "test/auroc": 0.9}
    assert (unfinished["status"], unfinished["epoch"], unfinished["metrics"]) == ("interrupted", None, {})
    assert by_epoch(log.state())[3:] == [
        {"job": "c1-f0-s0", "epoch": epoch, "metrics": {"val/auroc": value}}
        for epoch, value in [(1, 0.61), (2, 0.62), (3, 0.63)]
    ]


def test_validation_scores_choose_and_seeds_are_averaged():
    log = Log(RATES, seeds=[0, 1, 2])
    log.train(log.trials, scores)
    first, second = by_config(log.state())
    assert [(row["config"], row["rank"], row["selected"]) for row in (first, second)] == [
        ("c1", 1, True),
        ("c0", 2, False),
    ]
    values = [0.8, 0.801, 0.802]
    expected = {"mean": statistics.mean(values), "deviation": statistics.stdev(values), "count": 3}
    (row,) = summary(log.state())
    assert row["test"] == {"test/auroc": pytest.approx(expected)}
    assert (row["status"], row["positive"], row["averages"]) == ("done", "ill", {"f1": "binary"})
    assert row["device_seconds"] == pytest.approx(1.5)


def test_plain_cv_has_a_selection_score_and_keeps_the_refit_apart():
    log = Log(RATES, cv(3, test=30))
    log.train(log.trials, validation_only)
    assert summary(log.state())[0]["status"] == "interrupted"
    log.train(log.queue(["c1"], [3]), scores)
    (row,) = summary(log.state())
    assert row["selection"]["val/auroc"] == pytest.approx({"mean": 0.64, "deviation": 0.01, "count": 3})
    assert (row["status"], row["test"], row["refit"]["test/auroc"]["mean"]) == ("done", {}, 0.83)


def nested_run():
    log = Log(RATES, nested(3, 2))
    log.train(log.trials, validation_only)
    log.train(log.queue(["c1"], [6, 7]), scores)
    return log


def test_the_nested_estimate_counts_every_outer_fold_whatever_it_chose():
    log = nested_run()
    log.train(log.queue(["c0"], [8]), scores)
    (row,) = summary(log.state())
    assert [fold["config"] for fold in row["outer_folds"]] == ["c1", "c1", "c0"]
    assert row["test"]["test/auroc"]["mean"] == pytest.approx((0.86 + 0.87 + 0.98) / 3)
    for config in by_config(log.state()):
        assert list(config["metrics"]) == ["val/auroc"]
        assert config["metrics"]["val/auroc"]["count"] == 6


@pytest.mark.parametrize("status", ["queued", "failed"])
def test_a_missing_outer_fold_is_not_averaged_away(status):
    log = nested_run()
    if status == "failed":
        log.fail(log.queue(["c1"], [8]))
    (row,) = summary(log.state())
    assert row["test"] == {}
    assert row["status"] != "done"
    assert [fold["status"] for fold in row["outer_folds"]] == ["done", "done", status]


def test_a_config_with_a_failed_fold_has_no_rank():
    log = Log(RATES, cv(3))
    log.train(log.trials[:-1], validation_only)
    assert summary(log.state())[0]["provisional"]
    log.fail(log.trials[-1:])
    first, second = by_config(log.state())
    assert (first["config"], first["selected"]) == ("c0", True)
    assert [second[key] for key in ("rank", "status", "done", "expected")] == [None, "failed", 2, 3]
    assert not summary(log.state())[0]["provisional"]


def test_f15_all_nan_has_no_winner():
    log = Log(RATES, seeds=[0, 1])
    log.train(log.trials, lambda job, epoch: {"val/auroc": math.nan, "test/auroc": 0.5, "val/loss": math.inf})
    (row,) = summary(log.state())
    assert (row["status"], row["config"], row["test"]) == ("no winner", None, {})
    metrics = json.loads(json.dumps(strict(by_config(log.state())), allow_nan=False))[0]["metrics"]
    assert (metrics["val/auroc"]["mean"], metrics["val/loss"]["mean"]) == ("NaN", "Infinity")


def test_halving_ranks_only_survivors_and_is_provisional_between_rounds():
    log = Log(RATES, epochs=4)
    log.train(log.queue(["c0", "c1"], [0], epochs=2), scores)
    log.add("drop", jobs=log.trials[:1])
    assert summary(log.state())[0]["provisional"]
    log.train(log.queue(["c1"], [0]), scores)
    assert not summary(log.state())[0]["provisional"]
    assert [(row["rank"], row["status"]) for row in by_config(log.state())] == [(1, "done"), (None, "dropped")]


def test_each_algorithm_is_tuned_on_its_own():
    log = Log([{"model": "a"}, {"model": "b"}, {"model": "b"}])
    log.train(log.trials, scores)
    assert [(row["algorithm"], row["config"]) for row in summary(log.state())] == [("a", "c0"), ("b", "c1")]


def test_dropped_configs_are_listed_by_how_far_they_came():
    log = Log([{"width": index} for index in range(4)], epochs=4)
    for configs, epochs in [(["c0", "c1", "c2", "c3"], 1), (["c2", "c3"], 2), (["c3"], 4)]:
        log.train(log.queue(configs, [0], epochs), scores)
    log.add("drop", jobs=log.trials[:3])
    assert [row["config"] for row in by_config(log.state())] == ["c3", "c2", "c1", "c0"]


def test_the_time_in_one_algorithms_notes_is_that_of_the_jobs_that_it_counts():
    log = Log([{"model": "a"}, {"model": "b"}])
    log.train(log.trials, scores)
    assert summary_notes(log.state(), summary(log.state())[:1])[-1] == "2 jobs took 4.0 s and 1.5 device-seconds."
