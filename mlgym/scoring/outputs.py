"""Derives what metrics read from what a model gives."""

import math

import torch
from torch import Tensor

from mlgym.core.batch import Predictions
from mlgym.core.data_spec import DataSpec
from mlgym.core.task import CLASSIFICATION, MULTILABEL, REGRESSION

NO_LABEL = -2
"""The `label` of a row whose outputs hold NaN. An argmax would name the first class, and earn its share of the rows."""


def binary_positive(data: DataSpec) -> int | None:
    """The position of the positive class, if the task is to tell it from one other."""
    return data.positive if data.n_classes == 2 else None


def complete(predictions: Predictions, data: DataSpec, leading: int = 1) -> Predictions:
    """Add `probabilities`, `label` and `score`, or `value`, where they are missing and follow from the rest.

    `leading` counts the dimensions up to the rows: 1 for `[rows, …]`, 2 for `[members, rows, …]`. Outputs of a width
    that does not fit the task give nothing, since a custom loss may need no more.
    """
    return _COMPLETE[data.task_type](predictions, data, leading)


def _complete_values(predictions: Predictions, data: DataSpec, leading: int) -> Predictions:
    value = _columns(predictions.get("value", predictions.get("logits")), leading, data.n_targets)
    return predictions if value is None else predictions | {"value": value.squeeze(-1)}


def _complete_classes(predictions: Predictions, data: DataSpec, leading: int) -> Predictions:
    done, positive = dict(predictions), binary_positive(data)
    widths = (data.n_classes,) if positive is None else (1, 2)
    logits = _columns(done.get("logits"), leading, *widths)
    probabilities = _columns(done.get("probabilities"), leading, *widths)
    if probabilities is not None:
        if probabilities.shape[-1] < data.n_classes:
            probabilities = _pair(1 - probabilities[..., 0], probabilities[..., 0], positive)
        done["probabilities"] = probabilities
        logits = probabilities.log() if logits is None else logits
    for name in ("score", "label"):
        if (given := _columns(done.get(name), leading, 1)) is not None:
            done[name] = given[..., 0]

    evidence = [done[name] for name in ("score", "label") if name in done]
    if logits is not None:
        derived, peak = _from_many(logits, data) if positive is None else _from_two(logits, positive)
        done = derived | done
        evidence.append(peak)
    if "label" in done:
        label = done["label"]
        if label.dtype == torch.bool and positive is not None:
            label = torch.where(label, positive, 1 - positive)
        for values in evidence:
            if values.is_floating_point() and values.shape == label.shape:
                label = torch.where(values.isnan(), NO_LABEL, label)
        done["label"] = label.long()
    return done


def _complete_labels(predictions: Predictions, data: DataSpec, leading: int) -> Predictions:
    """`probabilities` and `label` have a column for each label."""
    names = ("logits", "probabilities", "label")
    logits, probabilities, label = (_columns(predictions.get(name), leading, data.n_targets) for name in names)
    if probabilities is None and logits is not None:
        probabilities = logits.sigmoid()
        label = logits > 0 if label is None else label
    if probabilities is None:
        return predictions if label is None else predictions | {"label": label.long()}
    label = probabilities > 0.5 if label is None else label
    label = torch.where(probabilities.isnan(), NO_LABEL, label.long())
    return predictions | {"probabilities": probabilities, "label": label}


_COMPLETE = {CLASSIFICATION: _complete_classes, MULTILABEL: _complete_labels, REGRESSION: _complete_values}


def _columns(values: Tensor | None, leading: int, *widths: int) -> Tensor | None:
    """The values as `[…, rows, width]` in at least single precision, if they have one of the widths."""
    if values is None or values.ndim < leading or (width := math.prod(values.shape[leading:])) not in widths:
        return None
    if values.dtype in (torch.float16, torch.bfloat16):
        values = values.float()
    return values.reshape(*values.shape[:leading], width)


def _pair(of_negative: Tensor, of_positive: Tensor, positive: int | None) -> Tensor:
    return torch.stack([of_negative, of_positive] if positive else [of_positive, of_negative], dim=-1)


def _from_two(logits: Tensor, positive: int) -> tuple[Predictions, Tensor]:
    """The derived predictions, and a value for each row that is NaN where they mean nothing."""
    if logits.shape[-1] == 1:
        score = logits[..., 0]
        second = score > 0 if positive else score <= 0
    else:
        score = logits[..., positive] - logits[..., 1 - positive]
        second = logits[..., 1] > logits[..., 0]
    probabilities = _pair((-score).sigmoid(), score.sigmoid(), positive)
    return {"score": score, "label": second.long(), "probabilities": probabilities}, score


def _from_many(logits: Tensor, data: DataSpec) -> tuple[Predictions, Tensor]:
    peak, label = logits.max(-1, keepdim=True)
    odds = (logits - peak).exp()
    probabilities = odds / odds.sum(-1, keepdim=True)  # for a few classes, several times quicker than `softmax`
    derived = {"label": label[..., 0], "probabilities": probabilities}
    if data.open_set:
        # The largest log-probability. `log_softmax` rounds it to 0 for every confident row, and those would tie.
        derived["score"] = -odds.scatter(-1, label, 0).sum(-1).log1p()
    return derived, probabilities[..., 0]
