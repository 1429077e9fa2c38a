"""A project whose training a test can hold after any epoch."""

from support.runs import blobs, events, small, sweep, train, write_config
from support.waiting import wait_until

PLUGIN = """
import os, time
from pathlib import Path
import numpy as np, torch, mlgym
from parts.layers import hidden

@mlgym.register("model", "shipped")
def shipped(data: mlgym.DataSpec, sizes: Path):
    width = int((sizes / "width").read_text())
    return torch.nn.Sequential(hidden(data.n_features, width), torch.nn.Linear(width, data.n_outputs))

@mlgym.register("checkpointing", "gated")
def gated(scores, gates: str):
    '''Holds training at the end of an epoch, before it is logged, for as long as a file has its number.'''
    while Path(gates, str(len(scores))).exists():
        Path(gates, f"held-{len(scores)}-{os.getpid()}").write_text(__file__)
        time.sleep(0.05)
    return []
"""
LAYERS = """
from torch import nn
def hidden(inputs, width):
    return nn.Sequential(nn.Linear(inputs, width), nn.Tanh(), nn.Dropout(0.2))
"""


class Project:
    """Plugins in two folders, and data and a model's folder by relative paths."""

    def __init__(self, folder, storage):
        self.folder, self.gates, self.storage = folder / "project", folder / "gates", storage
        for name, text in {"gated.py": PLUGIN, "parts/layers.py": LAYERS, "../sizes/width": "8"}.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        self.gates.mkdir()
        self.out = folder / "run"

    def config(self, **changes):
        settings = {
            "plugins": ["gated.py"],
            "data": blobs(self.folder) | {"path": "blobs.npz"},
            "model": {"use": "shipped", "sizes": "../sizes"},
            "optimizer": {"use": "adam", "lr": sweep(0.01, 0.03)},
            "checkpointing": {"use": "gated", "gates": str(self.gates)},
            "epochs": 6,
            "checkpoint_seconds": 0,
            "storage": self.storage,
        }
        return write_config(self.folder, small(self.folder, **settings | changes))

    def hold(self, epoch):
        (self.gates / str(epoch)).touch()

    def release(self, epoch):
        (self.gates / str(epoch)).unlink()

    def held(self, epoch, count=1):
        """The training processes that have reached a gate."""
        wait_until(lambda: len(list(self.gates.glob(f"held-{epoch}-*"))) >= count)
        return [int(file.name.rpartition("-")[2]) for file in self.gates.glob(f"held-{epoch}-*")]

    def local(self, config, **options):
        return train(config, self.out.with_name("local"), overrides={"storage": None}, **options)


def notes(folder):
    return "\n".join(event["text"] for event in events(folder, "note"))
