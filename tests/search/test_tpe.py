"""TPE, and a search of the user's."""

import itertools
import math
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin

import mlgym
from support.board import Server
from support.runs import blobs, crash, events, small, sweep, train, write_config

SHARE = {"sweep": "linear", "start": 0, "stop": 1}
RATE = {"sweep": "log", "start": 1e-4, "stop": 1}


@mlgym.register("model", "test_bowl")
class Bowl(RegressorMixin, BaseEstimator):
    """Against targets of zero, its loss is least at a = 0.8 and b = 0.3."""

    def __init__(self, a=0.0, b=0.0):
        self.a, self.b = a, b

    def fit(self, x, y):
        return self

    def predict(self, x):
        return np.full(len(x), math.hypot(self.a - 0.8, self.b - 0.3))


def bowl(folder, search):
    np.savez(folder / "zeros.npz", x=np.arange(20.0)[:, None], y=np.arange(20) * 1e-9)
    data = {"use": "arrays", "path": str(folder / "zeros.npz"), "task": "regression"}
    return {"data": data, "model": {"use": "test_bowl", "a": SHARE, "b": SHARE}, "search": search}


def trials(results):
    """Each search's params, in the order in which they were first asked for."""
    found = {}
    for job in results.state.jobs.values():
        config = results.state.configs[job.config]
        if job.role == "trial" and not job.members:
            found.setdefault((config.algorithm, job.outer), {})[job.config] = config.params
    return {scope: list(configs.values()) for scope, configs in found.items()}


def test_it_closes_in_on_the_best_and_more_trials_keep_the_earlier_ones(tmp_path):
    (first,) = trials(train(bowl(tmp_path, {"use": "tpe", "trials": 20}), tmp_path / "run")).values()
    results = train(bowl(tmp_path, {"use": "tpe", "trials": 48}), tmp_path / "run")
    (more,) = trials(results).values()
    assert (len(first), len(more), more[:20]) == (20, 48, first)
    assert len(events(tmp_path / "run", "start")) == 48
    losses = results.jobs()["val/loss"]
    assert losses[24:].median() < 0.08  # at random, the median is 0.22


def conditional(folder):
    optimizers = sweep({"use": "adam", "lr": RATE}, {"use": "sgd", "lr": RATE, "momentum": sweep(0.0, 0.5, 0.9)})
    models = sweep({"use": "mlp", "hidden": [4]}, {"use": "logistic_regression", "C": RATE}, "dummy")
    config = small(folder, model=models, optimizer=optimizers, epochs=3, batch_size=64, ensemble="greedy")
    validation = {"use": "nested_cv", "outer_folds": 2, "inner_folds": 2, "by": "random", "refit": False}
    return config | {
        "validation": validation,
        "search": {"use": "tpe", "trials": 9, "wave": 3, "halving": {"factor": 3}},
    }


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tpe")
    config = conditional(folder)
    config["data"]["positive"] = 1
    return train(config, folder / "run"), config


def test_each_algorithm_and_outer_fold_has_its_own_search(unbroken):
    results = unbroken[0]
    found = trials(results)
    assert {scope: len(params) for scope, params in found.items()} == {
        (algorithm, outer): count
        for algorithm, count in (("mlp", 9), ("logistic_regression", 9), ("dummy", 1))
        for outer in (0, 1)
    }
    assert all(("optimizer.momentum" in params) == (params["optimizer"] == "sgd") for params in found["mlp", 0])
    assert all(params.keys() == {"model", "model.C"} for params in found["logistic_regression", 0])
    jobs = results.jobs()
    assert jobs[(jobs.model == "mlp") & (jobs.role == "trial")].trained.value_counts().to_dict() == {1: 24, 3: 12}
    assert not jobs[jobs.model != "mlp"].dropped.any()
    assert set(results.summary().status) == {"done"}


def test_the_board_shows_it(unbroken):
    results = unbroken[0]
    with Server(results.folder.parent) as server:
        assert server.get("/run")["status"] == "done"
        assert [row["algorithm"] for row in server.get("/run/summary")][-1] == "ensemble"
        assert len(server.get("/run/comparison")) == 6
        assert len(server.get("/run/configs")) == len(results.configs())
        kinds = {(row["params"]["model"], row["role"]): row["job"] for row in server.get("/run/jobs")}
        for (model, role), job in kinds.items():
            splits = [report["split"] for report in server.get(f"/run/jobs/{job}/predictions")]
            assert ("val" in splits) == (role == "trial" or model == "mlp")
            assert server.get(f"/run/jobs/{job}")["status"] == "done"


