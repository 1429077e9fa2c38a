"""Built-in losses. Each gives one value per row."""

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional

from mlgym.config.registry import register
from mlgym.config.signatures import PerMember
from mlgym.data.source import UNKNOWN, DataSpec
from mlgym.errors import InputError
from mlgym.training.batch import Batch, Predictions


def _output(predictions: Predictions, *keys: str) -> Tensor:
    for key in keys:
        if key in predictions:
            return predictions[key]
    raise InputError(f"The loss reads the prediction '{keys[-1]}', but the model gives {', '.join(predictions)}.")


@register("loss", "cross_entropy")
class CrossEntropy(nn.Module):
    """Cross-entropy from logits: one for each class, or a single one for the positive class.

    `weights` has a factor for each class. Rows of an unknown class count as zero.
    """

    weights: Tensor | None

    def __init__(
        self, data: DataSpec, label_smoothing: PerMember = 0.0, weights: list[NonNegativeFloat] | None = None
    ) -> None:
        super().__init__()
        if data.task != "classification":
            raise ValueError("Cross-entropy needs classes, and this is a regression. Use mse, mae or huber.")
        if not 0 <= label_smoothing <= 1:
            raise ValueError("`label_smoothing` is a share from 0 to 1.")
        if weights is not None and len(weights) != data.n_classes:
            raise ValueError(f"`weights` needs one number for each of the classes {list(data.classes)}.")
        self.label_smoothing = label_smoothing
        self.register_buffer("weights", None if weights is None else torch.tensor(weights), persistent=False)

    def forward(self, predictions: Predictions, batch: Batch) -> Tensor:
        logits, data = _output(predictions, "logits"), batch.data
        if data.positive is not None and logits.shape[1:] in ((), (1,)):
            pair = [torch.zeros_like(logits.flatten()), logits.flatten()]
            logits = torch.stack(pair if data.positive else pair[::-1], dim=1)
        if logits.shape[1:] != (data.n_classes,):
            raise InputError(f"The logits have shape {tuple(logits.shape)}, but there are {data.n_classes} classes.")
        y = batch.y.clamp(min=0) if data.open_set else batch.y
        log_p = functional.log_softmax(logits, dim=1)
        if self.weights is not None:
            log_p = log_p * self.weights
        losses = -torch.lerp(log_p.gather(1, y[:, None]).squeeze(1), log_p.mean(1), self.label_smoothing)
        return losses * (batch.y != UNKNOWN) if data.open_set else losses


class _Regression(nn.Module):
    def __init__(self, data: DataSpec) -> None:
        super().__init__()
        if data.task != "regression":
            raise ValueError("This loss is for regression, and the targets are classes. Use cross_entropy.")

    def errors(self, predictions: Predictions, batch: Batch) -> Tensor:
        """Rows by targets. Subtracting shape (n,) from (n, 1) would silently give (n, n)."""
        values, rows = _output(predictions, "value", "logits"), len(batch.y)
        if values.numel() != batch.y.numel():
            raise InputError(f"The model gives shape {tuple(values.shape)} for targets of {tuple(batch.y.shape)}.")
        return values.reshape(rows, -1) - batch.y.reshape(rows, -1)


@register("loss", "mse")
class SquaredError(_Regression):
    """Mean squared error."""

    def forward(self, predictions: Predictions, batch: Batch) -> Tensor:
        return self.errors(predictions, batch).square().mean(1)


@register("loss", "mae")
class AbsoluteError(_Regression):
    """Mean absolute error."""

    def forward(self, predictions: Predictions, batch: Batch) -> Tensor:
        return self.errors(predictions, batch).abs().mean(1)


@register("loss", "huber")
class Huber(_Regression):
    """Squared error up to `delta`, and absolute error beyond it."""

    def __init__(self, data: DataSpec, delta: PositiveFloat = 1.0) -> None:
        super().__init__(data)
        self.delta = delta

    def forward(self, predictions: Predictions, batch: Batch) -> Tensor:
        size = self.errors(predictions, batch).abs()
        return torch.where(size < self.delta, size.square() / 2, self.delta * (size - self.delta / 2)).mean(1)


@register("loss", "default")
def default(data: DataSpec) -> nn.Module:
    """Cross-entropy for classes, and mean squared error for regression."""
    return CrossEntropy(data) if data.task == "classification" else SquaredError(data)
