"""Metrics of predicted values. Several targets count equally."""

import math
from abc import abstractmethod

import torch
from torch import Tensor

from mlgym.core.batch import Predictions
from mlgym.core.registry import register
from mlgym.core.task import REGRESSION
from mlgym.scoring.metrics.base import Metric, nan_where


class ErrorMetric(Metric):
    tasks = (REGRESSION,)

    @abstractmethod
    def from_errors(self, errors: Tensor, targets: Tensor) -> Tensor:
        """Both are shaped `[members, rows, targets]`."""

    def stacked(self, predictions: Predictions, targets: Tensor) -> Tensor:
        targets = targets.double().reshape(*targets.shape[:2], self.data.n_targets)
        value = self.read(predictions, "value", targets.squeeze(2).shape)
        return self.from_errors(value.double().reshape(targets.shape) - targets, targets)


@register("metric", "mse")
class MSE(ErrorMetric):
    """The mean squared error."""

    higher_is_better = False

    def from_errors(self, errors: Tensor, targets: Tensor) -> Tensor:
        return errors.square().mean((1, 2))


@register("metric", "rmse")
class RMSE(ErrorMetric):
    """The root of the mean squared error. With several targets, the mean of their roots."""

    higher_is_better = False

    def from_errors(self, errors: Tensor, targets: Tensor) -> Tensor:
        return errors.square().mean(1).sqrt().mean(1)


@register("metric", "mae")
class MAE(ErrorMetric):
    """The mean absolute error."""

    higher_is_better = False

    def from_errors(self, errors: Tensor, targets: Tensor) -> Tensor:
        return errors.abs().mean((1, 2))


@register("metric", "r2")
class R2(ErrorMetric):
    """The share of the targets' variance that is explained."""

    def from_errors(self, errors: Tensor, targets: Tensor) -> Tensor:
        if targets.shape[1] < 2:
            return errors.new_full((len(errors),), math.nan)
        residual = errors.square().sum(1)
        total = (targets - targets.mean(1, keepdim=True)).square().sum(1)
        # As in scikit-learn, a constant target scores 1 when it is hit exactly, and 0 otherwise.
        constant = targets.amax(1) == targets.amin(1)
        return nan_where(
            torch.where(constant, (residual == 0).double(), 1 - residual / total).mean(1), residual.isnan()
        )
