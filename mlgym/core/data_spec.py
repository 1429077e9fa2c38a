"""The one description of an experiment's data."""

import math
from dataclasses import dataclass

from mlgym.core.data_record import ColumnRecord, DataRecord, Label, TaskName
from mlgym.core.task import TASKS, Task


@dataclass(frozen=True)
class Column:
    """One input of a table. A categorical one holds positions in `categories`; a missing value is NaN."""

    name: str
    categories: tuple[str, ...] | None = None
    has_missing: bool = False

    @classmethod
    def from_record(cls, record: ColumnRecord) -> "Column":
        categories = None if record["categories"] is None else tuple(record["categories"])
        return cls(record["name"], categories, record["has_missing"])

    def record(self) -> ColumnRecord:
        categories = None if self.categories is None else list(self.categories)
        return {"name": self.name, "categories": categories, "has_missing": self.has_missing}


@dataclass(frozen=True)
class DataSpec:
    """The inputs that a component receives, after the preprocessing before it, and the targets to predict."""

    shape: tuple[int, ...]
    task: TaskName = "classification"
    classes: tuple[Label, ...] = ()
    positive: int | None = None  # its position in `classes`, when there are two
    open_set: bool = False  # with `positive` None, the known classes stand apart and other rows are `UNKNOWN`
    n_targets: int = 1
    columns: tuple[Column, ...] = ()  # along the last axis; empty once a step has changed the shape
    is_table: bool = False
    has_rest: bool | None = False  # whether `UNKNOWN` rows are trained on; None in a run of the first release
    extra_columns: tuple[Column, ...] = ()
    is_unscaled: bool = False  # whether these are flat arrays with numbers too large for a network

    @property
    def extra(self) -> dict[str, Column]:
        """What `Batch.extra` holds, by name."""
        return {column.name: column for column in self.extra_columns}

    @property
    def task_type(self) -> Task:
        return TASKS[self.task]

    @property
    def n_features(self) -> int:
        return math.prod(self.shape)

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def positive_label(self) -> Label | None:
        return None if self.positive is None else self.classes[self.positive]

    @property
    def n_outputs(self) -> int:
        return self.task_type.n_outputs(self.n_classes, self.n_targets)

    @classmethod
    def from_record(cls, record: DataRecord) -> "DataSpec":
        """The spec of a stored run's raw samples, before any preprocessing."""
        return cls(
            tuple(record["shape"] or ()),
            record["task"],
            tuple(record["classes"]),
            record["positive_index"],
            record["open_set"],
            record["n_targets"],
            tuple(map(Column.from_record, record["columns"])),
            record.get("is_table", False),
            record.get("has_rest"),
            tuple(map(Column.from_record, record.get("extra_columns", ()))),
            record.get("is_unscaled", False),
        )

    def record(self) -> DataRecord:
        return {
            "task": self.task,
            "classes": list(self.classes),
            "positive": self.positive_label,
            "positive_index": self.positive,
            "open_set": self.open_set,
            "n_targets": self.n_targets,
            "is_table": self.is_table,
            "has_rest": self.has_rest,
            "is_unscaled": self.is_unscaled,
            "shape": list(self.shape),
            "columns": [column.record() for column in self.columns],
            "extra_columns": [column.record() for column in self.extra_columns],
        }
