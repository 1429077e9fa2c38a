"""Provisional scores, effects, the winner's lead, and lines, on logs whose right answers are known."""

import math

import numpy as np
import pandas as pd
import pytest

from mlboard.analysis import analysis, summaries
from mlboard.curves import curves, legend
from mlboard.schema import AnalysisQuery, CurveQuery, LegendQuery
from mlgym.reports.factors import factors_of
from mlgym.reports.formats import closing_report, render
from mlgym.reports.lead import lead
from mlgym.reports.so_far import leader
from mlgym.runs.divergence import diverged_jobs
from mlgym.runs.selection import winner
from support.board import exploded, scores, sweep
from support.events import Log, nested


def analysed(log, **query):
    return analysis(log.state(live=True), AnalysisQuery(**query))


def test_halving_is_judged_at_the_epoch_that_all_reached():
    configs = [{"lr": lr, "decay": decay} for lr in (1, 2, 3) for decay in (1, 2, 3)]

    def score(job, epoch):
        params = configs[int(job["config"][1:])]
        return {"val/auroc": params["lr"] / 10 + params["decay"] * epoch**2 / 100}

    log = Log(configs, epochs=3)
    log.train(log.queue([f"c{n}" for n in range(9)], [0], epochs=1), score)
    log.add("drop", jobs=log.trials[:6])
    log.train(log.queue(["c6", "c7", "c8"], [0], epochs=3), score)
    frame = pd.DataFrame(configs).assign(score=[score(log.jobs[job], 1)["val/auroc"] for job in log.trials])
    shares = {name: frame.groupby(name).score.transform("mean").var() / frame.score.var() for name in ("lr", "decay")}
    found = analysed(log)
    assert {effect["param"]: effect["share"] for effect in found["effects"]} == pytest.approx(shares)
    assert (found["epoch"], found["provisional"]) == (1, False)
    assert "99%" in render(log.state(), "effect") and "after epoch 1" in render(log.state(), "effect")


def test_test_rows_move_no_leader_and_no_effect_unless_asked_for():
    def swept(sign):
        log = Log([{"lr": lr, "decay": decay} for lr in (1, 2) for decay in (1, 2)])
        log.train(log.trials, lambda job, epoch: scores(job, epoch) | {"test/auroc": sign * int(job["config"][1])})
        return log

    assert analysed(swept(1)) == analysed(swept(-1))
    assert "spoils" not in render(swept(1).state(), "effect")
    assert "spoils its test score" in render(swept(1).state(), "effect", metric="test/auroc")


def nested_halving(finish=True):
    """`c0` survives in both outer folds, and `c1`, with the better score, in one."""
    log = Log([{"lr": 1}, {"lr": 2}, {"lr": 3}], nested(outer=2, inner=1))
    log.train(log.trials, lambda job, _: {"val/auroc": {"c0": 0.7, "c1": 0.8, "c2": 0.6}[job["config"]]}, finish)
    log.add("drop", jobs=[log.job_id("c1", 1), log.job_id("c2", 0), log.job_id("c2", 1)])
    return log


def test_a_winner_that_survived_in_more_outer_folds_is_not_called_ahead():
    state = nested_halving().state()
    [row] = summaries(state)
    assert "survived in more outer folds: 2 of 2 outer folds, and the runner-up in 1" in row["lead"]
    assert "dropped 3 of 6" in row["lead"] and "ahead" not in row["lead"]
    assert "survived in more outer folds" in closing_report(state)


@pytest.mark.parametrize(("study", "best"), [({}, "c0"), ({"space": {"lr": "drawn"}}, "c1")])
def test_the_leader_so_far_is_found_by_the_rule_that_will_choose_the_winner(study, best):
    for finish in (False, True):
        log = nested_halving(finish)
        log.events[1]["study"] = study
        state = log.state(live=True)
        jobs = list(state.jobs.values())
        assert leader(state, jobs)[0] == best
        assert ("survived in more" in lead(state, jobs)) == (best == "c0")
    assert winner(state, jobs) == best


def test_the_legend_has_every_charts_lines_in_the_leaderboards_order():
    log = nested_halving()
    log.train(log.queue(["c1"], [2]) + log.queue(["c0"], [3]), scores)
    for event in log.events[-4:-1]:
        event["metrics"] |= {"test/auroc": [0.5, 0.6]}
    state, choice, metrics = log.state(), {"group": "config", "limit": 2}, ["val/auroc", "test/auroc"]
    lines = legend(state, LegendQuery(metrics=metrics, **choice))["lines"]
    assert [line["key"] for line in lines] == ["c0 trial", "c1 trial", "c0 outer", "c1 outer"]
    drawn = [line for name in metrics for line in curves(state, CurveQuery(metric=name, **choice))["series"]]
    assert {line["key"]: line["place"] for line in drawn} == {line["key"]: at for at, line in enumerate(lines)}


