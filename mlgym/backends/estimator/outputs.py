"""What losses and metrics read, from what an estimator gives. These are pure functions of tensors."""

import torch
from torch import Tensor

from mlgym.core.batch import Predictions
from mlgym.core.data_spec import DataSpec
from mlgym.core.task import MULTILABEL
from mlgym.scoring.outputs import binary_positive


def from_values(values: Tensor) -> Predictions:
    """A user's loss may read them as it reads a network's output."""
    return {"value": values, "logits": values if values.ndim > 1 else values[:, None]}


def from_probabilities(probabilities: Tensor, data: DataSpec) -> Predictions:
    """As in scikit-learn's `log_loss`, a class that is ruled out and yet occurs costs much, but not infinity."""
    limits = torch.finfo(probabilities.dtype)
    if data.task_type is MULTILABEL:
        logits = probabilities.clamp(min=limits.eps).log() - (1 - probabilities).clamp(min=limits.eps).log()
        return {"probabilities": probabilities, "logits": logits, "label": (probabilities > 0.5).long()}
    outputs = {
        "probabilities": probabilities,
        "logits": probabilities.clamp(min=limits.eps).log(),
        "label": probabilities.argmax(-1),
    }
    if (positive := binary_positive(data)) is not None:
        second = probabilities[..., 1].clamp(limits.tiny, 1 - limits.eps / 2)
        odds = second.log() - (1 - second).log()
        outputs["score"] = odds if positive else -odds
    return outputs


def from_decisions(decisions: Tensor, classes: list[int], data: DataSpec) -> Predictions:
    """For the output of `decision_function`, which is read as logits. `classes` are the positions in `classes_`."""
    if decisions.ndim == 1:
        decisions = torch.stack([torch.zeros_like(decisions), decisions], 1)
    if len(classes) == data.n_classes:
        return {"logits": decisions}
    absent = decisions.amin(1, keepdim=True) - 36  # the logarithm of the probability that `log_loss` would give it
    return {"logits": with_all_classes(decisions - absent, classes, data) + absent}


def with_all_classes(columns: Tensor, classes: list[int], data: DataSpec) -> Tensor:
    """A class that the training rows lacked gets a column of zeros."""
    if len(classes) == data.n_classes:
        return columns
    padded = torch.cat([columns, torch.zeros_like(columns[:, :1])], 1)
    return padded[:, [classes.index(position) if position in classes else -1 for position in range(data.n_classes)]]
