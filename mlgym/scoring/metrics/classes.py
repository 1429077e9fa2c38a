"""Metrics of the predicted class. Rows of no known class are left out."""

from abc import abstractmethod
from typing import ClassVar, Literal

import torch
from torch import Tensor

from mlgym.core.batch import Predictions
from mlgym.core.data_spec import DataSpec
from mlgym.core.registry import register
from mlgym.core.task import CLASSIFICATION, MULTILABEL, UNKNOWN, Task
from mlgym.scoring.metrics.base import Metric, nan_where
from mlgym.scoring.outputs import NO_LABEL


class CountMetric(Metric):
    tasks: ClassVar[tuple[Task, ...]] = (CLASSIFICATION,)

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
    """The share of rows whose class is predicted or, with several labels, whose labels are all right."""

    tasks = (CLASSIFICATION, MULTILABEL)

    def stacked(self, predictions: Predictions, targets: Tensor) -> Tensor:
        if not self.is_multilabel:
            return super().stacked(predictions, targets)
        label = self.read(predictions, "label", targets.shape)
        return nan_where((label == targets).all(2).double().mean(1), label == NO_LABEL)

    def from_counts(self, hits: Tensor, actual: Tensor, predicted: Tensor) -> Tensor:
        return hits.sum(1) / actual.sum(1)


@register("metric", "balanced_accuracy")
class BalancedAccuracy(CountMetric):
    """The mean recall of the classes that the split holds."""

    def from_counts(self, hits: Tensor, actual: Tensor, predicted: Tensor) -> Tensor:
        return (hits / actual).nanmean(1)


@register("metric", "mcc")
class MatthewsCorrelation(CountMetric):
    """The correlation of true and predicted classes, from -1 to 1. Always predicting one class gives 0."""

    def from_counts(self, hits: Tensor, actual: Tensor, predicted: Tensor) -> Tensor:
        rows = actual.sum(1)
        covariance = hits.sum(1) * rows - (actual * predicted).sum(1)
        variances = (rows**2 - actual.square().sum(1)) * (rows**2 - predicted.square().sum(1))
        return torch.where(variances > 0, covariance / variances.sqrt(), 0)


@register("metric", "hamming_loss")
class HammingLoss(Metric):
    """The share of wrong labels, over all rows and labels."""

    higher_is_better = False
    tasks = (MULTILABEL,)

    def stacked(self, predictions: Predictions, targets: Tensor) -> Tensor:
        label = self.read(predictions, "label", targets.shape)
        return nan_where((label != targets).double().mean((1, 2)), label == NO_LABEL)


class AveragedMetric(CountMetric):
    """The hits of each class over some total, which is 0 when that total is, as in scikit-learn."""

    tasks = (CLASSIFICATION, MULTILABEL)

    def __init__(
        self, data: DataSpec, average: Literal["binary", "macro", "micro", "weighted", "samples"] | None = None
    ) -> None:
        super().__init__(data)
        self.average = average or ("macro" if self.positive is None else "binary")
        if self.average == "binary" and data.positive is None:
            raise ValueError("`average: binary` needs a positive class. Use macro, micro or weighted.")
        if self.average == "samples" and not self.is_multilabel:
            raise ValueError("`average: samples` needs several labels a row. Use macro, micro or weighted.")

    def stacked(self, predictions: Predictions, targets: Tensor) -> Tensor:
        if not self.is_multilabel:
            return super().stacked(predictions, targets)
        label = self.read(predictions, "label", targets.shape)
        actual, predicted = targets > 0, label > 0
        summed = 2 if self.average == "samples" else 1  # over each row's labels, or over each label's rows
        counts = (flags.sum(summed).double() for flags in (actual & predicted, actual, predicted))
        return nan_where(self.from_counts(*counts), label == NO_LABEL)

    @abstractmethod
    def total(self, actual: Tensor, predicted: Tensor) -> Tensor: ...

    def from_counts(self, hits: Tensor, actual: Tensor, predicted: Tensor) -> Tensor:
        total = self.total(actual, predicted)
        if self.average == "micro":
            return (hits.sum(1) / total.sum(1)).nan_to_num()
        by_class = (hits / total).nan_to_num()
        if self.average == "binary":
            return by_class[:, self.data.positive]
        if self.is_multilabel and self.average != "weighted":
            return by_class.mean(1)
        weights = actual if self.average == "weighted" else actual + predicted > 0
        return ((by_class * weights).sum(1) / weights.sum(1)).nan_to_num()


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
