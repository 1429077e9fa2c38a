"""The sweeps that are timed. MLgym gets a config, and the peers get the same rows and settings as arrays."""

import itertools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import mlgym

NAMES = ("small", "medium", "single")


@dataclass(frozen=True)
class Workload:
    epochs: int
    batch_size: int
    hidden: list[int] | None  # of a DAE, or None for the convolutional net
    rates: list[float]
    decays: list[float] = field(default_factory=lambda: [0.0])
    rest_weights: list[float] = field(default_factory=lambda: [0.1])
    seeds: list[int] = field(default_factory=lambda: [0])

    @property
    def jobs(self) -> list[tuple[float, float, float, int]]:
        return list(itertools.product(self.rates, self.decays, self.rest_weights, self.seeds))

    def config(self, rows: Path) -> dict[str, Any]:
        config = {
            "seed": {"sweep": self.seeds},
            "epochs": self.epochs,
            "batch_size": self.batch_size,
            "data": {"use": "arrays", "path": str(rows)},
            "preprocess": [{"use": "standardize", "per": "all"}],
            "optimizer": {"use": "adam", "lr": {"sweep": self.rates}, "weight_decay": {"sweep": self.decays}},
            "metrics": ["auroc", "aupr", "f1"],
            "select": "val/auroc",
            "validation": {"use": "holdout", "val": 0.2, "test": 0},
        }
        if self.hidden is None:
            return config | {"model": "conv_net"}
        loss = {"use": "dae", "rest_weight": {"sweep": self.rest_weights}}
        return config | {"model": {"use": "dae", "hidden": self.hidden}, "loss": loss}


def workload(name: str, gpu: bool) -> Workload:
    rates, decays, weights = [1e-2, 3e-3, 1e-3, 3e-4], [0.0, 1e-6, 1e-5, 1e-4], [0.01, 0.03, 0.1, 0.3]
    if name == "small":
        return Workload(100 if gpu else 10, 64, [50, 25, 12], rates, decays, weights, list(range(16 if gpu else 4)))
    if name == "medium" and gpu:
        return Workload(30, 128, [256, 128], rates, decays, weights, [0, 1])
    if name == "medium":
        return Workload(2, 128, [256, 128], rates[1:3], decays[::2], weights[2:3], [0, 1])
    return Workload(1, 50, None, [1e-3])


def write_rows(name: str, folder: Path) -> Path:
    """Also writes the split that MLgym will make, for the peers."""
    from datastack import default_storage
    from mlgym.core.registry import components
    from mlgym.data.prepare import as_data
    from mlgym.data.validators import holdout

    if name == "small":  # inliers lie near one 8-dimensional plane, and the rest near others
        rng = np.random.default_rng(0)
        plane = rng.integers(4, size=10_240)
        bases = rng.normal(size=(100, 8)) + 0.3 * rng.normal(size=(4, 100, 8))
        x = np.einsum("nfk,nk->nf", bases[plane], rng.normal(size=(10_240, 8))) + rng.normal(size=(10_240, 100))
        x, y = x.astype(np.float32), (plane == 0).astype(np.int64)
    else:
        data: mlgym.Data = components()["data/fashion_mnist" if name == "medium" else "data/mnist"].factory(
            default_storage()
        )
        x, y = data.rows.take(data.splits["train"])
        y = (y == 7).astype(np.int64) if name == "medium" else y.astype(np.int64)
    (fold,) = holdout(as_data((x, y)), val=0.2, test=0)
    np.savez(folder / "split.npz", train=fold.train, val=fold.val)
    np.savez(folder / "rows.npz", x=x, y=y)
    return folder / "rows.npz"
