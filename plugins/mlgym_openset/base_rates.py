"""Metrics for test rows in which one class is oversampled: each class is weighted back to its true share."""

import math
from abc import abstractmethod
from typing import Annotated

import torch
from annotated_types import Interval
from torch import Tensor

import mlgym

Share = Annotated[float, Interval(gt=0, lt=1)]


class AtBaseRate(mlgym.Metric):
    tasks = tuple(task for task in mlgym.Metric.tasks if task.name == "classification")

    def __init__(self, data: mlgym.DataSpec, base_rate: Share) -> None:
        super().__init__(data)
        if self.positive is None:
            raise ValueError("`base_rate` is the share of a positive class, and the data has none.")
        self.base_rate = base_rate

    @abstractmethod
    def weighted(self, predictions: mlgym.Predictions, positives: Tensor, negatives: Tensor) -> Tensor:
        """From the weights of the positive and of the negative rows. Each is zero in the other class's rows."""

    def stacked(self, predictions: mlgym.Predictions, targets: Tensor) -> Tensor:
        # Without rows of one class, its weights and so the result are NaN.
        assert self.positive is not None
        positive = (targets == self.positive).double()
        positives = self.base_rate * positive / positive.sum(1, keepdim=True)
        negatives = (1 - self.base_rate) * (1 - positive) / (1 - positive).sum(1, keepdim=True)
        return self.weighted(predictions, positives, negatives)


@mlgym.register("metric", "aupr_at_base_rate")
class AUPRAtBaseRate(AtBaseRate):
    """Average precision, with the rows weighted so that the positive class has the share `base_rate`."""

    def weighted(self, predictions: mlgym.Predictions, positives: Tensor, negatives: Tensor) -> Tensor:
        falling, order = self.read(predictions, "score", positives.shape).neg().sort()
        positives, negatives = positives.gather(1, order), negatives.gather(1, order)
        last_tied = torch.searchsorted(falling, falling, right=True) - 1  # tied rows share one precision
        precision = (positives.cumsum(1) / (positives + negatives).cumsum(1)).gather(1, last_tied.clamp(min=0))
        return ((precision * positives).sum(1) / self.base_rate).masked_fill(falling.isnan().any(1), math.nan)


@mlgym.register("metric", "f1_at_base_rate")
class F1AtBaseRate(AtBaseRate):
    """The positive class's F1, with the rows weighted so that this class has the share `base_rate`."""

    def weighted(self, predictions: mlgym.Predictions, positives: Tensor, negatives: Tensor) -> Tensor:
        label = self.read(predictions, "label", positives.shape)
        hits, false_alarms = ((weights * (label == self.positive)).sum(1) for weights in (positives, negatives))
        f1 = 2 * hits / (self.base_rate + hits + false_alarms)
        return f1.masked_fill((label < 0).any(1), math.nan)  # outputs with NaN have no class
