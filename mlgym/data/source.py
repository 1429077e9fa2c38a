"""What a data component returns."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from datastack import Dataset, subset
from datastack.distinct import distinct
from mlgym.core.data_record import Label, Reader, TaskName
from mlgym.core.data_spec import Column, DataSpec
from mlgym.core.errors import InputError, suggest
from mlgym.core.task import MULTILABEL, TASKS, UNKNOWN, Task
from mlgym.data.extra import Extra, encode_extra


@dataclass(frozen=True, eq=False)
class Data:
    """All rows of an experiment in one dataset. Splits and folds are arrays of positions in it."""

    rows: Dataset
    task: TaskName = "classification"
    splits: dict[str, np.ndarray] = field(default_factory=dict)  # parts that the source names: train, test, …
    unseen: dict[str, np.ndarray] = field(default_factory=dict)  # open-set rows that are only ever scored
    known: tuple[Label, ...] | None = None  # the classes, where they are not simply all labels
    positive: Label | None = None
    open_set: bool = False
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    columns: tuple[Column, ...] = ()
    reader: Reader = field(default_factory=Reader)
    lineage: np.ndarray | None = None  # set by views: see `origins`
    spans: np.ndarray | None = None  # of windows: the first and the last row of their source that each one covers
    extra: Extra = field(default_factory=dict)  # further values for each row, which reach the loss by name

    def __getitem__(self, split: str) -> "Data":
        """The rows of one named split."""
        if split not in self.splits and hasattr(self, str(split)):
            raise KeyError(split)  # so that a config's reference goes on to the attribute
        return self.part(split)

    def part(self, split: str) -> "Data":
        if split not in self.splits:
            raise InputError(f"The data has no split '{split}'. {suggest(split, self.splits)}")
        return replace(self.take(self.splits[split]), splits={})

    def take(self, rows: np.ndarray) -> "Data":
        """These rows, each at most once, in this order. A split that loses all its rows is dropped."""
        new_position = np.full(len(self.rows), -1)
        new_position[rows] = np.arange(len(rows))

        def moved(parts: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
            positions = {name: new_position[part] for name, part in parts.items()}
            return {name: np.sort(part[part >= 0]) for name, part in positions.items() if (part >= 0).any()}

        return replace(
            self,
            rows=subset(self.rows, rows),
            splits=moved(self.splits),
            unseen=moved(self.unseen),
            groups=None if self.groups is None else self.groups[rows],
            times=None if self.times is None else self.times[rows],
            lineage=self.origins[rows],
            spans=None if self.spans is None else self.spans[rows],
            extra={name: values[rows] for name, values in self.extra.items()},
        )

    @property
    def task_type(self) -> Task:
        return TASKS[self.task]

    @cached_property
    def origins(self) -> np.ndarray:
        """A number for each row that stays with it through views, to detect rows that are used twice."""
        if self.lineage is not None and len(self.lineage) == len(self.rows):
            return self.lineage
        return np.uint64(int(self.rows.fingerprint()[:15], 16)) + np.arange(len(self.rows), dtype=np.uint64)

    @cached_property
    def classes(self) -> tuple[Label, ...]:
        if self.task_type is MULTILABEL:
            return self.known or tuple(range(self.rows.labels.shape[1]))
        if not self.task_type.has_classes:
            return ()
        return self.known or tuple(distinct(self.rows.labels)[0].tolist())

    @cached_property
    def targets(self) -> np.ndarray:
        """Each row's position in `classes`, its regression values, or 0 and 1 for each of several labels."""
        return self.task_type.encode(self.rows.labels, self.classes)

    @cached_property
    def encoded_extra(self) -> dict[Column, np.ndarray]:
        return dict(encode_extra(name, values) for name, values in self.extra.items())

    def strata(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray | None:
        """What a stratified split of these rows goes by, if the task has such a split."""
        return self.task_type.strata(self.targets[rows])

    def overlapping(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """For each of the rows, whether it is a window that covers a row which one of the others covers too."""
        if self.spans is None or not len(others):
            return np.zeros(len(rows), bool)
        starts, ends = self.spans[others][self.spans[others, 0].argsort()].T
        begun = starts.searchsorted(self.spans[rows, 1], side="right")  # the others that start before a window ends
        return (begun > 0) & (np.maximum.accumulate(ends)[begun - 1] >= self.spans[rows, 0])

    @property
    def needs_positive(self) -> bool:
        """Whether there are two classes and neither is named as the positive one."""
        return self.task_type.has_classes and self.positive is None and len(self.classes) == 2 and not self.open_set

    def spec(self, shape: tuple[int, ...]) -> DataSpec:
        """A positive class that is not named is the second, until there are training rows to count."""
        positive = 1 if self.needs_positive else None
        if self.positive is not None:
            positive = self.classes.index(self.positive)
        return DataSpec(
            shape,
            self.task,
            self.classes,
            positive,
            self.open_set,
            math.prod(self.targets.shape[1:]),
            self.columns,
            is_table=self.reader.get("kind") in ("table", "windows"),
            extra_columns=tuple(self.encoded_extra),
            has_rest=self.open_set and bool((self.pooled_targets() == UNKNOWN).any()),
        )

    def pooled_targets(self) -> np.ndarray:
        """The targets without those of the rows that are only ever scored."""
        return np.delete(self.targets, np.concatenate([np.empty(0, np.intp), *self.unseen.values()]), axis=0)