def test_while_a_stack_trains_its_best_epochs_give_a_provisional_leaderboard():
    curves = {"c0": [0.6, 0.9, 0.7], "c1": [0.8, 0.8, 0.85], "c2": [math.nan] * 3}
    log = Log([{"lr": 1}, {"lr": 2}, {"lr": 3}])
    log.train(log.trials, lambda job, epoch: {"val/auroc": curves[job["config"]][epoch - 1], "val/loss": epoch}, False)
    found, [row] = analysed(log, metric="val/loss"), summaries(log.state(live=True))
    ranked = [(one["rank"], one["provisional"], one["metrics"]["val/loss"]["mean"]) for one in found["configs"]]
    assert ranked[:2] == [(1, True, 2), (2, True, 3)] and ranked[2][0] is None
    assert (row["config"], row["leader"]["config"], row["leader"]["selection"]["val/auroc"]["mean"]) == (
        None,
        "c0",
        0.9,
    )
    assert found["provisional"]


def test_the_best_score_of_a_sweep_over_models_moves_as_it_trains(server, name):
    log = Log([{"model": model} for model in ("ae", "dae")], name=name)
    log.train(log.trials, scores)
    log.write(server.root / name)
    runs = [server.get(f"/{name}", at=at) for at in (6, 7, 9)]
    assert [run["best"] for run in runs] == pytest.approx([1 - 0.5 / 2, 1 - 0.5 / 3, 1 - 0.5 / 4])
    assert [(run["provisional"], run["best_of"]) for run in runs] == [(True, "dae"), (True, "dae"), (False, "dae")]


@pytest.mark.parametrize("value", [math.nan, 1e74])
def test_a_diverged_job_has_its_own_line_and_sets_no_scale(value):
    log = exploded(value)
    state = log.state()
    assert [job.config for job in diverged_jobs(state)] == ["c0"]
    chart = curves(state, CurveQuery(metric="val/loss", group="param:model.width"))
    lines = [(line["params"]["model.width"], line["diverged"], line["jobs"]) for line in chart["series"]]
    assert lines == [(16, False, 3), (8, False, 2), (8, True, 1)]
    assert np.isfinite(chart["series"][1]["values"]).all() and chart["limits"] == pytest.approx([0.5, 1.5])
    found = analysed(log, metric="val/loss")
    assert [row["config"] for row in found["configs"] if row["score"] is None] == ["c0"]
    assert "Left out: 1 config" in found["note"]


def test_a_slow_learner_or_a_tiny_loss_is_not_called_diverged():
    log = Log([{"lr": n} for n in range(3)])
    log.train(log.trials, lambda job, _: {"train/loss": {"c0": 1e-9, "c1": 2.3, "c2": -5e4}[job["config"]]})
    assert diverged_jobs(log.state()) == set()


def test_every_point_of_thinned_lines_is_the_value_logged_at_its_epoch():
    values = np.random.default_rng(0).random((3, 1500)).round(6)
    values[1, 700], values[2, 701] = 40, 50
    log = Log([{"lr": n} for n in range(3)], epochs=1500)
    log.train(log.trials, lambda job, epoch: {"val/loss": values[int(job["config"][1]), epoch - 1]})
    for smoothing in (0.9, 0):
        chart = curves(log.state(), CurveQuery(metric="val/loss", smoothing=smoothing, points=200))
        for line in chart["series"]:
            shown = line["logged" if smoothing else "values"]
            np.testing.assert_array_equal(shown, values[int(line["config"][1]), chart["epochs"] - 1])
    assert {1, 701, 702, 1500} <= set(chart["epochs"]) and len(chart["epochs"]) <= 200


def test_ranges_hold_their_values_and_never_touch():
    values = [0.1 + n / 1e4 for n in range(30)]
    [factor] = factors_of(list(Log([{"lr": value} for value in values] + [{}]).state().configs.values()))
    ends = [float(end) for label in factor.labels[:-1] for end in label.split("…")]
    assert ends == sorted(set(ends)) and factor.labels[factor.levels["c30"]] == "–"
    for number, value in enumerate(values):
        low, high = map(float, factor.labels[factor.levels[f"c{number}"]].split("…"))
        assert low - 1e-12 <= value <= high + 1e-12


def test_chosen_values_widen_within_a_parameter_and_narrow_across_them():
    found = analysed(sweep(), only=["optimizer.lr=0.1", "optimizer.lr=0.01", "model.width=8"])
    assert [row["config"] for row in found["configs"] if row["kept"]] == ["c2", "c0"]
