"""A lone job against a loop that shares no code with MLgym. It follows the rules for seeds in docs/training.md."""

import copy

import numpy as np
import pytest
import torch
from sklearn.metrics import accuracy_score, r2_score, roc_auc_score
from sklearn.preprocessing import StandardScaler
from torch import nn

import mlgym
from support.runs import blobs, small, train

TRAIN, VAL, TEST = np.arange(90), np.arange(90, 120), np.arange(120, 150)


@pytest.fixture(autouse=True)
def fixed_rows():
    @mlgym.register("validator", "fixed")
    def fixed(data):
        return [mlgym.Fold(TRAIN, VAL, {"test": TEST})]


def plain_loop(x, y, seed, epochs, build, optimize, loss_of, batch_size=16, clip=None, patience=None):
    x = torch.from_numpy(StandardScaler().fit(x[TRAIN]).transform(x))
    torch.manual_seed(seed)
    model = build().double()
    optimizer, scheduler = optimize(model)
    losses, best = [], None
    for epoch in range(1, epochs + 1):
        model.train()
        for rows in torch.from_numpy(np.random.default_rng([seed, 2, epoch]).permutation(TRAIN)).split(batch_size):
            optimizer.zero_grad()
            loss_of(model(x[rows]), y[rows]).backward()
            if clip:
                nn.utils.clip_grad_norm_(model.parameters(), clip)
            optimizer.step()
        if scheduler:
            scheduler.step()
        with torch.no_grad():
            losses.append(loss_of(model.eval()(x[VAL]), y[VAL]).item())
        if losses[-1] == min(losses):
            best = copy.deepcopy(model)
        if patience and len(losses) - 1 - np.argmin(losses) >= patience:
            break
    return losses, best, best(x[TEST]).detach()


def assert_follows(results, losses, model):
    (job,) = results.state.jobs.values()
    np.testing.assert_allclose(job.history.curve("val/loss"), losses, rtol=1e-8)
    assert job.result.epoch == np.argmin(losses) + 1
    torch.testing.assert_close(list(results.model().model.parameters()), list(model.parameters()), rtol=1e-8, atol=1e-8)
    return job.result.metrics


def test_classification_with_a_schedule_clipping_and_early_stopping(tmp_path):
    config = small(
        tmp_path,
        seed=7,
        epochs=30,
        precision="float64",
        validation="fixed",
        clip_norm=0.5,
        model={"use": "mlp", "hidden": [8], "batch_norm": True},
        optimizer={"use": "adamw", "lr": 0.1, "eps": 1e-5},
        scheduler={"use": "StepLR", "step_size": 2, "gamma": 0.7},
        early_stopping={"use": "patience", "epochs": 3},
    )
    arrays = np.load(config["data"]["path"])

    def optimize(model):
        optimizer = torch.optim.AdamW(model.parameters(), 0.1, eps=1e-5)
        return optimizer, torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.7)

    def build():
        return nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 2))

    y = torch.from_numpy(arrays["y"])
    losses, model, logits = plain_loop(
        arrays["x"], y, 7, 30, build, optimize, nn.CrossEntropyLoss(), clip=0.5, patience=3
    )
    assert len(losses) < 30
    metrics = assert_follows(train(config, tmp_path / "run", stack=False), losses, model)
    assert metrics["test/accuracy"] == pytest.approx(accuracy_score(y[TEST], logits.argmax(1)))
    assert metrics["test/auroc"] == pytest.approx(roc_auc_score(y[TEST], logits.softmax(1)[:, 1]))


def test_regression_where_accumulating_equals_a_larger_batch(tmp_path):
    x = np.load(blobs(tmp_path)["path"])["x"]
    y = x @ np.arange(6) / 5 + 0.5
    np.savez(tmp_path / "line.npz", x=x, y=y)
    data = {"use": "arrays", "path": str(tmp_path / "line.npz")}
    config = small(
        tmp_path, data=data, precision="float64", validation="fixed", metrics=["r2"], batch_size=8, accumulate=5
    )
    config["optimizer"] = {"use": "sgd", "lr": 0.05, "momentum": 0.9}

    class InTargetUnits(nn.Module):
        def forward(self, outputs):
            return outputs[:, 0] * y[TRAIN].std() + y[TRAIN].mean()

    def build():
        return nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 1), InTargetUnits())

    def optimize(model):
        return torch.optim.SGD(model.parameters(), 0.05 / y[TRAIN].var(), momentum=0.9), None  # as in standard units

    losses, model, values = plain_loop(x, torch.from_numpy(y), 0, 4, build, optimize, nn.MSELoss(), batch_size=40)
    metrics = assert_follows(train(config, tmp_path / "run", stack=False), losses, model)
    assert metrics["test/r2"] == pytest.approx(r2_score(y[TEST], values))
