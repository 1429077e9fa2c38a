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
    has_classes: ClassVar[bool]  # whether each row has exactly one class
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

    @abstractmethod
    def strata(self, targets: np.ndarray) -> np.ndarray | None:
        """A number for each row, whose mix a stratified split keeps in every part. None if there is no such split."""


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
        is_one_hot = labels.ndim == 2 and is_binary(labels) and (labels.sum(1) == 1).all()
        if not is_one_hot:
            raise InputError(
                f"{what} has {math.prod(labels.shape[1:])} values a row, but classification predicts one class. "
                "For several labels a row, the task is `multilabel`."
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

    def strata(self, targets: np.ndarray) -> np.ndarray:
        return targets


class Multilabel(Task):
    """Each row has any number of the classes. Targets are 0 or 1, with a column for each class."""

    name = "multilabel"
    has_classes = False
    default_loss = "mean_bce"
    usual_metrics = ("f1", "auroc", "hamming_loss")

    def checked(self, labels: np.ndarray, what: str, advice: str) -> np.ndarray:
        if labels.ndim != 2 or labels.shape[1] < 2:
            raise InputError(f"{what} needs a column for each of two or more labels, to be `multilabel`.")
        if not is_binary(labels):
            odd = labels.flat[0] if labels.dtype.kind == "U" else labels[~np.isin(labels, (0, 1))][0]
            raise InputError(f"{what} holds '{odd}', but the labels of a `multilabel` task are 0 or 1.")
        return labels.astype(np.int8, copy=False)

    def encode(self, labels: np.ndarray, classes: Sequence[Label]) -> np.ndarray:
        return labels.astype(np.float32)

    def decode(self, targets: np.ndarray, classes: Sequence[Label]) -> np.ndarray:
        flags = targets.astype(np.int64)
        is_nan = flags < 0  # the model's output was NaN
        return np.where(is_nan, np.nan, flags) if is_nan.any() else flags

    def n_outputs(self, n_classes: int, n_targets: int) -> int:
        return n_targets

    def strata(self, targets: np.ndarray) -> np.ndarray:
        """Each row's rarest label, since rare ones are those that a part may lack. Rows without any form a stratum."""
        rarest_first = targets.sum(0).argsort(kind="stable")
        flags = targets[:, rarest_first]
        return np.where(flags.any(1), flags.argmax(1), flags.shape[1])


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

    def strata(self, targets: np.ndarray) -> None:
        return None


CLASSIFICATION, MULTILABEL, REGRESSION = Classification(), Multilabel(), Regression()
TASKS: dict[TaskName, Task] = {task.name: task for task in (CLASSIFICATION, MULTILABEL, REGRESSION)}


def is_binary(labels: np.ndarray) -> bool:
    return labels.dtype.kind != "U" and bool(((labels == 0) | (labels == 1)).all())


def has_fractions(labels: np.ndarray) -> bool:
    return labels.dtype.kind == "f" and bool((labels % 1).any())
