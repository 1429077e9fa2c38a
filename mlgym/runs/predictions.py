"""A job's stored predictions, and the counts and curves drawn from them.

`rows` is one split as `read_predictions` gives it, and `data` is the `data` of the job's experiment.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mlgym.core.data_record import DataRecord
from mlgym.core.errors import InputError
from mlgym.runs.records import Job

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


def read_arrays(storage: "StorageConnector", key: str) -> dict[str, np.ndarray]:
    """All of one file, by `job/split/name`."""
    from safetensors import SafetensorError
    from safetensors.numpy import load

    with storage.get(key) as stream:
        try:
            return load(stream.read())
        except SafetensorError as error:
            raise InputError(f"{key} is damaged: {error}.") from None


def read_predictions(storage: "StorageConnector", job: Job) -> dict[str, Rows]:
    """The job's arrays by split and name."""
    if job.result is None:
        raise InputError(f"Job {job.id} has not finished, so it has no predictions.")
    arrays = read_arrays(storage, job.result.predictions)
    splits: dict[str, Rows] = {}
    for key in sorted(arrays):
        owner, _, rest = key.partition("/")
        if owner == job.id:
            split, _, name = rest.rpartition("/")
            splits.setdefault(split, {})[name] = arrays[key]
    return splits


def confusion(rows: Rows, data: DataRecord) -> Confusion:
    """Counts by true and predicted class."""
    labels, target, label = true_and_predicted(rows, data)
    size = len(labels)
    return Confusion(labels, np.bincount(target * size + label, minlength=size * size).reshape(size, size))


def true_and_predicted(rows: Rows, data: DataRecord) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The labels, and each row's two positions in them. Unknown and rejected rows go under a last label."""
    if "label" not in rows:
        raise InputError("A confusion matrix needs predicted classes, and this job has none.")
    if data.get("task") == "multilabel":
        raise InputError("A confusion matrix needs one class for each row, and these rows have several labels.")
    labels = [str(label) for label in data["classes"]]
    target, label = rows["target"].astype(np.int64), rows["label"].astype(np.int64)
    unknown = len(labels)
    positive = data.get("positive_index")
    if len(labels) == 2 and positive is not None:  # one class against the rest, which includes unknown rows
        target = np.where(target < 0, 1 - positive, target)
    elif "reject" in rows:
        label = np.where(rows["reject"], unknown, label)
    target, label = np.where(target < 0, unknown, target), np.where(label < 0, unknown, label)
    if (target == unknown).any() or (label == unknown).any():
        labels.append("(unknown)")
    return labels, target, label


def label_counts(rows: Rows) -> np.ndarray:
    """For each of several labels: its true positives, false positives, false negatives and true negatives."""
    actual, predicted = rows["target"] > 0, rows["label"] > 0
    cases = (actual & predicted, ~actual & predicted, actual & ~predicted, ~actual & ~predicted)
    return np.stack([case.sum(0) for case in cases], axis=1)


def roc(rows: Rows, data: DataRecord) -> list[Curve]:
    """True against false positive rate. Empty where no class has both members and others, or scores are NaN."""
    curves = []
    for label, positive, scores in _usable_rankings(rows, data):
        hits, misses = (np.append(0, counts) for counts in _counts_by_threshold(positive, scores))
        x, y = misses / misses[-1], hits / hits[-1]
        curves.append(Curve(label, x, y, float(np.diff(x) @ (y[1:] + y[:-1]) / 2), float(positive.mean())))
    return curves


def precision_recall(rows: Rows, data: DataRecord) -> list[Curve]:
    """Precision against recall. Each precision also holds for the interval before its point."""
    curves = []
    for label, positive, scores in _usable_rankings(rows, data):
        hits, misses = _counts_by_threshold(positive, scores)
        x, y = np.append(0, hits / hits[-1]), np.append(1, hits / (hits + misses))
        curves.append(Curve(label, x, y, float(np.diff(x) @ y[1:]), float(positive.mean())))
    return curves


def _counts_by_threshold(positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """True and false positives at each distinct score, from the highest. Importing scikit-learn would take a second."""
    levels = np.unique(-scores, return_inverse=True)[1]
    hits = np.bincount(levels, weights=positive).cumsum()
    return hits, np.bincount(levels).cumsum() - hits


def _usable_rankings(rows: Rows, data: DataRecord) -> list[tuple[str, np.ndarray, np.ndarray]]:
    return [
        (label, positive, scores.astype(np.float64))
        for label, positive, scores in _rankings(rows, data)
        if positive.any() and not positive.all() and not np.isnan(scores).any()
    ]


def _rankings(rows: Rows, data: DataRecord) -> list[tuple[str, np.ndarray, np.ndarray]]:
    target, classes, positive = rows["target"], data.get("classes") or (), data.get("positive_index")
    if "probabilities" in rows and target.ndim == 2 and classes:
        return [(str(label), target[:, i] > 0, rows["probabilities"][:, i]) for i, label in enumerate(classes)]
    if "score" in rows and positive is not None:
        return [(str(classes[positive]), target == positive, rows["score"])]
    if "score" in rows and (target < 0).any():
        return [("known classes", target >= 0, rows["score"])]
    if "probabilities" in rows:
        columns = rows["probabilities"].T
        return [(str(label), target == index, columns[index]) for index, label in enumerate(classes)]
    return []