def test_a_killed_search_resumes_to_the_same_trials_on_other_workers(unbroken, tmp_path, monkeypatch):
    results, config = unbroken
    seen = []

    def in_second_wave(event):
        seen.append(event["type"])
        return "configs" in seen and event["type"] == "done"

    file = write_config(tmp_path, config)
    crash(file, tmp_path / "run", in_second_wave, monkeypatch)
    file.unlink()
    resumed = mlgym.resume(tmp_path / "run", workers=2, quiet=True)
    assert trials(resumed) == trials(results)
    assert resumed.summary()["test/loss"].tolist() == results.summary()["test/loss"].tolist()
    late = [job.id for job in resumed.state.jobs.values() if job.role == "trial" and not job.members][-1]
    assert mlgym.verify(tmp_path / "run", [late], workers=0, quiet=True).matches


def test_other_test_labels_change_no_trial_and_no_weight(unbroken, tmp_path):
    results, config = unbroken

    def outer_ensemble(found):
        return next(job for job in found.state.jobs.values() if job.members and (job.role, job.outer) == ("outer", 0))

    with np.load(config["data"]["path"]) as stored:
        x, y = stored["x"], stored["y"].copy()
    rows = results.predictions(outer_ensemble(results).id).row
    y[rows] = np.random.default_rng(0).permutation(y[rows])
    np.savez(tmp_path / "changed.npz", x=x, y=y)
    changed = train(config | {"data": config["data"] | {"path": str(tmp_path / "changed.npz")}}, tmp_path / "run")
    for algorithm in ("mlp", "logistic_regression"):
        assert trials(changed)[algorithm, 0] == trials(results)[algorithm, 0]
    assert trials(changed) != trials(results)  # those rows are the other fold's training rows
    before, after = (found.members(outer_ensemble(found).id) for found in (results, changed))
    assert after[["weight", "model", "fold"]].equals(before[["weight", "model", "fold"]])


def test_on_shuffled_labels_nothing_beats_chance(tmp_path):
    rng = np.random.default_rng(0)
    np.savez(tmp_path / "noise.npz", x=rng.normal(size=(400, 30)), y=rng.permutation(400) % 2)
    forest = {"use": "random_forest", "n_estimators": 2, "max_features": SHARE | {"start": 0.05}}
    config = {"data": {"use": "arrays", "path": str(tmp_path / "noise.npz")}, "model": forest, "ensemble": "greedy"}
    config |= {"validation": {"use": "nested_cv", "outer_folds": 3, "refit": False}, "metrics": ["auroc"]}
    summary = train(
        config | {"select": "val/auroc", "search": {"use": "tpe", "trials": 16}}, tmp_path / "run"
    ).summary()
    assert (summary["test/auroc"] < 0.5 + 2 * 0.029).all()  # the standard error for 400 rows
    assert summary["selection/val/auroc"].iloc[-1] > 0.53  # which is what a leak would have reported


@mlgym.register("search", "test_opposite_orders")
class OppositeOrders(mlgym.Search):
    """Both outer folds propose the same two configs, and the second fold in reverse."""

    trials = 1

    def __init__(self):
        self.orders = itertools.cycle([(0.1, 0.2), (0.2, 0.1)])

    def start(self, space):
        configs = [space.propose(lambda _, share=share: share) for share in next(self.orders)]
        return SimpleNamespace(ask=lambda: mlgym.Wave(configs, 1, last=True))


def test_a_tie_goes_to_what_the_fold_itself_proposed_first(tmp_path):
    config = {
        "data": blobs(tmp_path),
        "model": {"use": "dummy", "random_state": SHARE | {"stop": 100, "integers": True}},
    }
    config |= {"search": "test_opposite_orders", "validation": {"use": "nested_cv", "outer_folds": 2}}
    jobs = train(config, tmp_path / "run").jobs()
    assert jobs[jobs.role == "outer"]["model.random_state"].tolist() == [10, 20]


def test_a_small_space_is_used_up(tmp_path):
    config = bowl(tmp_path, {"use": "tpe", "trials": 30, "wave": 2})
    config["model"] |= {"a": sweep(0.1, 0.5, 0.8), "b": sweep(0.3, 0.9, 0.0)}
    assert len(train(config, tmp_path / "run").jobs()) == 9


def test_a_mistake_that_only_a_later_trial_would_meet_is_found_first(tmp_path):
    config = small(tmp_path, search={"use": "tpe", "trials": 9, "wave": 1})
    config["optimizer"] = sweep(
        *({"use": "adam", "lr": rate} for rate in (0.1, 0.2, 0.3, 0.4)), {"use": "sgd", "lrr": 1}
    )
    with pytest.raises(mlgym.InputError, match="has no setting 'lrr'"):
        train(config, tmp_path / "run")


def test_without_optuna_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(mlgym.InputError, match="extra `search`: pip install optuna"):
        train(small(tmp_path, search={"use": "tpe", "trials": 9}), tmp_path / "run")
