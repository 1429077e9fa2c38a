"""Metrics of predicted probabilities. Rows of no known class are left out."""

from typing import Annotated

import torch
from annotated_types import Interval
from torch import Tensor

from mlgym.core.batch import Predictions
from mlgym.core.data_record import Label
from mlgym.core.data_spec import DataSpec
from mlgym.core.registry import register
from mlgym.core.task import CLASSIFICATION, MULTILABEL, UNKNOWN
from mlgym.data.labels import class_position
from mlgym.scoring.metrics.base import Metric, nan_where

Bins = Annotated[int, Interval(ge=1, le=10_000)]


@register("metric", "brier")
class Brier(Metric):
    """The mean squared error of the positive class's probability or, with more classes, summed over them.

    Several labels are averaged.
    """

    higher_is_better = False
    tasks = (CLASSIFICATION, MULTILABEL)

    def stacked(self, predictions: Predictions, targets: Tensor) -> Tensor:
        probabilities, targets = self.probabilities(predictions, targets), self.classes(targets)
        if self.is_multilabel:
            return (probabilities.double() - targets).square().mean((1, 2))
        if self.positive is not None:
            return (probabilities[..., self.positive].double() - (targets == self.positive).double()).square().mean(1)
        truth = targets[..., None] == torch.arange(self.data.n_classes, device=targets.device)
        known = targets != UNKNOWN
        return ((probabilities.double() - truth.double()).square().sum(-1) * known).sum(1) / known.sum(1)


@register("metric", "log_loss")
class LogLoss(Metric):
    """The mean negative logarithm of the true class's probability. Several labels are averaged."""

    higher_is_better = False
    tasks = (CLASSIFICATION, MULTILABEL)

    def stacked(self, predictions: Predictions, targets: Tensor) -> Tensor:
        probabilities, targets = self.probabilities(predictions, targets), self.classes(targets)
        eps = torch.finfo(probabilities.dtype).eps  # scikit-learn's limit for a certain mistake
        clipped = probabilities.double().clamp(eps, 1 - eps)
        if self.is_multilabel:
            return -torch.where(targets > 0, clipped, 1 - clipped).log().mean((1, 2))
        of_truth, known = clipped.gather(-1, targets.long().clamp(min=0)[..., None])[..., 0], targets != UNKNOWN
        return nan_where(-(of_truth.log() * known).sum(1) / known.sum(1), probabilities.isnan())


def _calibration_error(confidence: Tensor, hits: Tensor, known: Tensor, bins: int) -> Tensor:
    confidence = confidence.double()
    index = (confidence.nan_to_num() * bins).long().clamp(0, bins - 1)
    gaps = confidence.new_zeros(len(index), bins).scatter_add_(1, index, (confidence - hits.double()) * known)
    return gaps.abs().sum(1) / known.sum(1)


@register("metric", "ece")
class ECE(Metric):
    """Expected calibration error over bins of equal width: of the most likely class, or of the class `label`."""

    higher_is_better = False
    tasks = (CLASSIFICATION,)

    def __init__(self, data: DataSpec, bins: Bins = 10, label: Label | None = None) -> None:
        super().__init__(data)
        self.bins, self.sought = bins, class_position(label, data.classes)

    def stacked(self, predictions: Predictions, targets: Tensor) -> Tensor:
        probabilities, targets = self.probabilities(predictions, targets), self.classes(targets)
        if self.sought is None:
            confidence, guess = probabilities.max(-1)
            return _calibration_error(confidence, targets == guess, targets != UNKNOWN, self.bins)
        return _calibration_error(
            probabilities[..., self.sought], targets == self.sought, targets != UNKNOWN, self.bins
        )


@register("metric", "classwise_ece")
class ClasswiseECE(Metric):
    """The mean, over all classes, of each class's expected calibration error."""

    higher_is_better = False
    tasks = (CLASSIFICATION,)

    def __init__(self, data: DataSpec, bins: Bins = 10) -> None:
        super().__init__(data)
        self.bins = bins

    def stacked(self, predictions: Predictions, targets: Tensor) -> Tensor:
        by_class, targets = self.probabilities(predictions, targets).unbind(-1), self.classes(targets)
        known = targets != UNKNOWN
        errors = [
            _calibration_error(column, targets == index, known, self.bins) for index, column in enumerate(by_class)
        ]
        return torch.stack(errors).mean(0)
