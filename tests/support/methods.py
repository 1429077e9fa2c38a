"""A model, a loss with named terms, callbacks, and the plain PyTorch loop that says what they should give."""

import copy
from types import SimpleNamespace

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import mlgym

TRAIN, VAL, TEST = np.arange(90), np.arange(90, 120), np.arange(120, 150)
BATCH, EPOCHS, RATE = 8, 5, 0.02


def rows():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=150)
    return rng.normal(size=(150, 6)) + rng.normal(size=(2, 6))[y] * 0.7, y


def splits():
    x, y = rows()
    return {"train": (x[TRAIN], y[TRAIN]), "val": (x[VAL], y[VAL]), "test": (x[TEST], y[TEST])}


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(6, 5), nn.BatchNorm1d(5), nn.Tanh())
        self.head = nn.Linear(5, 2)

    def forward(self, x):
        code = self.body(x)
        return {"logits": self.head(code), "code": code}


class Loss(nn.Module):
    def __init__(self, beta: mlgym.PerMember = 0.1):
        super().__init__()
        self.beta, self.gain = beta, 1.0

    def forward(self, predictions, batch):
        error = functional.cross_entropy(predictions["logits"], batch.y, reduction="none")
        size = predictions["code"].square().sum(1)
        return {"loss": self.gain * error + self.beta * size, "error": error, "size": size.mean()}


class Anneal:
    def __init__(self, length: int = 3):
        self.length = length

    def on_epoch_start(self, job):
        job.loss.beta = 0.1 * min(1.0, job.epoch / self.length)
        job.loss.gain = 1 + 1 / job.epoch


class Unfreeze:
    def __init__(self, at: int = 3):
        self.at = at

    def on_epoch_start(self, job):
        job.model.body.requires_grad_(job.epoch >= self.at)


class FixedStatistics:
    def __init__(self, at: int = 3):
        self.at = at

    def on_epoch_start(self, job):
        if job.epoch == self.at:
            job.model.body[1].eval()


class Average:
    """Keeps a copy of the model, and swaps it in at the end."""

    def on_train_start(self, job):
        self.job, self.mean, self.count = job, copy.deepcopy(job.model), 0

    def on_epoch_end(self, job):
        self.count += 1
        for mean, now in zip(self.mean.parameters(), self.job.model.parameters(), strict=True):
            mean += (now - mean) / self.count

    def on_train_end(self, job):
        for mean, now in zip(self.mean.parameters(), job.model.parameters(), strict=True):
            now.copy_(mean)


class Slow:
    """Decides from the scores: it cuts the rate, shrinks a layer, and stops."""

    def __init__(self, at: int = 4):
        self.at, self.seen = at, []

    def on_epoch_start(self, job):
        job.optimizers[0].param_groups[0]["lr"] *= min(1.0, job.metrics.get("val/error", 1.0))

    def on_epoch_end(self, job):
        self.seen.append(job.metrics["train/size"])
        job.model.head.weight.mul_(1 - 0.01 * sum(self.seen))
        job.model.head.bias.add_(job.model.head.bias.grad)
        if job.epoch == self.at:
            job.stop()


CALLBACKS = {kind.__name__: kind for kind in (Anneal, Unfreeze, FixedStatistics, Average, Slow)}


def register():
    for kind, name, factory in [("data", "parts", splits), ("model", "net", Net), ("loss", "terms", Loss)]:
        mlgym.register(kind, name)(factory)
    for name, factory in CALLBACKS.items():
        mlgym.register("callback", name)(factory)


def config(**changes):
    return {
        "epochs": EPOCHS,
        "batch_size": BATCH,
        "precision": "float64",
        "data": "parts",
        "preprocess": [],
        "model": "net",
        "loss": "terms",
        "optimizer": {"use": "adam", "lr": RATE},
    } | changes


def plain_loop(seed, callbacks, first_selectable=1):
    """Each epoch's scores, the selected epoch, and the test loss."""
    x, y = map(torch.from_numpy, rows())
    torch.manual_seed(seed)
    model, loss = Net().double(), Loss()
    optimizer = torch.optim.Adam(model.parameters(), lr=RATE)
    stopped = []
    job = SimpleNamespace(model=model, loss=loss, optimizers=[optimizer], epoch=0, metrics={})
    job.stop = lambda: stopped.append(True)

    @torch.no_grad()
    def call(hook):
        for callback in callbacks:
            getattr(callback, hook, lambda job: None)(job)

    def terms(positions):
        return {name: v.mean() for name, v in loss(model(x[positions]), SimpleNamespace(y=y[positions])).items()}

    history, states = [], []
    call("on_train_start")
    while job.epoch < EPOCHS and not stopped:
        job.epoch += 1
        model.train()
        call("on_epoch_start")
        order, scores = np.random.default_rng([seed, 2, job.epoch]).permutation(len(TRAIN)), {}
        for start in range(0, len(order), BATCH):
            batch = order[start : start + BATCH]
            optimizer.zero_grad()
            found = terms(batch)
            found["loss"].backward()
            optimizer.step()
            for name, value in found.items():
                scores[f"train/{name}"] = scores.get(f"train/{name}", 0) + value.item() * len(batch) / len(order)
        model.eval()
        job.metrics = scores | {f"val/{name}": value.item() for name, value in terms(VAL).items()}
        history.append(job.metrics)
        states.append(copy.deepcopy((model.state_dict(), loss.beta, loss.gain)))
        call("on_epoch_end")
    best = min(range(min(first_selectable, len(history)) - 1, len(history)), key=lambda i: history[i]["val/loss"])
    weights, loss.beta, loss.gain = states[best]
    model.load_state_dict(weights)
    call("on_train_end")
    return history, best + 1, terms(TEST)["loss"].item()
