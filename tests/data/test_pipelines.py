"""Data from its storage to a trained model."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import mlgym
from datastack import open_storage
from support.minio import bucket, minio_server  # noqa: F401
from support.outside import ROOT, shared_data
from support.runs import assert_same_run, small, sweep, train


def test_figure_2_3_trains_a_dae_from_disk_and_from_minio(tmp_path, bucket):  # noqa: F811
    vectors = shared_data("glove") / "glove.6B.50d.top100k.txt.gz"
    runs = []
    for name, storage in (("disk", str(tmp_path / "store")), ("minio", bucket.url("minio"))):
        overrides = {"storage": storage, "components.words.path": str(vectors)}
        runs.append(train(ROOT / "configs" / "text_outliers.yaml", tmp_path / name, overrides=overrides))
        assert {key.split("/")[0] for key in open_storage(storage).list()} == {"datasets", "runs"}
        assert [path.name for path in runs[-1].folder.iterdir()] == ["events.jsonl"]
    assert_same_run(*runs)
    assert runs[1].jobs()[["reuters/auroc", "newsgroups/auroc"]].min(axis=None) > 0.8  # guessing gives 0.5
    assert bucket.server.password not in (tmp_path / "minio" / "events.jsonl").read_text()


def test_a_warm_start_from_checkpoints_in_a_bucket(tmp_path, bucket):  # noqa: F811
    config = small(tmp_path, seed=sweep(0, 1), storage=bucket.url("s3"))
    train(config | {"epochs": 2}, tmp_path / "run", workers=1)
    assert_same_run(train(config, tmp_path / "straight"), mlgym.resume(tmp_path / "run", epochs=4, quiet=True))


MEASURE = """
import sys, threading, time, mlgym
from pathlib import Path

def heap():
    return next(int(line.split()[1]) for line in Path("/proc/self/status").open() if line.startswith("RssAnon")) << 10

def run(name):
    config = {"epochs": 1, "batch_size": 256, "data": {"use": "arrays", "path": name}, "preprocess": ["standardize"]}
    config |= {"model": {"use": "mlp", "hidden": [4]}, "metrics": "accuracy"}
    results = mlgym.run(config, f"{name}-run", workers=0)
    assert results.jobs()["test/accuracy"][0] > 0.9

def watch():
    while True:
        peaks.append(heap())
        time.sleep(0.005)

run("small")  # so that the libraries are loaded
peaks = [heap()]
threading.Thread(target=watch, daemon=True).start()
run("large")
print(max(peaks) - peaks[0])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_mapped_data_trains_with_a_heap_under_a_quarter_of_its_size(tmp_path):
    for name, rows in (("small", 20_000), ("large", 100_000)):
        (tmp_path / name).mkdir()
        y = np.arange(rows) % 2
        x = np.lib.format.open_memmap(
            tmp_path / name / "x.npy", "w+", np.float32, (rows, 1000 if name == "large" else 50)
        )
        x[:] = np.tile(np.random.default_rng(0).normal(size=(1000, x.shape[1])) + 3 * y[:1000, None], (rows // 1000, 1))
        np.save(tmp_path / name / "y.npy", y)
    outcome = subprocess.run([sys.executable, "-c", MEASURE], cwd=tmp_path, capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stderr
    print(f"the heap grew by {int(outcome.stdout) / x.nbytes:.1%} of the data")
    assert int(outcome.stdout) < x.nbytes / 4


def test_augmentation_touches_training_rows_only(tmp_path):
    config = small(tmp_path, optimizer={"use": "sgd", "lr": 0})
    clean = train(config, tmp_path / "clean")
    noisy = train(config | {"preprocess": ["standardize", {"use": "noise", "std": 3}]}, tmp_path / "noisy")
    assert clean.jobs()["test/loss"].equals(noisy.jobs()["test/loss"])
    assert clean.epochs()["val/loss"].equals(noisy.epochs()["val/loss"])
    assert noisy.epochs()["train/loss"].nunique() == 4
    x = torch.ones(2, 6)
    assert torch.equal(noisy.model()(x), clean.model()(x))


class Autoencoder(torch.nn.Module):
    def __init__(self, data: mlgym.DataSpec):
        super().__init__()
        self.net = torch.nn.Sequential(torch.nn.Linear(data.n_features, 1), torch.nn.Linear(1, data.n_features))

    def forward(self, x):
        return {"logits": self.net(x), "score": (self.net(x) - x).square().sum(1)}


def test_an_autoencoder_learns_from_a_table_without_a_target(tmp_path):
    mlgym.register("model", "autoencoder")(Autoencoder)
    (tmp_path / "line.csv").write_text("a,b\n" + "".join(f"{row / 10},{row / 5}\n" for row in range(100)))
    config = {"epochs": 30, "batch_size": 16, "preprocess": ["standardize"], "optimizer": {"use": "adam", "lr": 0.05}}
    config |= {"data": {"use": "table", "path": str(tmp_path / "line.csv"), "target": []}}
    results = train(config | {"model": "autoencoder", "loss": {"use": "lp", "against": "inputs"}}, tmp_path / "run")
    on_the_line, off_it = results.predict(np.array([[2, 4], [8, 0]]))["score"]
    assert on_the_line < 0.01 < 1 < off_it
    assert list(results.predictions()) == ["row", "score"]
    with pytest.raises(mlgym.InputError, match="has no target"):
        train(config | {"model": "autoencoder"}, tmp_path / "default_loss")
