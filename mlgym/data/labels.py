"""Tells classes from quantities, and finds the class that a config names."""

from collections.abc import Sequence

import numpy as np

from mlgym.core.data_record import Label, TaskName
from mlgym.core.errors import InputError, suggest
from mlgym.core.task import TASKS, has_fractions, is_binary

FEW_CLASSES = 20


def checked_labels(labels: np.ndarray, task: TaskName | None, what: str, advice: str) -> tuple[np.ndarray, TaskName]:
    """The labels as the task needs them, and the task. It is inferred only where there is no doubt.

    `advice` tells the user how to state the task.
    """
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.dtype.kind == "O":
        absent = [value is None or value != value for value in labels.ravel().tolist()]
        _refuse_missing(np.reshape(absent, labels.shape), what)
        labels = np.array(labels.tolist())
    if labels.dtype == np.longdouble:
        labels = labels.astype(np.float64)
    if labels.dtype.kind == "S":
        labels = np.char.decode(labels)
    if labels.dtype.kind not in "biufU":
        raise InputError(f"{what} must be numbers or text, not {labels.dtype}.")
    if labels.dtype.kind == "f":
        _refuse_missing(~np.isfinite(labels), what)
    task = task or _inferred_task(labels, what, advice)
    return TASKS[task].checked(labels, what, advice), task


def _inferred_task(labels: np.ndarray, what: str, advice: str) -> TaskName:
    if has_fractions(labels):
        return "regression"
    if labels.ndim == 2 and labels.size and is_binary(labels) and (labels.sum(1) != 1).any():
        return "multilabel"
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


def class_position(label: Label | None, classes: Sequence[Label]) -> int | None:
    """Of the class that a component's `label` setting names, if it names one."""
    return None if label is None else classes.index(find_class(label, classes, "label"))
