"""What the board reads from the files of real runs, against scikit-learn and plain PyTorch."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_fscore_support

import mlgym
from mlgym.remote.push import push
from mlgym.runs.folder import run_storage
from mlgym.runs.predictions import read_predictions
from support.board import Server
from support.minio import bucket, minio_server  # noqa: F401
from support.runs import small, stack_sizes, train


def stored(results, job, split="val"):
    return read_predictions(run_storage(results.folder, results.state), results.state.jobs[job])[split]


def report(server, run, job, split="val"):
    return next(found for found in server.get(f"/{run}/jobs/{job}/predictions") if found["split"] == split)


def test_a_downloaded_config_trains_the_same_job_from_any_folder(server, trained, tmp_path):
    job = [*trained("network").state.jobs.values()][1]
    text = server.http.get(f"/api/runs/network/jobs/{job.id}/config.yaml").text
    (tmp_path / "job.yaml").write_text(text)
    [again] = train(tmp_path / "job.yaml", tmp_path / "again").state.jobs.values()
    assert again.result.metrics == pytest.approx(job.result.metrics, rel=1e-3)
    assert text.strip() in server.http.get(f"/api/runs/network/jobs/{job.id}/card").text


def test_a_pushed_runs_config_keeps_its_paths_as_written(trained, tmp_path):
    results = trained("network")
    with Server(tmp_path) as other:
        push(results.folder, other.url)
        path = f"/api/runs/{other.get('')[0]['id']}/jobs/{next(iter(results.state.jobs))}/config.yaml"
        text = other.http.get(path).text
    assert "plugins: [board_plugin.py]" in text and "path: blobs.npz" in text


def test_a_jobs_weights_are_its_own_state_dict(server, trained):
    results = mlgym.load(trained("network").folder, trust_code=True)
    assert stack_sizes(results) == [2]
    for job in results.state.jobs:
        weights = safetensors.torch.load(server.http.get(f"/api/runs/network/jobs/{job}/weights.safetensors").content)
        torch.testing.assert_close(weights, dict(results.model(job).model.state_dict()), rtol=0, atol=0)
    estimator = next(iter(trained("labels").state.jobs))
    assert "no network" in server.http.get(f"/api/runs/labels/jobs/{estimator}/weights.safetensors").text


def test_a_confident_models_roc_areas_average_to_its_auroc(server, trained):
    for job in trained("network").state.jobs.values():
        areas = [curve["area"] for curve in report(server, "network", job.id)["roc"]]
        assert np.mean(areas) == pytest.approx(job.result.metrics["val/auroc"], abs=1e-9)


def test_a_cell_opens_its_rows_most_confident_first_and_calibration_matches(server, trained):
    results = trained("network")
    job = next(iter(results.state.jobs))
    rows, shown = stored(results, job), report(server, "network", job)
    for actual, predicted in np.argwhere(shown["confusion"]):
        cell = server.get(f"/network/jobs/{job}/rows", split="val", actual=actual, predicted=predicted)
        inside = (rows["target"] == actual) & (rows["label"] == predicted)
        expected = sorted(zip(-rows["probabilities"][inside, predicted], rows["row"][inside], strict=True))
        assert cell["row"] == [row for _, row in expected]
        assert cell["total"] == shown["confusion"][actual][predicted]
    hits, chances = rows["label"] == rows["target"], rows["probabilities"].max(1)
    observed, predicted = calibration_curve(hits, chances, n_bins=10)
    assert shown["calibration"]["observed"] == pytest.approx(observed)
    assert shown["calibration"]["predicted"] == pytest.approx(predicted)


def test_a_regression_has_each_rows_residual_and_several_labels_their_scores(server, trained):
    results = trained("regression")
    job = next(iter(results.state.jobs))
    [fit] = report(server, "regression", job)["fits"]
    truth = np.load(Path(results.state.launches[0]["base"], "values.npz"))["y"][fit["row"]]
    assert fit["actual"] == pytest.approx(truth, rel=1e-6)
    r2 = 1 - np.mean(np.square(fit["residual"])) / truth.var()
    assert r2 == pytest.approx(results.state.jobs[job].result.metrics["val/r2"], abs=1e-5)
    assert (np.diff(np.abs(fit["residual"])) <= 0).all()

    [job] = trained("labels").state.jobs
    rows = stored(trained("labels"), job)
    found = [list(scores.values()) for scores in report(server, "labels", job)["label_scores"]]
    np.testing.assert_allclose(np.transpose(found), precision_recall_fscore_support(rows["target"], rows["label"])[:3])


def test_an_error_inside_a_sequential_names_the_users_file_and_the_layer(server, trained, name):
    config = Path(trained("network").state.launches[0]["base"], "network.yaml")
    overrides = {"model": "board_misfit", "seed": 0}
    [job] = mlgym.run(config, server.root / name, overrides=overrides, workers=0, quiet=True).failed
    card = server.http.get(f"/api/runs/{name}/jobs/{job}/card").text
    assert 'board_plugin.py", line' in card and "in misfit" in card
    assert "In the layer model.2, Linear(in_features=5, out_features=3" in card


def test_predictions_and_weights_come_from_s3(bucket, tmp_path):  # noqa: F811
    results = train(small(tmp_path, epochs=1, storage=bucket.url("s3")), tmp_path / "runs" / "apart")
    [job] = results.state.jobs.values()
    assert not (results.folder / "predictions").exists()
    with Server(tmp_path / "runs", "--storage", bucket.url("s3")) as server:
        shown = report(server, "apart", job.id)
        weights = server.http.get(f"/api/runs/apart/jobs/{job.id}/weights.safetensors").content
    assert shown["roc"][0]["area"] == pytest.approx(job.result.metrics["val/auroc"])
    assert safetensors.torch.load(weights).keys() == results.model().model.state_dict().keys()
