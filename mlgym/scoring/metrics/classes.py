"""Metrics of the predicted class. Rows of no known class are left out."""

from abc import abstractmethod
from typing import Literal

import torch
from torch import Tensor

from mlgym.core.batch import Predictions
from mlgym.core.data_spec import DataSpec
from mlgym.core.registry import register
from mlgym.core.task import UNKNOWN
from mlgym.scoring.metrics.base import Metric, nan_where
from mlgym.scoring.outputs import NO_LABEL


class CountMetric(Metric):
    @abstractmethod
    def from_counts(self, hits: Tensor, actual: Tensor, predicted: Tensor) -> Tensor:
        """Each count is shaped `[members, classes]`."""

    def stacked(self, predictions: Predictions, targets: Tensor) -> Tensor:
        label, targets = self.read(predictions, "label", targets.shape), self.classes(targets)
        spare = self.data.n_classes  # the column for what is not counted
        known = targets != UNKNOWN

        def count(classes: Tensor, counted: Tensor) -> Tensor:
            totals = counted.new_zeros(len(targets), spare + 1, dtype=torch.int64)
            return totals.scatter_add_(1, classes, counted.long())[:, :spare].double()

        guesses = label.long().clamp(-1, spare).remainder(spare + 1)
        truth = targets.long().clamp(min=0)
        actual = count(truth, known)
        values = self.from_counts(count(truth, known & (label == targets)), actual, count(guesses, known))
        return nan_where(nan_where(values, label == NO_LABEL), actual.sum(1, keepdim=True) == 0)


@register("metric", "accuracy")
class Accuracy(CountMetric):
    """The share of rows whose class is predicted."""

    def from_counts(self, hits: Tensor, actual: Tensor, predicted: Tensor) -> Tensor:
        return hits.sum(1) / actual.sum(1)


@register("metric", "balanced_accuracy")
class BalancedAccuracy(CountMetric):
    """The mean recall of the classes that the split holds."""

    def from_counts(self, hits: Tensor, actual: Tensor, predicted: Tensor) -> Tensor:
        return (hits / actual).nanmean(1)


class AveragedMetric(CountMetric):
    """The hits of each class over some total, which is 0 when that total is, as in scikit-learn."""

    def __init__(self, data: DataSpec, average: Literal["binary", "macro", "micro", "weighted"] | None = None) -> None:
        super().__init__(data)
        self.average = average or ("macro" if self.positive is None else "binary")
        if self.average == "binary" and data.positive is None:
            raise ValueError("`average: binary` needs a positive class. Use macro, micro or weighted.")

    @abstractmethod
    def total(self, actual: Tensor, predicted: Tensor) -> Tensor: ...

    def from_counts(self, hits: Tensor, actual: Tensor, predicted: Tensor) -> Tensor:
        total = self.total(actual, predicted)
        if self.average == "micro":
            return (hits.sum(1) / total.sum(1)).nan_to_num()
        by_class = (hits / total).nan_to_num()
        if self.average == "binary":
            return by_class[:, self.data.positive]
        weights = actual if self.average == "weighted" else actual + predicted > 0
        return (by_class * weights).sum(1) / weights.sum(1)


@register("metric", "precision")
class Precision(AveragedMetric):
    """The share of a class's predictions that are right: of the positive class, or the macro average of more."""

    def total(self, actual: Tensor, predicted: Tensor) -> Tensor:
        return predicted


@register("metric", "recall")
class Recall(AveragedMetric):
    """The share of a class's rows that are found: of the positive class, or the macro average of more."""

    def total(self, actual: Tensor, predicted: Tensor) -> Tensor:
        return actual


@register("metric", "f1")
class F1(AveragedMetric):
    """The harmonic mean of precision and recall: of the positive class, or the macro average of more."""

    def total(self, actual: Tensor, predicted: Tensor) -> Tensor:
        return (actual + predicted) / 2
