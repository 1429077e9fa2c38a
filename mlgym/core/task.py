"""What differs between kinds of task. A new kind is a subclass here, and an entry in `scoring/outputs.py`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from datastack.distinct import distinct
from mlgym.core.data_record import Label, TaskName
from mlgym.core.errors import InputError

UNKNOWN = -1
"""The target of a row that belongs to none of the known classes."""


class Task(ABC):
    name: ClassVar[TaskName]
    has_classes: ClassVar[bool]  # whether each row has one class, by which splits are stratified
    default_loss: ClassVar[str]
    usual_metrics: ClassVar[tuple[str, ...]]

    @abstractmethod
    def checked(self, labels: np.ndarray, what: str, advice: str) -> np.ndarray:
        """The labels in the form that `encode` takes. Errors call them `what`, and may give `advice` on the task."""

    @abstractmethod
    def encode(self, labels: np.ndarray, classes: Sequence[Label]) -> np.ndarray:
        """The targets that losses and metrics receive."""

    @abstractmethod
    def decode(self, targets: np.ndarray, classes: Sequence[Label]) -> np.ndarray:
        """Targets or predictions, as the user knows them."""

    @abstractmethod
    def n_outputs(self, n_classes: int, n_targets: int) -> int:
        """How many values a model gives for each row."""


class Classification(Task):
    name = "classification"
    has_classes = True
    default_loss = "cross_entropy"
    usual_metrics = ("accuracy", "f1", "auroc")

    def checked(self, labels: np.ndarray, what: str, advice: str) -> np.ndarray:
        if has_fractions(labels):
            raise InputError(f"{what} holds fractions, which are not classes. {advice}")
        if labels.ndim == 1:
            return labels.astype(np.int64) if labels.dtype.kind == "f" else labels
        is_one_hot = labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(1) == 1).all()
        if not is_one_hot:
            raise InputError(
                f"{what} has {math.prod(labels.shape[1:])} values a row, but classification predicts one class."
            )
        return labels.argmax(1)

    def encode(self, labels: np.ndarray, classes: Sequence[Label]) -> np.ndarray:
        present, inverse = distinct(labels)
        position = {label: index for index, label in enumerate(classes)}
        targets = np.array([position.get(label, UNKNOWN) for label in present.tolist()], dtype=np.int64)
        return targets[inverse]

    def decode(self, targets: np.ndarray, classes: Sequence[Label]) -> np.ndarray:
        # Position -1 is a class that the model does not know, and -2 a row whose outputs are NaN.
        return np.array([*classes, None, "unknown"], dtype=object)[targets]

    def n_outputs(self, n_classes: int, n_targets: int) -> int:
        return n_classes


class Regression(Task):
    name = "regression"
    has_classes = False
    default_loss = "mse"
    usual_metrics = ("r2", "mae", "mse")

    def checked(self, labels: np.ndarray, what: str, advice: str) -> np.ndarray:
        if labels.dtype.kind == "U":
            raise InputError(f"{what} holds text such as '{labels.flat[0]}', which regression cannot predict.")
        return labels

    def encode(self, labels: np.ndarray, classes: Sequence[Label]) -> np.ndarray:
        return np.asarray(labels, dtype=np.float64)

    def decode(self, targets: np.ndarray, classes: Sequence[Label]) -> np.ndarray:
        return targets

    def n_outputs(self, n_classes: int, n_targets: int) -> int:
        return n_targets


CLASSIFICATION, REGRESSION = Classification(), Regression()
TASKS: dict[TaskName, Task] = {task.name: task for task in (CLASSIFICATION, REGRESSION)}


def has_fractions(labels: np.ndarray) -> bool:
    return labels.dtype.kind == "f" and bool((labels % 1).any())
