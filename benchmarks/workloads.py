"""The sweeps that are timed. MLgym gets a config, and the peers get the same rows and each job's settings."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import mlgym

NAMES = ("small", "search", "gru", "lstm", "transformer", "conv1d", "medium", "single")
FEATURES, CLASSES = 8, 3  # of a sequence


class Shape(NamedTuple):
    batch_size: int
    layers: int  # hidden or recurrent ones
    width: int
    length: int  # of a sequence
    heads: int
    kernel: int
    encoder: list[int]  # of the small workload


# The last is kept out of tuning. Once it has been tuned to, add another.
SHAPES = [
    Shape(32, 1, 32, 15, 4, 3, [50, 25, 12]),
    Shape(48, 2, 40, 12, 2, 5, [40, 16]),
    Shape(40, 1, 24, 20, 3, 7, [64, 20]),
    Shape(36, 1, 36, 18, 6, 5, [60, 30, 10]),
]


@dataclass(frozen=True)
class Workload:
    name: str
    settings: dict[str, Any]  # of the config
    peers: tuple[str, ...] = ("loop",)
    length: int = 0  # of a sequence

    def config(self, rows: Path) -> dict[str, Any]:
        return {
            "data": {"use": "arrays", "path": str(rows)},
            "preprocess": [{"use": "standardize", "per": "all"}],
            "metrics": ["auroc", "aupr", "f1"],
            "select": "val/auroc",
            "validation": {"use": "holdout", "val": 0.2, "test": 0},
            **self.settings,
        }

    def one_job(self) -> "Workload":
        """With the middle value of each sweep, and enough epochs that the steps are most of its time."""
        settings = {key: _middle(value) for key, value in self.settings.items() if key != "search"}
        epochs = settings["epochs"] * (1 if self.name in ("medium", "single") else 5)
        return replace(self, settings=settings | {"epochs": epochs}, peers=("loop",))


def _middle(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_middle, value))
    if not isinstance(value, dict):
        return value
    if isinstance(values := value.get("sweep"), list):
        return values[len(values) // 2]
    if values:
        return type(value["stop"])((value["start"] + value["stop"]) / 2)
    return {key: _middle(item) for key, item in value.items()}


def _grid(rates: list[float], decays: list[float], seeds: int) -> dict[str, Any]:
    optimizer = {"use": "adam", "lr": {"sweep": rates}, "weight_decay": {"sweep": decays}}
    return {"optimizer": optimizer, "seed": {"sweep": list(range(seeds))}}


def _dae(hidden: list[int], rest_weights: list[float]) -> dict[str, Any]:
    """The thesis's model, with the numbers that the peers have."""
    model = {"use": "dae", "hidden": hidden, "boundary": 0.5, "standardize": False, "fit_boundary": False}
    loss = {"use": "dae", "rest_weight": {"sweep": rest_weights}, "class_weight": 0.1, "boundary_weight": 0.01}
    return {"model": model, "loss": loss | {"margin": 1, "score_ratio": False}, "sampler": "shuffled"}


def _search(shape: Shape) -> dict[str, Any]:
    width = {"sweep": "log", "start": 16, "stop": 128, "integers": True}
    dropout = {"sweep": "linear", "start": 0.0, "stop": 0.5}
    lr, decay = ({"sweep": "log", "start": start, "stop": stop} for start, stop in ((3e-4, 3e-2), (1e-6, 1e-3)))
    return {
        "epochs": 10,
        "batch_size": shape.batch_size,
        "model": {"use": "mlp", "hidden": [width] * shape.layers, "dropout": dropout},
        "optimizer": {"use": "adam", "lr": lr, "weight_decay": decay},
        "search": {"use": "random", "trials": 160},
    }


def _sequence_model(name: str, shape: Shape) -> dict[str, Any]:
    if name == "transformer":
        return {"use": "transformer", "width": shape.width, "heads": shape.heads, "dropout": 0.1}
    if name == "conv1d":
        return {"use": "convolutions", "width": shape.width, "kernel": shape.kernel}
    layers = {"layers": shape.layers, "dropout": 0.1} if shape.layers > 1 else {}
    return {"use": "recurrent", "kind": name.upper(), "width": shape.width, **layers}


def workload(name: str, gpu: bool, shape: Shape = SHAPES[0]) -> Workload:
    rates, decays, weights = [1e-2, 3e-3, 1e-3, 3e-4], [0.0, 1e-6, 1e-5, 1e-4], [0.01, 0.03, 0.1, 0.3]
    if name == "small":
        settings = _dae(shape.encoder, weights) | _grid(rates, decays, 16 if gpu else 4)
        peers = ("lightning", "loop") if gpu else ("jax", "lightning", "loop")
        return Workload(name, settings | {"epochs": 100 if gpu else 10, "batch_size": 64}, peers)
    if name == "medium":
        grid = _grid(rates, decays, 2) if gpu else _grid(rates[1:3], decays[::2], 2)
        settings = _dae([256, 128], weights if gpu else [0.1]) | grid
        return Workload(name, settings | {"epochs": 30 if gpu else 2, "batch_size": 128}, ("lightning", "loop"))
    if name == "single":
        settings = {"model": {"use": "conv_net"}, "epochs": 1, "batch_size": 50} | _grid([1e-3], [0.0], 1)
        return Workload(name, settings, ("lightning", "loop"))
    if name == "search":
        return Workload(name, _search(shape))
    settings = {
        "plugins": [str(Path(__file__).with_name("sequence_models.py"))],
        "model": _sequence_model(name, shape) | {"inputs": FEATURES, "classes": CLASSES},
        "epochs": 8,
        "batch_size": shape.batch_size,
    }
    return Workload(name, settings | _grid(rates, decays, 3), length=shape.length)


def _rows(work: Workload) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    if work.name == "small":  # inliers lie near one 8-dimensional plane, and the rest near others
        plane = rng.integers(4, size=10_240)
        bases = rng.normal(size=(100, 8)) + 0.3 * rng.normal(size=(4, 100, 8))
        x = np.einsum("nfk,nk->nf", bases[plane], rng.normal(size=(10_240, 8))) + rng.normal(size=(10_240, 100))
        return x.astype(np.float32), (plane == 0).astype(np.int64)
    if work.name in ("medium", "single"):
        from datastack import default_storage
        from mlgym.core.registry import components

        factory = components()["data/fashion_mnist" if work.name == "medium" else "data/mnist"].factory
        data: mlgym.Data = factory(default_storage())
        x, y = data.rows.take(data.splits["train"])
        return x, (y == 7).astype(np.int64) if work.name == "medium" else y.astype(np.int64)
    x = rng.normal(size=(4000, work.length, FEATURES) if work.length else (4000, 30))
    features = x.mean(1) * work.length**0.5 if work.length else x
    scores = np.tanh(features @ rng.normal(size=(features.shape[1], 8)) / 3) @ rng.normal(size=(8, CLASSES))
    return x.astype(np.float32), (scores + 0.5 * rng.normal(size=scores.shape)).argmax(1)


def write_rows(work: Workload, folder: Path) -> Path:
    """Also writes the split that MLgym will make, for the peers."""
    from mlgym.data.prepare import as_data
    from mlgym.data.validators import holdout

    x, y = _rows(work)
    (fold,) = holdout(as_data((x, y)), val=0.2, test=0)
    np.savez(folder / "split.npz", train=fold.train, val=fold.val)
    np.savez(folder / "rows.npz", x=x, y=y)
    return folder / "rows.npz"
