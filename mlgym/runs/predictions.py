"""A job's stored predictions, and the counts and curves drawn from them.

`rows` is one split as `read_predictions` gives it, and `data` is the `data` of the job's experiment.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mlgym.core.errors import InputError
from mlgym.runs.state import Job

if TYPE_CHECKING:
    from datastack import StorageConnector

Rows = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Confusion:
    """`counts[i, j]` rows of class `labels[i]` were predicted as `labels[j]`."""

    labels: list[str]
    counts: np.ndarray


@dataclass(frozen=True, eq=False)
class Curve:
    """One class against the rest, with a point for each distinct score."""

    label: str
    x: np.ndarray
    y: np.ndarray
    area: float  # AUROC, or average precision
    base_rate: float


def read_predictions(storage: "StorageConnector", job: Job) -> dict[str, Rows]:
    """The job's arrays by split and name."""
    from safetensors import SafetensorError
    from safetensors.numpy import load

    if job.result is None:
        raise InputError(f"Job {job.id} has not finished, so it has no predictions.")
    with storage.get(job.result.predictions) as stream:
        try:
            arrays = load(stream.read())
        except SafetensorError as error:
            raise InputError(f"{job.result.predictions} is damaged: {error}.") from None
    splits: dict[str, Rows] = {}
    for key in sorted(arrays):
        owner, _, rest = key.partition("/")
        if owner == job.id:
            split, _, name = rest.rpartition("/")
            splits.setdefault(split, {})[name] = arrays[key]
    return splits


def confusion(rows: Rows, data: dict[str, Any]) -> Confusion:
    """Counts by true and predicted class. Rows of no known class, and rejected rows, go under a last label."""
    if "label" not in rows:
        raise InputError("A confusion matrix needs predicted classes, and this job has none.")
    labels = [str(label) for label in data["classes"]]
    target, label = rows["target"].astype(np.int64), rows["label"].astype(np.int64)
    unknown = len(labels)
    if len(labels) == 2 and data.get("positive_index") is not None:
        target = np.where(
            target < 0, 1 - data["positive_index"], target
        )  # one against the rest: the unknown are the rest
    elif "reject" in rows:
        label = np.where(rows["reject"], unknown, label)
    target, label = np.where(target < 0, unknown, target), np.where(label < 0, unknown, label)
    if (target == unknown).any() or (label == unknown).any():
        labels.append("(unknown)")
    size = len(labels)
    return Confusion(labels, np.bincount(target * size + label, minlength=size * size).reshape(size, size))


def roc(rows: Rows, data: dict[str, Any]) -> list[Curve]:
    """True against false positive rate. Empty where no class has both members and others, or scores are NaN."""
    curves = []
    for label, hits, misses in _counts(rows, data):
        x, y = np.r_[0, misses / misses[-1]], np.r_[0, hits / hits[-1]]
        curves.append(Curve(label, x, y, float(np.trapezoid(y, x)), float(hits[-1] / (hits[-1] + misses[-1]))))
    return curves


def precision_recall(rows: Rows, data: dict[str, Any]) -> list[Curve]:
    """Precision against recall. Each precision holds back to the point before it."""
    curves = []
    for label, hits, misses in _counts(rows, data):
        x, y = np.r_[0, hits / hits[-1]], np.r_[1, hits / (hits + misses)]
        curves.append(Curve(label, x, y, float(np.diff(x) @ y[1:]), float(y[-1])))
    return curves


def _counts(rows: Rows, data: dict[str, Any]) -> list[tuple[str, np.ndarray, np.ndarray]]:
    """True and false positives at each distinct score, from the highest down."""
    counts = []
    for label, positive, scores in _rankings(rows, data):
        if positive.any() and not positive.all() and not np.isnan(scores).any():
            order = np.argsort(scores)[::-1]
            ends = np.flatnonzero(np.r_[scores[order][1:] != scores[order][:-1], True])
            hits = np.cumsum(positive[order])[ends]
            counts.append((label, hits, ends + 1 - hits))
    return counts


def _rankings(rows: Rows, data: dict[str, Any]) -> list[tuple[str, np.ndarray, np.ndarray]]:
    target, classes, positive = rows["target"], data.get("classes") or (), data.get("positive_index")
    if "score" in rows and positive is not None:
        return [(str(classes[positive]), target == positive, rows["score"])]
    if "score" in rows and (target < 0).any():
        return [("known classes", target >= 0, rows["score"])]
    if "probabilities" in rows:
        columns = rows["probabilities"].astype(np.float32).T
        return [(str(label), target == index, columns[index]) for index, label in enumerate(classes)]
    return []
