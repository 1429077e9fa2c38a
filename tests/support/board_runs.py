"""Small real runs for the board's tests."""

import numpy as np
import yaml

from support.runs import blobs, sweep, train

PLUGIN = """
import torch
from torch import nn

import mlgym


@mlgym.register("model", "board_confident")
class Confident(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(6, 8, bias=False), nn.BatchNorm1d(8), nn.Linear(8, 3))
        self.register_buffer("sharpness", torch.tensor(30.0), persistent=False)

    def forward(self, x):
        return self.layers(x) * self.sharpness


@mlgym.register("loss", "board_terms")
class Terms(nn.Module):
    def forward(self, predictions, batch):
        error = nn.functional.cross_entropy(predictions["logits"], batch.y, reduction="none")
        size = predictions["logits"].square().mean(1) / 1000
        return {"loss": error + size, "error": error, "size": size}


@mlgym.register("callback", "board_diary")
class Diary:
    def on_epoch_end(self, job):
        job.log_image("weights", job.model.layers[0].weight[: job.epoch + 1])
        job.log_text("diary", f"<b>epoch {job.epoch}</b> of seed {job.seed}")

    def on_train_end(self, job):
        job.log_file("seed.json", str(job.seed).encode())


@mlgym.register("model", "board_misfit")
def misfit():
    return nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(5, 3))
"""


def _network(project):
    (project / "board_plugin.py").write_text(PLUGIN)
    return {
        "plugins": ["board_plugin.py"],
        "seed": sweep(3, 4),
        "epochs": 3,
        "batch_size": 30,
        "data": blobs(project, classes=3) | {"path": "blobs.npz"},
        "model": "board_confident",
        "loss": "board_terms",
        "callbacks": ["board_diary"],
        "optimizer": {"use": "adam", "lr": 0.01},
        "metrics": ["accuracy", "auroc", "ece"],
    }


def _regression(project):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(120, 3))
    np.savez(project / "values.npz", x=x, y=x @ [1.0, 2.0, 3.0] + rng.normal(size=120))
    return {
        "data": {"use": "arrays", "path": "values.npz"},
        "model": sweep({"use": "ridge", "alpha": {"sweep": "log", "start": 1, "stop": 300}}, "dummy"),
        "search": {"use": "random", "trials": 5},
        "ensemble": "greedy",
        "metrics": ["r2"],
        "select": "val/r2",
    }


def _labels(project):
    x = np.random.default_rng(0).normal(size=(120, 3))
    np.savez(project / "labels.npz", x=x, y=(x + x[::-1] > 0).astype(int))
    return {"data": {"use": "arrays", "path": "labels.npz", "task": "multilabel"}, "model": "logistic_regression"}


def train_named(root, project, name):
    config = {"network": _network, "regression": _regression, "labels": _labels}[name](project)
    (project / f"{name}.yaml").write_text(yaml.safe_dump(config))
    return train(project / f"{name}.yaml", root / name)
