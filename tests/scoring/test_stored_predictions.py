"""What a run stores gives the metrics that it reports."""

import numpy as np
import pytest
import torch
from sklearn import metrics

from support.runs import blobs, small, train


@pytest.mark.parametrize("classes", [2, 10, 40])
def test_stored_probabilities_reproduce_the_metrics(tmp_path, classes):
    data = blobs(tmp_path, rows=1200, classes=classes) | {"task": "classification"}
    config = small(tmp_path, data=data, metrics=["accuracy", "auroc", "brier"], optimizer={"use": "adam", "lr": 0.3})
    results = train(config, tmp_path / "run")
    rows, reported = results.predictions(), results.jobs().iloc[0]
    probabilities = rows[[f"p({label})" for label in range(classes)]].to_numpy()
    truth = np.eye(classes)[rows.target]
    assert reported["test/accuracy"] == pytest.approx((rows.target == rows.prediction).mean(), abs=1e-9)
    assert reported["test/auroc"] == pytest.approx(metrics.roc_auc_score(truth, probabilities), abs=1e-9)
    squared = ((probabilities - truth) ** 2).sum(1).mean() / (2 if classes == 2 else 1)
    assert reported["test/brier"] == pytest.approx(squared, abs=1e-7)


@pytest.mark.parametrize("rest", [None, [3]])
def test_a_multi_class_open_sets_loss_is_over_the_known_rows(tmp_path, rest):
    source = blobs(tmp_path, rows=400, classes=6)
    data = {"use": "open_set", "source": source, "inliers": [0, 1, 2], "rest": rest, "outliers": [4, 5]}
    results = train(small(tmp_path, data=data | {"multi_class": True}), tmp_path / "run")
    for split, batch in results.batches().items():
        plain = torch.nn.functional.cross_entropy(results.model()(batch.x), batch.y, ignore_index=-1)
        assert results.jobs().iloc[0][f"{split}/loss"] == pytest.approx(plain.item(), rel=1e-5)
    assert np.mean(results.batches()["outliers"].y.numpy() == -1) > 0.5
