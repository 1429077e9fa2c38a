"""The positive class comes from training rows alone."""

import json

import numpy as np
import pytest

import mlgym
from mlgym.core.fold import Fold
from mlgym.data.positive import rarer_in_training
from support.runs import small, sweep, train


def stored_data(results):
    return next(iter(results.state.experiments.values())).data


def config_with(folder, test_labels, **changes):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 4)).astype(np.float32)
    y = (x[:200, 0] + rng.normal(size=200) > 0.4).astype(int)
    assert 60 < y.sum() < 90
    np.savez(folder / "rows.npz", x=x[:200], y=y, x_test=x[200:], y_test=test_labels)
    data = {"use": "arrays", "path": str(folder / "rows.npz")}
    return small(folder, data=data, epochs=3, metrics=["f1"], select="val/f1") | changes


@pytest.mark.parametrize("validation", ["holdout", {"use": "cv", "folds": 2}, {"use": "nested_cv", "outer_folds": 2}])
def test_test_labels_change_no_validation_score(tmp_path, validation):
    outcomes = []
    for zeros in (5, 95):
        config = config_with(tmp_path, (np.arange(100) >= zeros).astype(int), validation=validation)
        results = train(config | {"optimizer": {"use": "adam", "lr": sweep(0.03, 0.003)}}, tmp_path / str(zeros))
        assert stored_data(results)["positive"] == 1
        outcomes.append(results.jobs()[["epoch", "val/f1"]].values.tolist())
    assert outcomes[0] == outcomes[1]


def test_only_rows_that_no_fold_tests_are_counted():
    targets = np.array([0, 1, 1, 0, 0, 0, 0, 0])
    rows = np.arange(8)
    assert rarer_in_training(targets, [Fold(rows[:3], rows[3:5], {"test": rows[5:]})]) == 0
    growing = [
        Fold(rows[:3], rows[3:4], {"test": rows[4:6]}),
        Fold(rows[[0, 1, 2, 4, 5]], rows[3:4], {"test": rows[6:]}),
    ]
    assert rarer_in_training(targets, growing) == 0


@pytest.mark.parametrize(("targets", "positive"), [([0, 1, 1, 0, 1, 1], 0), ([0, 1, 1, 0, 0, 1], 1)])
def test_folds_that_test_every_row_must_agree_on_the_first_class(targets, positive):
    first, second = np.arange(6).reshape(2, 3)
    folds = [Fold(first, first[:0], {"test": second}), Fold(second, second[:0], {"test": first})]
    assert rarer_in_training(np.array(targets), folds) == positive


def test_a_stored_run_keeps_its_positive_class(tmp_path, monkeypatch):
    config = config_with(tmp_path, (np.arange(100) >= 5).astype(int))
    with monkeypatch.context() as earlier_rule:
        earlier_rule.setattr("mlgym.planning.experiments.rarer_in_training", lambda targets, folds: 0)
        unbroken = train(config | {"epochs": 5}, tmp_path / "unbroken")
        train(config, tmp_path / "run")
    resumed = mlgym.resume(tmp_path / "run", epochs=5, workers=0, quiet=True)
    assert json.dumps(stored_data(resumed)) == json.dumps(stored_data(unbroken))
    assert resumed.epochs()["val/f1"].tolist() == unbroken.epochs()["val/f1"].tolist()
    predicted = resumed.predict(np.eye(4, dtype=np.float32))
    np.testing.assert_allclose(predicted["p(0)"], 1 / (1 + np.exp(-predicted["score"])), rtol=1e-5)
