"""Estimators as models. scikit-learn itself is the reference."""

import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

import mlgym
from mlgym.backends import estimator_files, in_turn
from support.runs import blobs, crash, events, invoke, small, sweep, train, write_config

NESTED = {"use": "nested_cv", "outer_folds": 3, "inner_folds": 2}


@mlgym.register("model", "test_neighbours")
def neighbours(k: int = 5):
    return make_pipeline(StandardScaler(), KNeighborsClassifier(k))


mlgym.register("model", "test_svc")(SVC)


@mlgym.register("model", "test_first_column")
class FirstColumn(ClassifierMixin, BaseEstimator):
    def __init__(self, fails: bool = False):
        self.fails = fails

    def fit(self, x, y):
        if self.fails:
            raise RuntimeError("no fit")
        self.classes_, self.cut_ = np.unique(y), x[:, 0].mean()
        return self

    def predict(self, x):
        return (x[:, 0] > self.cut_).astype(int)


@mlgym.register("model", "test_with_lambda")
def with_lambda():
    return make_pipeline(FunctionTransformer(lambda x: x * 2), LogisticRegression())


@mlgym.register("model", "test_persistence")
class Persistence(torch.nn.Module):
    def forward(self, x):
        return x[:, -1]


def arrays(data):
    with np.load(data["path"]) as stored:
        return stored["x"].astype(np.float32).astype(np.float64), stored["y"]


def numbers(folder, targets=()):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(120, 4)).astype(np.float32)
    y = (x @ rng.normal(size=(4, *targets)) + rng.normal(size=(120, *targets))).astype(np.float32)
    np.savez(folder / "numbers.npz", x=x, y=y)
    return {"use": "arrays", "path": str(folder / "numbers.npz"), "task": "regression"}


def outer_scores(results, metric):
    jobs = results.jobs()
    return jobs[jobs.role == "outer"].sort_values("outer")[f"test/{metric}"].to_numpy()


@pytest.mark.parametrize(
    ("model", "reference", "grid", "metric", "scoring"),
    [
        ("logistic_regression", LogisticRegression(), {"C": [0.001, 0.1, 10]}, "loss", "neg_log_loss"),
        ("test_svc", SVC(), {"gamma": [0.01, 0.3, 3]}, "auroc", "roc_auc"),
        (
            {"use": "random_forest", "n_estimators": 5},
            RandomForestClassifier(5, random_state=0),
            {"max_depth": [1, 4]},
            "accuracy",
            "accuracy",
        ),
        ("ridge", Ridge(), {"alpha": [0.1, 10, 300]}, "r2", "r2"),
        (
            {"use": "gradient_boosting", "max_iter": 5},
            HistGradientBoostingRegressor(max_iter=5),
            {"learning_rate": [0.1, 0.5]},
            "mae",
            "neg_mean_absolute_error",
        ),
    ],
)
def test_nested_cv_equals_scikit_learns(tmp_path, model, reference, grid, metric, scoring):
    classifies = metric in ("loss", "auroc", "accuracy")
    data = blobs(tmp_path) if classifies else numbers(tmp_path)
    ((name, values),) = grid.items()
    model = ({"use": model} if isinstance(model, str) else model) | {name: sweep(*values)}
    config = {"data": data, "model": model, "preprocess": "standardize", "validation": NESTED}
    config |= {"metrics": [] if metric == "loss" else [metric], "select": f"val/{metric}"}
    results = train(config, tmp_path / "run")

    def folds(count):
        return (StratifiedKFold if classifies else KFold)(count, shuffle=True, random_state=0)

    pipeline = make_pipeline(StandardScaler(), reference)
    search = GridSearchCV(pipeline, {f"{pipeline.steps[1][0]}__{name}": values}, scoring=scoring, cv=folds(2))
    expected = cross_val_score(search, *arrays(data), scoring=scoring, cv=folds(3))
    np.testing.assert_allclose(outer_scores(results, metric), expected * (-1 if "neg_" in scoring else 1), rtol=1e-6)


