"""Built-in metrics and losses, on predictions that go by any name."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from mlgym.components.loss_terms import as_module
from mlgym.core.batch import Batch, Predictions
from mlgym.core.data_record import Label
from mlgym.core.data_spec import DataSpec
from mlgym.core.errors import InputError, suggest
from mlgym.core.registry import components, register
from mlgym.data.labels import class_position
from mlgym.scoring.metrics.base import Metric
from mlgym.scoring.metrics.classes import CountMetric
from mlgym.scoring.outputs import NO_LABEL


@register("metric", "classic_score")
class Reading(Metric):
    """A built-in `metric` of the predictions in `sources`. With `label`, it is of that class against all others."""

    def __init__(
        self,
        data: DataSpec,
        metric: str,
        sources: list[str],
        label: Label | None = None,
        settings: dict[str, Any] | None = None,
    ) -> None:
        self.data, self.sources, settings = data, sources, dict(settings or {})
        self.sought = class_position(label, data.classes)
        if metric == "brier" and not data.task_type.has_classes:
            metric = "mse"
        component = components()[f"metric/{metric}"]
        for name, value in settings.items():
            component.signature.settings[name].adapter.validate_python(value, strict=True)
        if label is not None or len(sources) == 2:
            data = replace(data, classes=(0, 1), positive=1)
            settings |= {"label": 1} if "label" in component.signature.settings else {}
        self.metric: Metric = component.factory(data, **settings)

    def stacked(self, predictions: Predictions, targets: Tensor) -> Tensor:
        for name in self.sources:
            if name not in predictions:
                raise InputError(
                    f"A metric reads '{name}', which the model does not give. {suggest(name, predictions)}"
                )
        values = torch.cat([predictions[name].reshape(*targets.shape[:2], -1) for name in self.sources], -1)
        if not self.data.task_type.has_classes:
            return self.metric.stacked({"value": values.squeeze(-1)}, targets)
        if self.sought is not None:
            targets = (targets == self.sought).long()
        if isinstance(self.metric, CountMetric):
            labels = values.squeeze(-1)
            if self.sought is not None:
                labels = torch.where(labels == NO_LABEL, NO_LABEL, labels == self.sought)
            return self.metric.stacked({"label": labels}, targets)
        positive = self.metric.positive
        if values.shape[-1] == 1:
            column = values[..., 0]
        elif positive is None or len(self.sources) == 2:
            return self.metric.stacked({"probabilities": values}, targets)
        else:
            column = values[..., positive if self.sought is None else self.sought]
        pair = torch.stack([1 - column, column] if positive else [column, 1 - column], -1)
        return self.metric.stacked({"score": column, "probabilities": pair}, targets)


@register("metric", "classic_error")
class ErrorReading(Reading):
    """The same as `classic_score`, for a metric that is better when lower."""

    higher_is_better = False


@register("metric", "classic_loss")
class MeanLoss(Metric):
    """The mean of a `loss` that needs only predictions and targets."""

    higher_is_better = False

    def __init__(self, data: DataSpec, loss: Any) -> None:
        self.data, self.loss = data, as_module(loss)

    def stacked(self, predictions: Predictions, targets: Tensor) -> Tensor:
        rows = {name: values.flatten(0, 1) for name, values in predictions.items()}
        losses = self.loss.to(targets.device)(rows, Batch(None, targets.flatten(0, 1), self.data))
        return losses.reshape(targets.shape[:2]).double().mean(1)
