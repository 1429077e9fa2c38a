"""Sizes and class counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from datastack.dataset import Dataset
from datastack.transforms import distinct_labels


@dataclass(frozen=True)
class Report:
    rows: int
    sample_shape: tuple[int, ...]
    class_counts: dict[Any, int]  # empty where the targets are vectors or fractional numbers

    def __str__(self) -> str:
        lines = [f"  {label}: {count:,} ({count / self.rows:.1%})" for label, count in self.class_counts.items()]
        return "\n".join([f"{self.rows:,} rows of shape {self.sample_shape}", *lines])


def report(dataset: Dataset) -> Report:
    """How many rows there are, in all and of each class. It loads one sample, for its shape."""
    labels, counts = dataset.labels, {}
    if labels.ndim == 1 and (labels.dtype.kind != "f" or np.array_equal(labels, labels.round())):
        present, positions = distinct_labels(dataset)
        counts = dict(zip(present, np.bincount(positions).tolist(), strict=True))
    return Report(len(dataset), dataset.shape[1:], counts)
