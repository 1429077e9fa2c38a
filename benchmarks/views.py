"""A shuffled batch through five stacked views, against a DataLoader over five nested `Subset`s and a plain array.

Run: python benchmarks/views.py
"""

import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Subset, TensorDataset

import datastack as ds

WORKLOADS = [(100_000, 100, 64), (60_000, 784, 128)]  # rows, features, batch size
REPEATS = 7


def compare(rows: int, features: int, batch_size: int) -> dict[str, float]:
    """CPU seconds per batch, as tensors, over a shuffled epoch. The best of several turns."""
    rng = np.random.default_rng(0)
    x, y = rng.random((rows, features), np.float32), rng.integers(10, size=rows)
    steps: list[Callable[[ds.Dataset], ds.Dataset]] = [
        lambda d: ds.shuffle(d, 0),
        lambda d: ds.split(d, {"train": 0.9, "test": 0.1}, stratify=True)["train"],
        lambda d: ds.filter_labels(d, range(9)),
        lambda d: ds.subset(d, np.arange(len(d) - 100)),
        lambda d: ds.shuffle(d, 1),
    ]
    view: Any = ds.ArrayDataset(x, y)
    nested: Any = TensorDataset(torch.from_numpy(x), torch.from_numpy(y))
    for step in steps:
        positions = step(ds.ArrayDataset(np.arange(len(view)), view.labels))
        view, nested = step(view), Subset(nested, np.asarray(positions).tolist())
    assert np.array_equal(view[17][0], nested[17][0])
    plain_x, plain_y = view.take(np.arange(len(view)))

    def epoch(take: Callable[[np.ndarray], tuple[Any, Any]]) -> Iterable[Any]:
        order = rng.permutation(len(view))
        for start in range(0, len(order), batch_size):
            samples, targets = take(order[start : start + batch_size])
            yield torch.from_numpy(samples), torch.from_numpy(targets)

    contenders = {
        "five views": lambda: epoch(view.take),
        "DataLoader over Subsets": lambda: DataLoader(nested, batch_size, shuffle=True),
        "array, x[i]": lambda: epoch(lambda i: (plain_x[i], plain_y[i])),
        "array, x.take(i)": lambda: epoch(lambda i: (plain_x.take(i, 0), plain_y.take(i))),
    }
    best = dict.fromkeys(contenders, np.inf)
    for _ in range(REPEATS):
        for name, batches in contenders.items():
            start = time.process_time()
            count = sum(1 for _ in batches())
            best[name] = min(best[name], (time.process_time() - start) / count)
    return best


if __name__ == "__main__":
    torch.set_num_threads(1)
    for workload in WORKLOADS:
        print("{:,} rows of {} features, batches of {}".format(*workload))
        seconds = compare(*workload)
        for name, value in seconds.items():
            print(f"  {name:<24}{value * 1e6:8.1f} µs  {value / seconds['five views']:6.2f}× the views' time")
