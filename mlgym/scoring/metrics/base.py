"""What the built-in metrics share."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor

from mlgym.core.batch import Predictions
from mlgym.core.data_spec import DataSpec
from mlgym.core.errors import InputError
from mlgym.core.task import MULTILABEL, TASKS, UNKNOWN, Task
from mlgym.scoring.outputs import binary_positive


class Metric(ABC):
    """A metric that is defined by its stacked form."""

    higher_is_better: ClassVar[bool] = True
    tasks: ClassVar[tuple[Task, ...]] = tuple(TASKS.values())  # those that it can score

    def __init__(self, data: DataSpec) -> None:
        if data.task_type not in self.tasks:
            tasks, others = " or ".join(task.name for task in self.tasks), ", ".join(data.task_type.usual_metrics)
            hint = " For a rating or a count, set `task: regression` under `data`." if tasks == "regression" else ""
            raise ValueError(f"This metric is for {tasks}, and the data is for {data.task}. Try {others}.{hint}")
        self.data = data
        self.positive = binary_positive(data)
        self.is_multilabel = data.task_type is MULTILABEL

    @abstractmethod
    def stacked(self, predictions: Predictions, targets: Tensor) -> Tensor:
        """One float64 for each member, from tensors shaped `[members, rows, …]`. NaN where it is undefined."""

    def __call__(self, predictions: Predictions, targets: Tensor) -> float:
        return self.stacked({name: values[None] for name, values in predictions.items()}, targets[None]).item()

    def read(self, predictions: Predictions, name: str, shape: tuple[int, ...]) -> Tensor:
        """A prediction, checked so that nothing broadcasts by accident."""
        if name not in predictions or predictions[name].shape != shape:
            given = ", ".join(f"'{key}' {_row_shape(values.shape)}" for key, values in predictions.items())
            raise InputError(
                f"The metric {type(self).__name__} needs '{name}' {_row_shape(shape)}, or logits "
                f"[rows, {self.data.n_outputs}] to derive it from. The model gives {given or 'nothing'}."
            )
        return predictions[name].detach()

    def probabilities(self, predictions: Predictions, targets: Tensor) -> Tensor:
        return self.read(predictions, "probabilities", (*targets.shape[:2], self.data.n_classes))

    def classes(self, targets: Tensor) -> Tensor:
        """The targets, where a row of no known class is one more negative if the task is one class against the rest."""
        return targets if self.positive is None else torch.where(targets == UNKNOWN, 1 - self.positive, targets)


def nan_where(values: Tensor, broken: Tensor) -> Tensor:
    """NaN for each member with anything `broken`, which is shaped `[members, …]`."""
    return values.masked_fill(broken.flatten(1).any(1), math.nan)


def _row_shape(shape: tuple[int, ...]) -> str:
    return f"[{', '.join(['rows', *map(str, shape[2:])])}]"
