"""Steps between a model's outputs and its metrics. Each reads `source` from one job's rows and writes `output`."""

import torch
from torch import Tensor

from mlgym.core.batch import Predictions
from mlgym.core.data_spec import DataSpec
from mlgym.core.errors import InputError, MissingPrediction, suggest
from mlgym.core.registry import register
from mlgym.core.task import MULTILABEL
from mlgym.scoring.outputs import NO_LABEL, binary_positive, complete


@register("post_processor", "softmax")
def softmax(
    predictions: Predictions, data: DataSpec, source: str = "logits", output: str = "probabilities"
) -> Predictions:
    """Turns each row's values into probabilities that sum to 1."""
    return {output: _read_columns(predictions, data, source).softmax(1)}


@register("post_processor", "sigmoid")
def sigmoid(
    predictions: Predictions, data: DataSpec, source: str = "logits", output: str = "probabilities"
) -> Predictions:
    """Maps each value to between 0 and 1."""
    return {output: _read(predictions, data, source).sigmoid()}


@register("post_processor", "argmax")
def argmax(predictions: Predictions, data: DataSpec, source: str = "logits", output: str = "label") -> Predictions:
    """The position of each row's largest value."""
    peak, position = _read_columns(predictions, data, source).max(1)
    return {output: torch.where(peak.isnan(), NO_LABEL, position)}


@register("post_processor", "threshold")
def threshold(
    predictions: Predictions,
    data: DataSpec,
    source: str = "probabilities",
    output: str = "label",
    threshold: float = 0.5,
) -> Predictions:
    """Predicts the positive class above a threshold. An output other than `label` gets 1 above it, and 0 elsewhere."""
    values, above, below = _read(predictions, data, source), 1, 0
    if output == "label" and data.task_type is not MULTILABEL:
        if (positive := binary_positive(data)) is None:
            raise InputError("A threshold gives a `label` only when there are two classes. Use argmax.")
        above, below = positive, 1 - positive
        if values.shape[1:] == (2,):
            values = values[:, positive]
    return {output: torch.where(values.isnan(), NO_LABEL, torch.where(values > threshold, above, below))}


@register("post_processor", "min")
def minimum(predictions: Predictions, data: DataSpec, source: str = "logits", output: str = "score") -> Predictions:
    """Each row's smallest value."""
    return {output: _read(predictions, data, source).amin(1)}


@register("post_processor", "max")
def maximum(predictions: Predictions, data: DataSpec, source: str = "logits", output: str = "score") -> Predictions:
    """Each row's largest value."""
    return {output: _read(predictions, data, source).amax(1)}


@register("post_processor", "copy")
def copy(predictions: Predictions, data: DataSpec, source: str, output: str = "logits") -> Predictions:
    """Gives a prediction a second name, such as one that losses and metrics read."""
    return {output: _read(predictions, data, source)}


def _read(predictions: Predictions, data: DataSpec, source: str) -> Tensor:
    if source not in predictions:
        predictions = complete(predictions, data)
    if source not in predictions:
        raise MissingPrediction(
            f"A post-processor reads '{source}', which the model does not give. {suggest(source, predictions)}"
        )
    return predictions[source]


def _read_columns(predictions: Predictions, data: DataSpec, source: str) -> Tensor:
    values = _read(predictions, data, source)
    if values.ndim < 2 or values.shape[1] < 2:
        raise InputError(
            f"'{source}' has one value a row, so softmax and argmax are constant. Use sigmoid or threshold."
        )
    return values
