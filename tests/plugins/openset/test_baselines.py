"""Neighbour distances, estimators and ensembles in open sets, against numpy and scikit-learn."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, precision_recall_curve, roc_auc_score

import mlgym
from mlgym_openset.neighbour_estimator import NeighbourDistance

MODELS = {"sweep": [{"use": "neighbour_distance", "k": 3}, {"use": "logistic_regression"}]}
SHARES = np.array([0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1])
Y = np.arange(360) % 4
X = (
    np.random.default_rng(0).normal(size=(360, 3)) + np.array([[0, 0, 0], [2, 0, 0], [0, 2, 0], [-6, 0, 0]])[Y]
).astype("f")


def run(folder, rows=slice(None), open_set=None, **more):
    np.savez(folder / "rows.npz", x=X[rows], y=Y[rows])
    data = {"use": "arrays", "path": str(folder / "rows.npz")}
    data = {"use": "open_set", "source": data, "outliers": [3]} | open_set if open_set else data
    config = {"data": data, "model": MODELS, "metrics": ["auroc", "f1"], "select": "val/f1"} | more
    results = mlgym.run(config, folder / "run", workers=0, quiet=True)
    assert not results.failed
    return results


def distance(x, references, skip=0):
    return np.sort(cdist(x, references), 1)[:, skip : skip + 3].mean(1)


def best_f1(positive, score):
    precision, recall, _ = precision_recall_curve(positive, score)
    return (2 * precision * recall / (precision + recall + 1e-12)).max()


def log_share(score, inliers):
    quantiles = np.quantile(inliers, SHARES)
    beyond = np.maximum(quantiles[0] - score, 0) / (quantiles[3] - quantiles[0])
    return np.interp(score, quantiles, np.log(SHARES)) - 5 * np.log1p(beyond * np.log(10) / 5)


@pytest.mark.parametrize(("inlier", "positive"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_the_distances_threshold_has_the_best_f1_with_each_row_left_out(inlier, positive):
    x, y = X[Y < 2], Y[Y < 2]
    fitted = NeighbourDistance(3, inlier=inlier, positive=positive).fit(x, y)
    left_out = np.where(y == inlier, distance(x, x[y == inlier], skip=1), distance(x, x[y == inlier]))
    said = np.where(left_out < fitted.threshold_, inlier, 1 - inlier)
    expected = best_f1(y == positive, -left_out if inlier == positive else left_out)
    assert f1_score(y, said, pos_label=positive) == pytest.approx(expected)
    near = distance(X[Y == 2], x[y == inlier]) < fitted.threshold_
    assert fitted.predict(X[Y == 2]).tolist() == np.where(near, inlier, 1 - inlier).tolist()
    assert len(NeighbourDistance(3, 20, inlier, positive).fit(x, y).references_[0]) == 20


def test_with_several_classes_estimators_reject_by_their_validation_rows(tmp_path):
    validation = {"use": "nested_cv", "outer_folds": 2, "inner_folds": 2, "refit": False}
    results = run(
        tmp_path, open_set={"inliers": [0, 1, 2], "multi_class": True}, validation=validation, ensemble="greedy"
    )
    (neighbours, _), (linear, _), (ensemble, _) = results.selected_jobs()
    val, test = (results.predictions(neighbours, split).row for split in ("val", "test"))
    train = np.setdiff1d(np.flatnonzero(Y < 3), [*val, *test])
    references = {
        neighbours: lambda x: -np.min([distance(x, X[train][Y[train] == label]) for label in range(3)], 0),
        linear: lambda x: LogisticRegression().fit(X[train], Y[train]).predict_log_proba(x).max(1),
    }
    for job, score in references.items():
        found = results.predictions(job, "outliers")
        expected = score(X[found.row])
        assert np.corrcoef(found.score, expected)[0, 1] == pytest.approx(1, abs=1e-6)
        assert found.reject.tolist() == (expected < np.sort(score(X[val]))[int(0.05 * len(val))]).tolist()
    for job in (neighbours, linear, ensemble):
        found = results.predictions(job, "outliers")
        assert results.predict(X[found.row], job).reject.tolist() == found.reject.tolist()


@pytest.mark.parametrize("is_open", [True, False])
def test_an_ensemble_pools_scores_and_rejects(tmp_path, is_open):
    if is_open:
        results, rows = run(tmp_path, open_set={"inliers": [0], "rest": [1]}, ensemble="algorithms"), X[Y != 2]
    else:
        kept = (Y == 0) | (Y == 1) & (np.arange(360) < 200)
        results, rows = run(tmp_path, kept, ensemble={"use": "algorithms", "pool_scores": True}), X[kept]
    inlier, sign, last = ("inlier", 1, "outliers") if is_open else (0, -1, "test")

    def pooled(split):
        shares = []
        for job in results.members().job:
            val, scored = results.predictions(job, "val"), results.predictions(job, split)
            shares.append(log_share(sign * scored.score, sign * val.score[val.target == inlier]))
        return sign * np.mean(shares, 0)

    val, found = results.predictions(split="val"), results.predictions(split=last)
    np.testing.assert_allclose(found.score, pooled(last), atol=1e-9)
    positive = (val.target == inlier) == is_open
    assert f1_score(positive, val.reject != is_open) == pytest.approx(best_f1(positive, pooled("val")))
    assert found.reject.tolist() == (found.prediction != inlier).tolist()
    again = results.predict(rows[found.row])
    np.testing.assert_allclose(again.score, found.score, atol=1e-6)
    assert again.reject.tolist() == found.reject.tolist()
    if is_open:  # the outliers lie behind the inliers, where a linear classifier is at its surest
        linear = results.predictions(results.selected_jobs()[1][0], "outliers")
        assert roc_auc_score(found.target == inlier, found.score) > 0.9
        assert roc_auc_score(linear.target == inlier, linear.score) < 0.05
        assert linear.reject.tolist() == (linear.prediction != inlier).tolist()
