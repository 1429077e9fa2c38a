import io
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import save
from sklearn import metrics
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import mlgym
from mlgym.core.errors import InputError
from mlgym.runs.predictions import confusion, precision_recall, read_predictions, roc
from support.events import BINARY, Log
from support.runs import train

THREE = {"classes": ["a", "b", "c"], "positive_index": None}


def storage_of(content):
    return SimpleNamespace(get=lambda key: io.BytesIO(content))


def test_reads_only_the_jobs_own_arrays():
    log = Log([{}, {}, {}])
    log.train(log.trials[:2], lambda job, epoch: {"val/auroc": 0.5})
    first, _, queued = log.state().jobs.values()
    content = save({f"{job}/a/b/score": np.full(2, float(index)) for index, job in enumerate(log.trials[:2])})
    assert read_predictions(storage_of(content), first)["a/b"]["score"].tolist() == [0, 0]
    with pytest.raises(InputError, match="has not finished"):
        read_predictions(storage_of(content), queued)
    with pytest.raises(InputError, match="damaged"):
        read_predictions(storage_of(content[:-3]), first)


@pytest.mark.parametrize("positive", [0, 1])
def test_curves_equal_scikit_learns_with_ties(positive):
    rng = np.random.default_rng(0)
    rows = {"target": rng.integers(2, size=80), "score": rng.integers(9, size=80).astype(np.float32)}
    data, truth = BINARY | {"positive_index": positive}, rows["target"] == positive
    (curve,) = roc(rows, data)
    x, y, _ = metrics.roc_curve(truth, rows["score"], drop_intermediate=False)
    np.testing.assert_allclose([curve.x, curve.y], [x, y])
    assert curve.area == pytest.approx(metrics.roc_auc_score(truth, rows["score"]))
    (curve,) = precision_recall(rows, data)
    y, x, _ = metrics.precision_recall_curve(truth, rows["score"])
    np.testing.assert_allclose([curve.x, curve.y], [x[::-1], y[::-1]])
    assert (curve.area, curve.base_rate) == pytest.approx(
        (metrics.average_precision_score(truth, rows["score"]), truth.mean())
    )


def test_a_curve_for_each_class_that_is_present():
    probabilities = np.random.default_rng(0).dirichlet([1, 1, 1], 20).astype(np.float16)
    rows = {"target": np.arange(20) % 2 * 2, "probabilities": probabilities}
    assert {curve.label: curve.area for curve in roc(rows, THREE)} == pytest.approx(
        {THREE["classes"][k]: metrics.roc_auc_score(rows["target"] == k, probabilities[:, k]) for k in (0, 2)}
    )


def test_confusion_keeps_absent_unknown_and_rejected_rows():
    rows = {"target": np.array([0, 0, 2]), "label": np.array([0, 2, 2])}
    assert confusion(rows, THREE).counts.tolist() == metrics.confusion_matrix(*rows.values(), labels=range(3)).tolist()
    rows = {"target": np.array([0, -1, -1]), "label": np.array([0, 1, 1]), "reject": np.array([False, False, True])}
    found = confusion(rows, THREE)
    assert (found.labels[-1], found.counts[-1].tolist()) == ("(unknown)", [0, 1, 0, 1])


@pytest.mark.parametrize("validator", ["nested_cv", "cv"])
def test_a_split_that_the_refit_lacks_comes_from_the_folds(tmp_path, validator):
    x, y = load_iris(return_X_y=True)
    model = {"use": "logistic_regression", "max_iter": 500}
    results = train({"data": (x, y), "model": model, "validation": validator}, tmp_path)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    expected = cross_val_predict(LogisticRegression(max_iter=500), x, y, cv=folds, method="predict_proba")
    found = results.predictions(split="test" if validator == "nested_cv" else "val")
    np.testing.assert_allclose(found.sort_values("row").filter(like="p("), expected, atol=1e-4)
    assert results.predictions().equals(found)
    with pytest.raises(mlgym.InputError, match="has no split 'test'"):
        results.predictions(results.best_job, "test")
