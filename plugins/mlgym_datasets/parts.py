"""From a dataset's official parts to the `Data` of an experiment."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

import mlgym
from datastack import ArrayDataset, Dataset, filter_labels, map_labels

MINORITY, MAJORITY = "minority", "majority"


def as_data(parts: Mapping[str, Dataset], x: np.ndarray, **fields: Any) -> mlgym.Data:
    """The parts one after another, with `x` as their samples."""
    ends = np.cumsum([len(part) for part in parts.values()])
    splits = {name: np.arange(end - len(part), end) for (name, part), end in zip(parts.items(), ends, strict=True)}
    labels = np.concatenate([part.labels for part in parts.values()])
    return mlgym.Data(ArrayDataset(x, labels), splits=splits, **fields)


def all_samples(parts: Mapping[str, Dataset]) -> np.ndarray:
    return np.concatenate([part.x if isinstance(part, ArrayDataset) else np.asarray(part) for part in parts.values()])


def binarized(part: Dataset, majority: Iterable[Any], minority: Iterable[Any]) -> Dataset:
    """The rows of these labels, as the two classes of the thesis's Table 3.1."""
    names = dict.fromkeys(majority, MAJORITY) | dict.fromkeys(minority, MINORITY)
    return map_labels(filter_labels(part, names), names)
