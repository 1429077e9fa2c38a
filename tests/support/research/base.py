"""Idioms of research code, each as the parts that a plain PyTorch loop would be given."""

import functools
import inspect
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

import mlgym

FEATURES, WIDTH, CLASSES = 6, 8, 3


@dataclass
class Idiom:
    parts: dict
    draws: bool = False  # random numbers, which a loop of its own would draw otherwise


IDIOMS = {}


def idiom(kind="model", draws=False, **others):
    """Add an idiom whose `kind` of part is the decorated one. Other kinds may be given by keyword."""

    def add(part):
        IDIOMS[part.__name__] = Idiom({"model": Net, **others, kind: part}, draws)
        return part

    return add


def splits():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(176, FEATURES)).astype("float32")
    y = (x[:, 0] * x[:, 1] + x[:, 2] > 0).astype(int) + (x[:, 3] > 0.7)
    return {"train": (x[:116], y[:116]), "val": (x[116:146], y[116:146]), "test": (x[146:], y[146:])}


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(FEATURES, WIDTH), nn.Linear(WIDTH, CLASSES)
        self.setup()

    def setup(self):
        pass

    def features(self, x):
        return self.body(x).tanh()

    def forward(self, x):
        return self.head(self.features(x))


class EpochCallback(torch.optim.lr_scheduler.LRScheduler):
    """Tells the model that an epoch has ended, as a training framework's callback would."""

    def __init__(self, optimizer, model):
        self.notify = model.end_epoch
        super().__init__(optimizer)

    def get_lr(self):
        if self.last_epoch > 0:
            with torch.no_grad():
                self.notify(self.last_epoch)
        return [group["lr"] for group in self.optimizer.param_groups]

    def state_dict(self):
        return {"last_epoch": self.last_epoch}


each_epoch = functools.partial(idiom, scheduler=EpochCallback)


def cross_entropy(predictions, batch):
    return F.cross_entropy(predictions["logits"], batch.y, reduction="none") + predictions.get("penalty", 0.0)


def takes_model(part):
    return isinstance(part, type) and "model" in inspect.signature(part.__init__).parameters


def config_of(name, rates):
    """Registers the idiom's parts. An epoch has eight batches, of which the last is short."""
    mlgym.register("data", "three_splits")(splits)
    config = {"epochs": 6, "batch_size": 16, "precision": "float64", "select": "val/loss"}
    config |= {"data": "three_splits", "validation": "given", "optimizer": {"use": "adam"}}
    for kind, part in {"loss": cross_entropy, **IDIOMS[name].parts}.items():
        mlgym.register(kind, "research")(part)
        config[kind] = {"use": "research"} | ({"model": {"ref": "model"}} if takes_model(part) else {})
    config["optimizer"]["lr"] = rates
    return config
