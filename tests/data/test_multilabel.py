"""Several labels a row, from a table to predictions."""

import numpy as np
import pandas as pd
import pytest
import torch
from fastapi.testclient import TestClient
from sklearn import metrics
from sklearn.utils.class_weight import compute_sample_weight
from torch.nn import functional

from datastack import DatastackError
from mlboard.app import create_app
from mlboard.guard import Access
from mlboard.storages import Storages
from mlgym import InputError
from mlgym.data.prepare import as_data
from mlgym.data.table import table
from mlgym.data.validators import cv, holdout
from support.runs import assert_same_run, stack_sizes, sweep, train

LABELS = ["common", "even", "rare"]


def frame_of(rows=200):
    x = np.random.default_rng(0).normal(size=(rows, 3)).round(3)
    flags = (x > [-0.8, 0, 1.4]).astype(int)
    return pd.concat([pd.DataFrame(x, columns=list("abc")), pd.DataFrame(flags, columns=LABELS)], axis=1)


def config_for(folder, target=LABELS, **changes):
    frame_of().to_csv(folder / "t.csv", index=False)
    return {
        "epochs": 6,
        "batch_size": 16,
        "data": {"use": "table", "path": str(folder / "t.csv"), "target": target},
        "model": {"use": "mlp", "hidden": [8]},
        "optimizer": {"use": "adam", "lr": sweep(0.05, 0.03)},
        "metrics": ["f1", "auroc", "hamming_loss"],
    } | changes


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("multilabel")
    return train(config_for(folder), folder / "run")


def columns(frame, name):
    return frame[[f"{name}({label})" for label in LABELS]].to_numpy()


def test_scores_are_those_of_the_stored_predictions(results):
    stored, scores = results.predictions(split="test"), results.summary().iloc[0]
    y, labels, p = (columns(stored, name) for name in ("target", "prediction", "p"))
    assert np.array_equal(y, frame_of().loc[stored.row, LABELS])
    assert scores["test/f1"] == pytest.approx(metrics.f1_score(y, labels, average="macro"))
    assert scores["test/auroc"] == pytest.approx(metrics.roc_auc_score(y, p))
    assert scores["test/hamming_loss"] == pytest.approx(metrics.hamming_loss(y, labels))
    loss = functional.binary_cross_entropy(torch.tensor(p), torch.tensor(y).float())
    assert scores["test/loss"] == pytest.approx(loss.item(), rel=1e-4)
    assert scores["test/auroc"] > 0.9
    assert stack_sizes(results) == [2]
    assert "3 labels" in str(results)


def test_new_rows_get_a_column_for_each_label(results):
    stored = results.predictions(split="test")
    predicted = results.predict(frame_of().loc[stored.row, list("abc")])
    pd.testing.assert_frame_equal(
        predicted.reset_index(drop=True), stored[predicted.columns], atol=1e-5, check_dtype=False
    )
    assert list(predicted) == [f"{name}({label})" for name in ("prediction", "p") for label in LABELS]


def test_the_board_counts_each_label(results):
    job = results.selected_jobs()[0][0]
    with TestClient(create_app(results.folder.parent, Access(), Storages()), base_url="http://127.0.0.1") as client:
        reports = client.get(f"/api/runs/run/jobs/{job}/predictions").json()
    report, stored = next(report for report in reports if report["split"] == "test"), results.predictions(split="test")
    matrices = metrics.multilabel_confusion_matrix(columns(stored, "target"), columns(stored, "prediction"))
    assert report["label_counts"] == matrices.reshape(-1, 4)[:, [3, 1, 2, 0]].tolist()
    areas = metrics.roc_auc_score(columns(stored, "target"), columns(stored, "p"), average=None)
    assert [curve["area"] for curve in report["roc"]] == pytest.approx(areas)
    assert (report["labels"], report["confusion"]) == (LABELS, None)


def test_two_labels_are_not_two_classes(tmp_path):
    threshold = [{"use": "threshold", "threshold": 0.9}]
    results = train(config_for(tmp_path, LABELS[:2], post_processors=threshold, epochs=2), tmp_path / "run")
    stored = results.predictions(split="test")
    assert (stored["prediction(even)"] == (stored["p(even)"] > 0.9)).all()
    assert results.summary().iloc[0]["positive"] is None


