"""Views that go by labels or change what a row holds."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from datastack.dataset import Dataset, Indices, as_indices, stack, subset
from datastack.distinct import distinct
from datastack.errors import DatastackError
from datastack.views import with_labels


class Mapped(Dataset):
    def __init__(self, base: Dataset, function: Callable[[Any], Any], batched: bool):
        self.base, self.function, self.batched = base, function, batched
        self.in_memory = base.in_memory

    @cached_property
    def labels(self) -> np.ndarray:  # type: ignore[override]
        return self.base.labels

    def samples(self, indices: Indices) -> Any:
        if not len(indices := as_indices(indices)) and len(self):
            return self.samples([0])[:0]  # only the function knows the shape
        samples = self.base.samples(indices)
        if not self.batched or not len(samples):
            return stack([self.function(sample) for sample in samples])
        mapped = self.function(samples)
        if len(mapped) != len(samples):
            raise DatastackError(f"A batched function turned {len(samples)} samples into {len(mapped)}.")
        return np.require(np.asarray(mapped), requirements="W") if hasattr(mapped, "__array__") else stack(list(mapped))

    def __len__(self) -> int:
        return len(self.base)


def map_samples(dataset: Dataset, function: Callable[[Any], Any], *, batched: bool = False) -> Dataset:
    """Apply `function` to each sample whenever it is read, or with `batched` to a whole array of samples."""
    return Mapped(dataset, function, batched)


def filter_labels(dataset: Dataset, labels: Iterable[Any], *, keep: bool = True) -> Dataset:
    """The rows with one of these labels, or with `keep=False` all other rows."""
    return subset(dataset, positions_with_labels(dataset, labels, keep=keep))


def positions_with_labels(dataset: Dataset, labels: Iterable[Any], *, keep: bool = True) -> np.ndarray:
    wanted = {labels} if isinstance(labels, str) else set(labels)
    present, positions = distinct_labels(dataset)
    return np.flatnonzero(np.array([(label in wanted) == keep for label in present], dtype=bool)[positions])


def map_labels(dataset: Dataset, mapping: Mapping[Any, Any] | Callable[[Any], Any]) -> Dataset:
    """Rename labels, all at once, so that two can swap. Those that a mapping leaves out stay."""
    present, positions = distinct_labels(dataset)
    renamed = [mapping.get(label, label) if isinstance(mapping, Mapping) else mapping(label) for label in present]
    if len({isinstance(label, str) for label in renamed}) > 1:
        raise DatastackError(f"The new labels mix text and numbers: {list(dict.fromkeys(renamed))[:20]}. Map them all.")
    return with_labels(dataset, np.array(renamed)[positions]) if present else dataset


def one_hot_targets(dataset: Dataset, classes: int | Sequence[Any] | None = None) -> Dataset:
    """Targets as float32 vectors, with a column for each of `classes`: a list, a count, or the sorted labels."""
    present, positions = distinct_labels(dataset)
    names = present if classes is None else list(range(classes) if isinstance(classes, int) else classes)
    columns = {name: column for column, name in enumerate(names)}
    if unknown := [label for label in present if label not in columns]:
        raise DatastackError(f"The labels {unknown[:20]} are not among the {len(names)} classes to encode.")
    targets = np.zeros((len(dataset), len(names)), np.float32)
    targets[np.arange(len(dataset)), np.array([columns[label] for label in present], np.intp)[positions]] = 1
    return with_labels(dataset, targets)


def distinct_labels(dataset: Dataset) -> tuple[list[Any], np.ndarray]:
    """The sorted labels, and each row's position among them."""
    if dataset.labels.ndim != 1:
        raise DatastackError(f"This needs one label per row, but the targets have the shape {dataset.labels.shape}.")
    present, positions = distinct(dataset.labels)
    return present.tolist(), positions
