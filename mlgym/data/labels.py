"""Tells classes from quantities, and finds the class that a config names."""

from collections.abc import Sequence

import numpy as np

from mlgym.core.errors import InputError, suggest
from mlgym.data.source import Label, Task

FEW_CLASSES = 20


def checked_labels(labels: np.ndarray, task: Task | None, what: str, advice: str) -> tuple[np.ndarray, Task]:
    """The labels as the task needs them, and the task. Without one given, it is inferred only where it is plain.

    `advice` tells the user how to state the task.
    """
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.dtype.kind == "O":
        absent = [value is None or value != value for value in labels.ravel().tolist()]
        _refuse_missing(np.reshape(absent, labels.shape), what)
        labels = np.array(labels.tolist())
    if labels.dtype.kind == "S":
        labels = np.char.decode(labels)
    if labels.dtype.kind not in "biufU":
        raise InputError(f"{what} must be numbers or text, not {labels.dtype}.")
    if labels.dtype.kind == "f":
        _refuse_missing(~np.isfinite(labels), what)
    fractional = labels.dtype.kind == "f" and bool((labels % 1).any())
    task = task or ("regression" if fractional else _whole_task(labels, what, advice))
    if task == "regression":
        if labels.dtype.kind == "U":
            raise InputError(f"{what} holds text such as '{labels.flat[0]}', which regression cannot predict.")
        return labels, task
    if fractional:
        raise InputError(f"{what} holds fractions, which are not classes. {advice}")
    if labels.ndim > 1:
        if labels.ndim > 2 or not np.isin(labels, (0, 1)).all() or (labels.sum(1) != 1).any():
            raise InputError(f"{what} has {labels[0].size} values a row, but classification predicts one class.")
        return labels.argmax(1), task
    return labels.astype(np.int64) if labels.dtype.kind == "f" else labels, task


def _whole_task(labels: np.ndarray, what: str, advice: str) -> Task:
    if labels.dtype.kind in "bU":
        return "classification"
    if labels.ndim > 1:
        raise InputError(f"{what} has several whole numbers a row: one-hot classes or quantities. {advice}")
    distinct = len(np.unique(labels))
    if distinct <= max(2, min(FEW_CLASSES, len(labels) // 2)):
        return "classification"
    raise InputError(f"{what} has {distinct:,} different whole numbers: classes or quantities. {advice}")


def _refuse_missing(absent: np.ndarray, what: str) -> None:
    if absent.any():
        rows = np.unique(np.nonzero(absent)[0])
        raise InputError(f"{what} is missing or infinite in {len(rows):,} rows, first at position {rows[0]}.")


def find_class(label: Label, classes: Sequence[Label], key: str) -> Label:
    """The class that a config means. YAML cannot know whether the data spells it 1 or "1", true or "True"."""
    matches = [known for known in classes if known == label] or [known for known in classes if str(known) == str(label)]
    if not matches:
        spelled = str(label).lower()
        matches = [known for known in classes if spelled in ("true", "false") and str(known).lower() == spelled]
    if len(matches) != 1:
        raise InputError(f"`{key}` names '{label}', which is not a class of the data. {suggest(label, classes)}")
    return matches[0]
