"""Views that choose, order and combine rows. They copy no samples, and a stack of them is one index array."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from datastack.dataset import ArrayDataset, Dataset, Indices, as_indices, as_labels, stack
from datastack.errors import DatastackError
from datastack.splits import split_indices


class View(Dataset):
    """The rows of `base` at `indices`, under their own labels or under new ones. `base` is never a `View`."""

    def __init__(self, base: Dataset, indices: np.ndarray, new_labels: np.ndarray | None = None):
        self.base, self.indices, self.new_labels = base, indices, new_labels
        self.in_memory = base.in_memory

    @cached_property
    def labels(self) -> np.ndarray:  # type: ignore[override]
        return self.base.labels[self.indices] if self.new_labels is None else self.new_labels

    def samples(self, indices: Indices) -> Any:
        return self.base.samples(self.indices.take(as_indices(indices)))

    def __len__(self) -> int:
        return len(self.indices)


class Joined(Dataset):
    def __init__(self, parts: Sequence[Dataset]):
        self.parts = parts
        self.starts = np.cumsum([0, *map(len, parts)])
        self.labels = _joined_labels(parts)
        self.in_memory = all(part.in_memory for part in parts)

    def samples(self, indices: Indices) -> Any:
        rows = _positions(as_indices(indices), len(self))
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


def subset(dataset: Dataset, indices: Indices | slice) -> Dataset:
    """The rows at these positions, in this order. A slice or a mask of one bool per row does as well."""
    chosen = np.arange(*indices.indices(len(dataset))) if isinstance(indices, slice) else np.asarray(indices)
    if chosen.dtype == bool and chosen.shape == (len(dataset),):
        chosen = np.flatnonzero(chosen)
    try:
        rows = _positions(as_indices(chosen), len(dataset))
    except IndexError as error:
        raise DatastackError(str(error)) from None
    if not isinstance(dataset, View):
        return View(dataset, rows)
    return View(dataset.base, dataset.indices[rows], None if dataset.new_labels is None else dataset.new_labels[rows])


def shuffle(dataset: Dataset, seed: int) -> Dataset:
    """All rows in one fixed random order."""
    return subset(dataset, np.random.default_rng(seed).permutation(len(dataset)))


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


def _positions(indices: np.ndarray, rows: int) -> np.ndarray:
    """A checked copy, with negative positions counted from the end."""
    if indices.ndim != 1:
        raise IndexError(f"Row positions must be a flat list, not of shape {indices.shape}.")
    if (outside := indices[(indices >= rows) | (indices < -rows)]).size:
        raise IndexError(f"There is no row {outside[0]} in a dataset of {rows:,} rows.")
    return indices.astype(np.intp) % max(rows, 1)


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
