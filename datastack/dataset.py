"""The base of every dataset, the two that hold data (arrays, a user's dataset), and the view that indexing gives."""

import mmap
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from datastack.errors import DatastackError
from datastack.fingerprints import fingerprint_rows

Indices = np.ndarray | Sequence[int]
CHUNK_BYTES = 4 << 20


class Dataset(ABC):
    """Rows of (sample, target), read-only and loaded on demand.

    A subclass provides `labels` and `samples`. Wrap anything else with `wrap`.
    """

    labels: np.ndarray
    """One target per row. Reading them loads no samples."""

    in_memory: bool = False
    """Whether all samples come from arrays in RAM, and none from a memory map, a file or a wrapped dataset."""

    @abstractmethod
    def samples(self, indices: Indices) -> Any:
        """These rows' samples as one fresh array, or as a list where they are not arrays of one shape."""

    def take(self, indices: Indices) -> tuple[Any, np.ndarray]:
        """The samples and the targets of these rows."""
        indices = as_indices(indices)
        return self.samples(indices), self.labels[indices]

    def chunks(self) -> Iterator[Any]:
        """All samples in order, a few megabytes at a time."""
        if not len(self):
            return
        first = self.samples([0])
        rows = max(1, CHUNK_BYTES // max(1, first.nbytes)) if isinstance(first, np.ndarray) else 64
        for start in range(0, len(self), rows):
            yield self.samples(np.arange(start, min(start + rows, len(self))))

    def fingerprint(self) -> str:
        """A hash of the samples and targets, the same for equal rows wherever they come from."""
        return fingerprint_rows(self.chunks(), self.labels)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: Any) -> Any:
        """One row as (sample, target). A slice, mask or array of positions gives a view."""
        if isinstance(index, int | np.integer):
            target = self.labels[index].copy() if self.labels.ndim > 1 else self.labels[index]
            return self.samples([int(index) % len(self)])[0], target
        # scikit-learn asks for `rows[positions, ...]`.
        return subset(self, index[0] if isinstance(index, tuple) and index[-1] is Ellipsis else index)

    def __getitems__(self, indices: Indices) -> list[tuple[Any, Any]]:
        """The batched path of torch's DataLoader."""
        return list(zip(*self.take(indices), strict=True))

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        samples = (sample for chunk in self.chunks() for sample in chunk)
        return zip(samples, self.labels.copy(), strict=True)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The number of rows, then the shape of the first sample."""
        return (len(self), *getattr(self.samples(np.arange(min(1, len(self)))), "shape", ())[1:])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """All samples, so that scikit-learn takes a dataset as its `X`."""
        return np.asarray(self.samples(np.arange(len(self))), dtype=dtype)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self):,} rows>"


class ArrayDataset(Dataset):
    """Samples `x` with targets `y`. `x` is not copied, and may be a memory map."""

    def __init__(self, x: Any, y: Any):
        self.x: np.ndarray = np.asarray(x)
        if self.x.ndim == 0:
            raise DatastackError("The samples must be an array with one entry per row, not a single value.")
        self.labels = as_labels(y, len(self.x))
        self.in_memory = not _is_mapped(self.x)
        # `take` is the quickest, but first copies the whole of any other array.
        self._can_take = self.x.flags.c_contiguous and self.x.flags.aligned

    def samples(self, indices: Indices) -> Any:
        indices = as_indices(indices)
        return self.x.take(indices, 0) if self._can_take else np.ascontiguousarray(self.x[indices])


class Wrapped(Dataset):
    def __init__(self, items: Any, labels: Any = None):
        self.items = items
        if labels is not None:
            self.labels = as_labels(labels, len(items))

    @cached_property
    def labels(self) -> np.ndarray:  # type: ignore[override]
        return as_labels([np.asarray(self._item(index)[1]) for index in range(len(self))], len(self))

    def samples(self, indices: Indices) -> Any:
        rows = range(len(self))
        return stack([self._item(rows[index])[0] for index in as_indices(indices).tolist()])

    def __len__(self) -> int:
        return len(self.items)

    def _item(self, index: int) -> Sequence[Any]:
        item = self.items[index]
        if not isinstance(item, tuple | list) or len(item) < 2:
            raise DatastackError(f"Row {index} of the dataset is a {type(item).__name__}, not (sample, target).")
        return item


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


def subset(dataset: Dataset, indices: Indices | slice) -> Dataset:
    """The rows at these positions, in this order. A slice or a mask of one bool per row does as well."""
    chosen = np.arange(*indices.indices(len(dataset))) if isinstance(indices, slice) else np.asarray(indices)
    if chosen.dtype == bool and chosen.shape == (len(dataset),):
        chosen = np.flatnonzero(chosen)
    try:
        rows = checked_positions(as_indices(chosen), len(dataset))
    except IndexError as error:
        raise DatastackError(str(error)) from None
    if not isinstance(dataset, View):
        return View(dataset, rows)
    return View(dataset.base, dataset.indices[rows], None if dataset.new_labels is None else dataset.new_labels[rows])


def wrap(dataset: Any, labels: Any = None) -> Dataset:
    """Adopt anything with `len` and `[i] -> (sample, target)`. Without `labels`, one pass reads them when needed."""
    if isinstance(dataset, Dataset) and labels is None:
        return dataset
    if not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")):
        raise DatastackError(f"A dataset needs __len__ and __getitem__, which {type(dataset).__name__} lacks.")
    return Wrapped(dataset, labels)


def stack(samples: list[Any]) -> Any:
    """One array where the samples are numbers, arrays or tensors of one shape. Otherwise the list as it is."""
    if not samples:
        return np.empty(0, np.float32)
    if all(hasattr(sample, "__array__") or isinstance(sample, int | float) for sample in samples):
        arrays = [np.asarray(sample) for sample in samples]
        if len({array.shape for array in arrays}) == 1:
            return np.stack(arrays)
    return samples


def as_indices(indices: Any) -> np.ndarray:
    positions = np.asarray(indices)
    if positions.dtype.kind in "iu":
        return positions
    if positions.size:
        raise DatastackError(f"Row positions must be whole numbers, not {positions.dtype}.")
    return positions.astype(np.intp)


def checked_positions(indices: np.ndarray, rows: int) -> np.ndarray:
    """A checked copy, with negative positions counted from the end."""
    if indices.ndim != 1:
        raise IndexError(f"Row positions must be a flat list, not of shape {indices.shape}.")
    if (outside := indices[(indices >= rows) | (indices < -rows)]).size:
        raise IndexError(f"There is no row {outside[0]} in a dataset of {rows:,} rows.")
    return indices.astype(np.intp) % max(rows, 1)


def as_labels(labels: Any, rows: int) -> np.ndarray:
    try:
        array = np.asarray(labels)
    except ValueError as error:
        raise DatastackError("The targets differ in shape from row to row.") from error
    if array.shape[:1] != (rows,):
        raise DatastackError(f"There are {rows:,} samples, but the targets have the shape {array.shape}.")
    return array


def _is_mapped(array: Any) -> bool:
    while isinstance(array, np.ndarray | memoryview):
        array = array.base if isinstance(array, np.ndarray) else array.obj
    return isinstance(array, mmap.mmap)
