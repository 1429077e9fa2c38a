"""What a data component returns, and what a model is told about it."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from datastack import Dataset
from datastack.distinct import distinct

Task = Literal["classification", "regression"]
Label = str | int | float | bool

UNKNOWN = -1
"""The target of a row that belongs to none of the known classes."""


@dataclass(frozen=True)
class Column:
    """One input of a table. A categorical one holds positions in `categories`; a missing value is NaN."""

    name: str
    categories: tuple[str, ...] | None = None
    has_missing: bool = False


@dataclass(frozen=True)
class DataSpec:
    """The inputs that a component receives, after the preprocessing before it, and the targets to predict."""

    shape: tuple[int, ...]
    task: Task = "classification"
    classes: tuple[Label, ...] = ()
    positive: int | None = None  # its position in `classes`, when there are two
    open_set: bool = False  # with `positive` None, the known classes stand apart and other rows are `UNKNOWN`
    n_targets: int = 1
    columns: tuple[Column, ...] = ()  # empty once a step has changed the shape

    @property
    def n_features(self) -> int:
        return math.prod(self.shape)

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def n_outputs(self) -> int:
        return self.n_classes if self.task == "classification" else self.n_targets


@dataclass(frozen=True, eq=False)
class Data:
    """All rows of an experiment in one dataset. Splits and folds are arrays of positions in it."""

    rows: Dataset
    task: Task = "classification"
    splits: dict[str, np.ndarray] = field(default_factory=dict)  # parts that the source names: train, test, …
    unseen: dict[str, np.ndarray] = field(default_factory=dict)  # open-set rows that are only ever scored
    known: tuple[Label, ...] | None = None  # the classes, where they are not simply all labels
    positive: Label | None = None
    open_set: bool = False
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    columns: tuple[Column, ...] = ()
    reader: dict[str, Any] = field(default_factory=dict)  # plain data: how to read new inputs in the same way
    lineage: np.ndarray | None = None  # set by views: see `origins`

    def __getitem__(self, split: str) -> "Data":
        """The rows of one named split."""
        from mlgym.data.combine import named_part

        if split not in self.splits and hasattr(self, str(split)):
            raise KeyError(split)  # so that a config's reference goes on to the attribute
        return named_part(self, split)

    @cached_property
    def origins(self) -> np.ndarray:
        """A number for each row that stays with it through views, so that a row used twice can be told."""
        if self.lineage is not None and len(self.lineage) == len(self.rows):
            return self.lineage
        return np.uint64(int(self.rows.fingerprint()[:15], 16)) + np.arange(len(self.rows), dtype=np.uint64)

    @cached_property
    def classes(self) -> tuple[Label, ...]:
        if self.task == "regression":
            return ()
        return self.known or tuple(distinct(self.rows.labels)[0].tolist())

    @cached_property
    def targets(self) -> np.ndarray:
        """Each row's position in `classes`, or its regression values."""
        if self.task == "regression":
            return np.asarray(self.rows.labels, dtype=np.float64)
        labels, inverse = distinct(self.rows.labels)
        position = {label: index for index, label in enumerate(self.classes)}
        return np.array([position.get(label, UNKNOWN) for label in labels.tolist()], dtype=np.int64)[inverse]

    def spec(self, shape: tuple[int, ...]) -> DataSpec:
        positive = None
        if self.positive is not None:
            positive = self.classes.index(self.positive)
        elif len(self.classes) == 2 and not self.open_set:
            first, second = np.bincount(self.targets, minlength=2)
            positive = int(second <= first)
        n_targets = math.prod(self.targets.shape[1:])
        return DataSpec(shape, self.task, self.classes, positive, self.open_set, n_targets, self.columns)