def test_every_part_gets_its_share_of_the_rarest_label():
    flags = np.random.default_rng(0).random((300, 4)) < [0.5, 0.4, 0.3, 0]
    flags[:10, 3] = True
    data = as_data((np.zeros((300, 1)), flags))
    assert [flags[rows, 3].sum() for rows in holdout(data)[0].splits.values()] == [6, 2, 2]
    assert [flags[fold.val, 3].sum() for fold in cv(data, refit=False)] == [2] * 5


@pytest.mark.parametrize(
    ("content", "target"),
    [
        ("x,a,b\n1.5,yes,No\n2.5,no,no\n0.5,Yes,yes\n", ["a", "b"]),
        ("x,a,b\n1.5,TRUE,0\n2.5,false,0\n0.5,true,1\n", ["a", "b"]),
        ("x,tags\n1.5,a\n2.5,\n0.5,b|a\n", "tags"),
        ('x,tags\n1.5,a\n2.5,\n0.5,"a, b"\n', "tags"),
        ("x,tags\n1.5,['a']\n2.5,[]\n0.5,\"['a', 'b']\"\n", "tags"),
    ],
)
def test_ways_to_write_labels(tmp_path, content, target):
    (tmp_path / "t.csv").write_text(content)
    data = as_data(table(tmp_path / "t.csv", target, "multilabel"))
    assert (data.classes, data.targets.tolist()) == (("a", "b"), [[1, 0], [0, 0], [1, 1]])


def test_lists_of_labels_in_json(tmp_path):
    pd.DataFrame({"x": [1.5, 2.5, 0.5], "tags": [["a"], [], ["b", "a"]]}).to_json(tmp_path / "t.json", orient="records")
    assert table(tmp_path / "t.json", "tags", "multilabel").targets.tolist() == [[1, 0], [0, 0], [1, 1]]


def test_a_test_file_keeps_the_training_files_labels(tmp_path):
    for name, content in {"t": "1.5,a|b\n2.5,c", "test": "3.5,c\n4.5,a", "odd": "5.5,d"}.items():
        (tmp_path / f"{name}.csv").write_text(f"x,tags\n{content}\n")
    data = table(tmp_path / "t.csv", "tags", "multilabel", test=tmp_path / "test.csv")
    assert data.targets[data.splits["test"]].tolist() == [[0, 0, 1], [1, 0, 0]]
    with pytest.raises(InputError, match="the label 'd'"):
        table(tmp_path / "t.csv", "tags", "multilabel", test=tmp_path / "odd.csv")


@pytest.mark.parametrize(("cell", "message"), [("2", "'2.*is no label"), ("", "unlabelled: drop")])
def test_a_cell_that_is_no_label(tmp_path, cell, message):
    (tmp_path / "t.csv").write_text(f"x,a,b\n1.5,1,1\n2.5,0,{cell}\n")
    with pytest.raises(DatastackError, match=message):
        table(tmp_path / "t.csv", ["a", "b"], "multilabel")


@pytest.mark.parametrize(("loss", "target"), [("bce", LABELS), ("cross_entropy", "rare")])
def test_balanced_weights_are_scikit_learns_on_each_folds_training_rows(tmp_path, loss, target):
    config = config_for(tmp_path, target, loss={"use": loss, "weights": "balanced"}, metrics=[], epochs=1)
    config |= {"validation": {"use": "cv", "folds": 3, "by": "random", "refit": False}, "precision": "float64"}
    results = train(config, tmp_path / "run")
    assert_same_run(results, train(config, tmp_path / "plain", plain=True), 1e-8)
    flags = frame_of()[LABELS if loss == "bce" else [target]]
    for job in results.state.jobs.values():
        stored, expected = results.predictions(job.id, split="val"), 0
        for label, y in flags.items():
            training, truth = np.delete(y.to_numpy(), stored.row), y.to_numpy()[stored.row]
            weight = dict(zip(training, compute_sample_weight("balanced", training), strict=True))
            p = stored[f"p({label if loss == 'bce' else 1})"]
            expected += np.mean([weight[value] for value in truth] * -np.log(np.where(truth, p, 1 - p)))
        assert job.result.metrics["val/loss"] == pytest.approx(expected, rel=1e-6)