ALGORITHMS = [
    {"use": "mlp", "hidden": [4]},
    {"use": "logistic_regression", "C": sweep(0.1, 1.0), "class_weight": {"no": 1, "yes": 2}},
    "ridge",
    {"use": "random_forest", "n_estimators": 4},
    {"use": "gradient_boosting", "max_iter": 3},
    {"use": "lightgbm", "n_estimators": 3, "min_data_in_leaf": 5},
    "dummy",
    "test_neighbours",
    "test_svc",
    "test_first_column",
]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("mixed"), np.random.default_rng(0)
    frame = pd.DataFrame({"size": rng.normal(size=120).round(3), "colour": rng.choice(["red", "blue"], 120)})
    frame["sold"] = np.where(frame["size"] + rng.normal(size=120) > 0, "yes", "no")
    frame.loc[::17, "size"] = np.nan
    frame.to_csv(folder / "rows.csv", index=False)
    config = {
        "data": {"use": "table", "path": str(folder / "rows.csv"), "target": "sold"},
        "model": sweep(*ALGORITHMS),
        "epochs": 2,
        "batch_size": sweep(32, 64),
        "optimizer": {"use": "adam", "lr": sweep(0.01, 0.1)},
        "metrics": ["accuracy", "auroc"],
    }
    return train(config, folder / "run"), config, frame


def test_the_optimizers_sweeps_do_not_touch_estimators(mixed):
    configs = mixed[0].configs()
    assert configs.groupby("algorithm").size().sort_values().tolist() == [1] * 8 + [2, 4]
    assert configs[configs.algorithm != "mlp"][["optimizer.lr", "batch_size"]].isna().all().all()
    assert len(mixed[0].comparison()) == 45


@pytest.mark.filterwarnings("ignore:In .* rows")
def test_each_stored_estimator_predicts_what_was_scored(mixed):
    results, _, frame = mixed
    for job in results.state.jobs:
        scored = results.predictions(job)
        again = results.predict(frame.iloc[scored.row], job)
        assert again.prediction.tolist() == scored.prediction.tolist()
        np.testing.assert_allclose(again["p(yes)"], scored["p(yes)"], rtol=1e-5)


def test_other_epochs_reuse_the_estimators_and_verify_repeats_them(mixed):
    results, config, _ = mixed
    assert mlgym.verify(results.folder, workers=0, quiet=True).matches
    before = len(events(results.folder, "start"))
    longer = train(config | {"epochs": sweep(1, 3)}, results.folder)
    started = {job for event in events(results.folder, "start")[before:] for job in event["jobs"]}
    assert {longer.state.configs[longer.state.jobs[job].config].algorithm for job in started} == {"mlp"}


def test_a_random_search_draws_nothing_for_an_estimators_optimizer(tmp_path):
    config = small(tmp_path, epochs=1, model=sweep("mlp", "dummy", {"use": "ridge", "alpha": sweep(1, 2, 3, 4)}))
    config |= {"optimizer": {"use": "adam", "lr": {"sweep": "log", "start": 0.01, "stop": 0.1}}}
    configs = train(config | {"search": {"use": "random", "trials": 4}}, tmp_path / "run").configs()
    assert configs.groupby("algorithm").size().to_dict() == {"mlp": 4, "dummy": 1, "ridge": 4}


@pytest.mark.parametrize("model", ["logistic_regression", {"use": "lightgbm", "n_estimators": 10}, "dummy"])
def test_several_targets(tmp_path, model):
    data = numbers(tmp_path, targets=(2,))
    results = train({"data": data, "model": model, "metrics": ["r2"]}, tmp_path / "run")
    assert results.predict(arrays(data)[0][:3]).shape == (3, 2)
    assert (results.jobs()["test/r2"].item() > 0.1) == (model != "dummy")


def test_a_failing_job_stops_no_other(tmp_path):
    config = {"data": blobs(tmp_path), "model": {"use": "test_first_column", "fails": sweep(False, True)}}
    results = mlgym.run(config | {"seed": sweep(0, 1)}, tmp_path / "run", workers=0, quiet=True)
    jobs = results.jobs()
    assert (jobs.status == "failed").tolist() == jobs["model.fails"].tolist() == [False, False, True, True]
    assert all("no fit" in error for error in results.failed.values())


