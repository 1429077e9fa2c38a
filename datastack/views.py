"""Views that choose, order and combine rows. They copy no samples, and a stack of them is one index array."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from datastack.dataset import (
    ArrayDataset,
    Dataset,
    Indices,
    View,
    as_indices,
    as_labels,
    checked_positions,
    stack,
    subset,
)
from datastack.errors import DatastackError
from datastack.splits import split_indices


class Joined(Dataset):
    def __init__(self, parts: Sequence[Dataset]):
        self.parts = parts
        self.starts = np.cumsum([0, *map(len, parts)])
        self.labels = _joined_labels(parts)
        self.in_memory = all(part.in_memory for part in parts)

    def samples(self, indices: Indices) -> Any:
        rows = checked_positions(as_indices(indices), len(self))
        owners = self.starts.searchsorted(rows, "right") - 1
        order = owners.argsort(kind="stable")
        pieces = [
            self.parts[owner].samples(rows[owners == owner] - self.starts[owner])
            for owner in np.unique(owners).tolist() or [0]
        ]
        if len(pieces) == 1:
            return pieces[0]
        if all(isinstance(piece, np.ndarray) and piece.shape[1:] == pieces[0].shape[1:] for piece in pieces):
            return np.concatenate(pieces).take(order.argsort(), 0)
        by_part = [sample for piece in pieces for sample in piece]
        return stack([by_part[position] for position in order.argsort()])


def shuffle(dataset: Dataset, seed: int) -> Dataset:
    """All rows in one fixed random order."""
    return subset(dataset, shuffled_positions(len(dataset), seed))


def shuffled_positions(rows: int, seed: int) -> np.ndarray:
    return np.random.default_rng(seed).permutation(rows)


def split(
    dataset: Dataset, shares: Mapping[str, float], seed: int = 0, *, stratify: bool = False, groups: Any = None
) -> dict[str, Dataset]:
    """Disjoint random parts that together hold every row. `split_indices` has the rules."""
    parts = split_indices(len(dataset), shares, seed, dataset.labels if stratify else None, groups)
    return {name: subset(dataset, rows) for name, rows in parts.items()}


def join(datasets: Iterable[Dataset]) -> Dataset:
    """The rows of all datasets, one dataset after another."""
    given = list(datasets)
    if not given:
        raise DatastackError("There are no datasets to join.")
    parts = [part for part in given if len(part)] or given[:1]
    if len(parts) == 1:
        return parts[0]
    views = [_as_view(part) for part in parts]
    if all(view.base is views[0].base for view in views):
        return View(views[0].base, np.concatenate([view.indices for view in views]), _joined_labels(parts))
    return Joined(parts)


def with_labels(dataset: Dataset, labels: Any) -> Dataset:
    """The same samples under other targets, one per row."""
    if isinstance(dataset, ArrayDataset):
        return ArrayDataset(dataset.x, labels)
    view = _as_view(dataset)
    return View(view.base, view.indices, as_labels(labels, len(dataset)))


def in_memory(dataset: Dataset) -> ArrayDataset:
    """All rows loaded into one array. A dataset that already is one is returned as it is."""
    if isinstance(dataset, ArrayDataset) and dataset.in_memory:
        return dataset
    x = dataset.samples(np.arange(len(dataset)))
    if not isinstance(x, np.ndarray):
        x = np.fromiter(x, dtype=object, count=len(x))
    return ArrayDataset(x, dataset.labels)


def _as_view(dataset: Dataset) -> View:
    return dataset if isinstance(dataset, View) else View(dataset, np.arange(len(dataset)))


def _joined_labels(parts: Sequence[Dataset]) -> np.ndarray:
    first = parts[0].labels
    for part in parts[1:]:
        # numpy would turn the label 7 into "7", which then matches nothing that asks for 7.
        if part.labels.shape[1:] != first.shape[1:] or isinstance(part.labels[0], str) != isinstance(first[0], str):
            raise DatastackError(
                f"Datasets with labels as different as {first[:1].tolist()[0]!r} and {part.labels[:1].tolist()[0]!r} "
                "cannot be joined. Map the labels of one to the other's kind first."
            )
    return np.concatenate([part.labels for part in parts])
