"""Built-in losses. Each gives one value per row."""

from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from mlgym.components.loss_terms import TrainingBatches
from mlgym.core.batch import Batch, Predictions
from mlgym.core.data_record import Label
from mlgym.core.data_spec import DataSpec
from mlgym.core.errors import InputError
from mlgym.core.registry import register
from mlgym.core.signatures import PerMember
from mlgym.core.task import MULTILABEL, REGRESSION, UNKNOWN
from mlgym.data.labels import class_position


def _output(predictions: Predictions, *keys: str) -> Tensor:
    for key in keys:
        if key in predictions:
            return predictions[key]
    raise InputError(f"The loss reads the prediction '{keys[-1]}', but the model gives {', '.join(predictions)}.")


@register("loss", "cross_entropy")
class CrossEntropy(nn.Module):
    """Cross-entropy from logits: one for each class, or a single one for the positive class.

    `weights` has a factor for each class, or is `balanced`: then each class counts equally over the training rows. Rows
    of an unknown class count as zero. `source` names the prediction.
    """

    weights: Tensor | None

    def __init__(
        self,
        data: DataSpec,
        label_smoothing: PerMember = 0.0,
        weights: list[NonNegativeFloat] | Literal["balanced"] | None = None,
        source: str = "logits",
    ) -> None:
        super().__init__()
        if not data.task_type.has_classes:
            others = "bce" if data.task_type is MULTILABEL else "mse, mae or huber"
            raise ValueError(
                f"Cross-entropy needs classes, one for each row, and the task is {data.task}. Use {others}."
            )
        if not 0 <= label_smoothing <= 1:
            raise ValueError("`label_smoothing` is a share from 0 to 1.")
        if isinstance(weights, list) and len(weights) != data.n_classes:
            raise ValueError(f"`weights` needs one number for each of the classes {list(data.classes)}.")
        self.label_smoothing, self.source = label_smoothing, source
        self.balances = weights == "balanced"
        factors = [1.0] * data.n_classes if self.balances else weights
        self.register_buffer("weights", None if factors is None else torch.tensor(factors), persistent=self.balances)

    def prepare(self, model: nn.Module, train: TrainingBatches) -> None:
        if self.balances and self.weights is not None:
            known = train.targets[train.targets != UNKNOWN]
            self.weights.copy_(_balanced(known.bincount(minlength=len(self.weights))))

    def forward(self, predictions: Predictions, batch: Batch) -> Tensor:
        logits, data = _output(predictions, self.source), batch.data
        if data.positive is not None and logits.shape[1:] in ((), (1,)):
            pair = [torch.zeros_like(logits.flatten()), logits.flatten()]
            logits = torch.stack(pair if data.positive else pair[::-1], dim=1)
        if logits.shape[1:] != (data.n_classes,):
            raise InputError(f"The logits have shape {tuple(logits.shape)}, but there are {data.n_classes} classes.")
        y = batch.y.clamp(min=0) if data.open_set else batch.y
        # A CPU's kernel is vectorised along the last axis, and with less than a vector there it is ten times slower.
        log_p = logits.T.log_softmax(0) if data.n_classes < 16 else logits.log_softmax(1).T
        if self.weights is not None:
            log_p = log_p * self.weights[:, None]
        losses = -torch.lerp(log_p.gather(0, y[None]).squeeze(0), log_p.mean(0), self.label_smoothing)
        return losses * (batch.y != UNKNOWN) if data.open_set else losses


def _balanced(counts: Tensor) -> Tensor:
    """scikit-learn's balanced weights for the classes along the first axis. An absent class keeps the weight 1."""
    counts = counts.double()
    mean = counts.sum(0) / (counts > 0).sum(0)
    return torch.where(counts > 0, mean / counts, 1)


def _targets_for(values: Tensor, batch: Batch) -> Tensor:
    """Numbers to compare with `[rows, width]` values. Classes are one-hot or, for one column, 1 where positive."""
    data, width = batch.data, values.shape[1]
    if not data.task_type.has_classes and width == data.n_targets:
        return batch.y.reshape(-1, width)
    if data.task_type.has_classes and width == data.n_classes:
        return (batch.y[:, None] == torch.arange(width, device=values.device)).to(values.dtype)
    if width == 1 and data.positive is not None:
        return batch.positive[:, None].to(values.dtype)
    raise InputError(f"The model gives {width} values for each row, and the targets need {data.n_outputs}.")