def test_a_killed_run_keeps_the_finished_estimators(tmp_path, monkeypatch):
    monkeypatch.setattr(in_turn, "SECONDS_PER_ITEM", 0)
    config = {"data": blobs(tmp_path), "model": {"use": "ridge", "alpha": sweep(1, 2, 3, 4)}}
    crash(config, tmp_path / "run", lambda event: event["type"] == "done" and event["stack"] == 2, monkeypatch)
    resumed = mlgym.resume(tmp_path / "run", quiet=True)
    assert len(events(tmp_path / "run", "start")) == 5
    assert resumed.jobs()["val/loss"].tolist() == train(config, tmp_path / "whole").jobs()["val/loss"].tolist()


def test_what_could_not_be_loaded_again_fails_its_job(tmp_path):
    config = {"data": blobs(tmp_path), "model": "test_with_lambda"}
    (error,) = mlgym.run(config, tmp_path / "run", workers=0, quiet=True).failed.values()
    assert "Replace a lambda" in error


def test_a_file_with_an_unlisted_type_is_not_opened():
    stored = estimator_files.dumps(FunctionTransformer(np.loadtxt))
    with pytest.raises(mlgym.InputError, match=r"numpy\.loadtxt, which MLgym does not load"):
        estimator_files.loads(stored)


def test_a_model_without_parameters_needs_no_epochs(tmp_path):
    data = numbers(tmp_path)
    results = train({"data": data, "model": "test_persistence", "metrics": ["mae"]}, tmp_path / "run")
    (x, y), rows = arrays(data), results.predictions().row
    assert results.jobs()["test/mae"].item() == pytest.approx(np.abs(x[rows, -1] - y[rows]).mean())
    config = {"data": data, "model": "test_persistence", "epochs": 12, "seed": sweep(0, 1), "metrics": ["mae"]}
    assert set(train(config, tmp_path / "more").jobs()["test/mae"]) == {results.jobs()["test/mae"].item()}


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"use": "random_forest", "max_dept": 3}, "has no setting 'max_dept'. Did you mean 'max_depth'?"),
        ({"use": "lightgbm", "num_leafs": 3}, "has no setting 'num_leafs'. Did you mean 'num_leaf"),
        ({"use": "test_svc", "c": 3}, "has no setting 'c'. Did you mean 'C'?"),
        ({"use": "ridge", "alpha": sweep(1, -1)}, "The 'alpha' parameter of RidgeClassifier must be"),
        ({"use": "gradient_boosting", "quantile": 0.5}, "HistGradientBoostingClassifier, without 'quantile'"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_line(tmp_path, model, message):
    file = write_config(tmp_path, {"model": model, "data": blobs(tmp_path)})
    result = invoke("run", "-c", file, "--out", tmp_path / "run", "--workers", 0)
    assert result.exit_code == 2
    assert f"config.yaml:{3 if 'no setting' in message else 2}: " in result.output
    assert message in result.output
    assert not (tmp_path / "run").exists()


def test_a_missing_extra_gives_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "skops", None)
    with pytest.raises(mlgym.InputError, match="extra `baselines`: pip install skops"):
        train({"data": blobs(tmp_path), "model": "ridge"}, tmp_path / "run")


def test_several_labels(tmp_path):
    x = np.random.default_rng(0).normal(size=(100, 3)).astype(np.float32)
    np.savez(tmp_path / "labels.npz", x=x, y=(x + x[:, :1] > 0).astype(int))
    data = {"use": "arrays", "path": str(tmp_path / "labels.npz"), "task": "multilabel"}
    models = sweep("logistic_regression", "ridge", {"use": "random_forest", "n_estimators": 9})
    results = train({"data": data, "model": models, "metrics": ["auroc"], "ensemble": "greedy"}, tmp_path / "run")
    assert (results.jobs()["test/auroc"] > 0.85).tolist() == [True] * 4
