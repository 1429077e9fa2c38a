"""Small runs for tests, and ways to compare them."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
import yaml

import mlgym
from mlgym.runs.log import read_events


def blobs(folder, rows=150, features=6, classes=2, shape=None, seed=0, name="blobs.npz"):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    features = int(np.prod(shape)) if shape else features
    x = rng.normal(size=(rows, features)) + rng.normal(size=(classes, features))[y] * 0.7
    np.savez(folder / name, x=x.reshape(rows, *(shape or (features,))), y=y)
    return {"use": "arrays", "path": str(folder / name)}


def small(folder, **changes):
    """90 training rows in batches of 16, so the last batch is short."""
    base = {
        "epochs": 4,
        "batch_size": 16,
        "data": changes.get("data") or blobs(folder),
        "preprocess": ["standardize"],
        "model": {"use": "mlp", "hidden": [8]},
        "optimizer": {"use": "adam", "lr": 0.01},
        "metrics": ["accuracy", "auroc"],
    }
    return base | changes


def sweep(*values):
    return {"sweep": list(values)}


def train(config, out, **options):
    results = mlgym.run(config, out, **{"workers": 0, "quiet": True, "device": "cpu"} | options)
    assert not results.failed, next(iter(results.failed.values()))
    return results


class Crash(BaseException):
    """Ends a run as a kill would: nothing more is stored."""


def crash(config, folder, when, monkeypatch, **options):
    """Run until just before the first event for which `when` holds."""
    from mlgym.execution.journal import Journal

    record = Journal.record

    def crashing(self, *new):
        if any(event["type"] == "end" or when(event) for event in new):
            raise Crash
        record(self, *new)

    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(Journal, "record", crashing)
        train(config, folder, **options)


def events(folder, kind):
    return [event for event in read_events(folder)[0] if event["type"] == kind]


def stack_sizes(results):
    return sorted(len(stack["jobs"]) for stack in results.state.stacks.values())


def weights(results, job):
    from mlgym.backends.torch.tensor_files import load_members
    from mlgym.runs.folder import run_storage

    key = results.state.jobs[job].result.weights
    return load_members(run_storage(results.folder, results.state), key, {job})[job]["weights"]


def assert_same_run(first, second, tolerance=0.0):
    """The same jobs, histories, chosen epochs, scores and weights: bit for bit, unless there is a tolerance."""
    assert list(first.state.jobs) == list(second.state.jobs)
    close = {"rtol": tolerance, "atol": tolerance}
    for name, job in first.state.jobs.items():
        twin = second.state.jobs[name]
        assert (job.result.epoch, job.result.trained) == (twin.result.epoch, twin.result.trained)
        assert job.history.metrics == twin.history.metrics
        for metric in job.history.metrics:
            assert len(job.history.curve(metric)) == job.result.trained
            np.testing.assert_allclose(job.history.curve(metric), twin.history.curve(metric), **close)
        assert job.result.metrics == pytest.approx(twin.result.metrics, rel=tolerance, abs=tolerance, nan_ok=True)
        torch.testing.assert_close(weights(first, name), weights(second, name), equal_nan=True, **close)


def write_config(folder, config, name="config.yaml"):
    (folder / name).write_text(yaml.safe_dump(json.loads(json.dumps(config)), sort_keys=False))
    return folder / name


def command(*arguments):
    return [sys.executable, "-m", "mlgym", *map(str, arguments)]


def cli(*arguments, cwd=None):
    """The real command, in a process of its own."""
    return subprocess.run(command(*arguments), cwd=cwd, capture_output=True, text=True, timeout=300)


def invoke(*arguments):
    """The command in this process, which saves importing torch again."""
    from typer.testing import CliRunner

    from mlgym.cli.main import app

    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