@register("loss", "bce")
class BinaryCrossEntropy(nn.Module):
    """Binary cross-entropy of logits or probabilities, summed over a row's outputs.

    It compares with the targets or, for an autoencoder, with the inputs. `source` names the prediction. With
    `weights: balanced`, the training rows that have a label count as much as those that lack it.
    """

    weights: Tensor | None  # for each label: of the rows that lack it, and of those that have it

    def __init__(
        self,
        data: DataSpec,
        of: Literal["logits", "probabilities"] = "logits",
        against: Literal["targets", "inputs"] = "targets",
        source: str | None = None,
        weights: Literal["balanced"] | None = None,
    ) -> None:
        super().__init__()
        if weights and (against == "inputs" or not data.classes):
            raise ValueError("`weights: balanced` needs targets that are classes or labels.")
        self.of, self.against, self.source, self.has_classes = of, against, source or of, data.task_type.has_classes
        self.register_buffer("weights", torch.ones(2, data.n_classes) if weights else None)

    def prepare(self, model: nn.Module, train: TrainingBatches) -> None:
        if self.weights is not None:
            flags = train.targets
            if self.has_classes:
                flags = flags[:, None] == torch.arange(self.weights.shape[1], device=flags.device)
            present = flags.long().sum(0)
            self.weights.copy_(_balanced(torch.stack([len(flags) - present, present])))

    def forward(self, predictions: Predictions, batch: Batch) -> Tensor:
        values, targets = _compared(_output(predictions, self.source), batch, self.against)
        if self.of == "logits":
            losses = torch.logaddexp(values, torch.zeros_like(values)) - values * targets
        else:
            tiny = torch.finfo(values.dtype).tiny
            losses = -torch.lerp((1 - values).clamp(min=tiny).log(), values.clamp(min=tiny).log(), targets)
            # Logits given by mistake would otherwise be clamped into a plausible loss.
            losses = torch.where((values < 0) | (values > 1), torch.nan, losses)
        if self.weights is not None:
            weights = self.weights if values.shape[1] > 1 else self.weights[:, batch.data.positive]
            losses = losses * torch.lerp(weights[0], weights[1], targets)
        return losses.sum(1)


class MeanBinaryCrossEntropy(BinaryCrossEntropy):
    """Averaged over the labels, as torch's `BCEWithLogitsLoss` is."""

    def forward(self, predictions: Predictions, batch: Batch) -> Tensor:
        return super().forward(predictions, batch) / batch.data.n_outputs


@register("loss", "lp")
class Lp(nn.Module):
    """The `root` of a row's summed absolute errors, each raised to `exponent`.

    It compares with the targets or, for an autoencoder, with the inputs. With `label`, other classes count as zero.
    """

    def __init__(
        self,
        data: DataSpec,
        exponent: PositiveFloat = 2.0,
        root: PositiveFloat = 1.0,
        against: Literal["targets", "inputs"] = "targets",
        label: Label | None = None,
        source: str = "logits",
    ) -> None:
        super().__init__()
        self.exponent, self.root, self.against, self.source = exponent, root, against, source
        self.only = class_position(label, data.classes)

    def forward(self, predictions: Predictions, batch: Batch) -> Tensor:
        values, targets = _compared(_output(predictions, self.source), batch, self.against)
        losses = (values - targets).abs().pow(self.exponent).sum(1)
        if self.root != 1:  # a root has no gradient at zero
            losses = losses.clamp(min=torch.finfo(losses.dtype).tiny).pow(1 / self.root)
        return losses if self.only is None else losses * (batch.y == self.only)


def _compared(values: Tensor, batch: Batch, against: str) -> tuple[Tensor, Tensor]:
    """Predictions and what they should be, both as `[rows, width]`."""
    values = values.reshape(len(batch.y), -1)
    if against == "targets":
        return values, _targets_for(values, batch)
    if values.numel() != batch.x.numel():
        raise InputError(f"The model gives {values.shape[1]} values for each row of {batch.x[0].numel()} inputs.")
    return values, batch.x.reshape(values.shape).to(values.dtype)


class _Regression(nn.Module):
    def __init__(self, data: DataSpec) -> None:
        super().__init__()
        if data.task_type is not REGRESSION:
            other = "bce" if data.task_type is MULTILABEL else "cross_entropy"
            raise ValueError(
                f"This loss is for regression, and the targets are classes. Use {other} or, if they are quantities, "
                "set `task: regression` under `data`."
            )
        if not data.n_targets:
            raise ValueError("The data has no target. For an autoencoder, use `loss: {use: lp, against: inputs}`.")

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


# Not from the registry, where users may replace them.
_BY_NAME = {"cross_entropy": CrossEntropy, "mean_bce": MeanBinaryCrossEntropy, "mse": SquaredError}


@register("loss", "default")
def default(data: DataSpec) -> nn.Module:
    """Cross-entropy for classes, mean binary cross-entropy for several labels, and mean squared error otherwise."""
    return _BY_NAME[data.task_type.default_loss](data)
