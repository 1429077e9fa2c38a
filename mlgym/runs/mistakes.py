"""Where a job's predictions go wrong. `rows` and `data` are as in `predictions`."""

from typing import Any

import numpy as np

from mlgym.core.data_record import DataRecord
from mlgym.core.errors import InputError
from mlgym.runs.predictions import Rows, label_counts, true_and_predicted

BINS = 10
MOST_POINTS = 2000
WORST = 20


def cell_rows(rows: Rows, data: DataRecord, actual: int, predicted: int) -> dict[str, np.ndarray]:
    """The rows in one cell of the confusion matrix, most confident first.

    `confidence` is the probability of the predicted class, and `of_actual` that of the true one, where there is one.
    """
    labels, target, label = true_and_predicted(rows, data)
    if max(actual, predicted) >= len(labels):
        raise InputError(f"The confusion matrix has {len(labels)} classes, which count from 0.")
    inside = (target == actual) & (label == predicted)
    found = {"row": rows["row"][inside]}
    for name, position in (("confidence", predicted), ("of_actual", actual)):
        if "probabilities" in rows and position < len(data["classes"]):
            found[name] = rows["probabilities"][inside, position].astype(np.float64)
    keys = [found["row"]]
    if "score" in rows:  # it still tells rows apart where their probabilities round to 1
        found["score"] = rows["score"][inside].astype(np.float64)
        positive = data.get("positive_index")
        says_positive = predicted < len(data["classes"]) if positive is None else predicted == positive
        keys.append(-found["score"] if says_positive else found["score"])
    keys += [-found["confidence"]] if "confidence" in found else []
    order = np.lexsort(keys)
    return {name: values[order] for name, values in found.items()}


def label_scores(rows: Rows) -> list[dict[str, float]]:
    """Precision, recall and F1 for each of several labels. One that nothing counts towards is 0."""
    return [
        {
            "precision": found / max(1, found + alarms),
            "recall": found / max(1, found + missed),
            "f1": 2 * found / max(1, 2 * found + alarms + missed),
        }
        for found, alarms, missed, _ in label_counts(rows).tolist()
    ]


def calibration(rows: Rows, data: DataRecord) -> dict[str, Any] | None:
    """For bins of equal width: the mean `predicted` probability, the share that was `observed`, and their `rows`."""
    if "probabilities" not in rows:
        return None
    probabilities, target, positive = (
        rows["probabilities"].astype(np.float64),
        rows["target"],
        data.get("positive_index"),
    )
    if data["task"] == "multilabel":
        of, chances, hits = "each label", probabilities.ravel(), target.ravel() > 0
    elif positive is not None and probabilities.shape[1] == 2:
        of, chances, hits = f"the class {data['classes'][positive]}", probabilities[:, positive], target == positive
    else:
        known = probabilities[target >= 0]
        of, chances, hits = "the likeliest class", known.max(1), known.argmax(1) == target[target >= 0]
    if not len(chances) or not np.isfinite(chances).all():
        return None
    bins = (chances * BINS).astype(np.int64).clip(0, BINS - 1)
    counts = np.bincount(bins)
    predicted, observed = (np.bincount(bins, values)[counts > 0] / counts[counts > 0] for values in (chances, hits))
    return {"of": of, "predicted": predicted, "observed": observed, "rows": counts[counts > 0]}


def fits(rows: Rows, data: DataRecord) -> list[dict[str, Any]]:
    """For each target of a regression: rows with their `actual` and `predicted` value, the largest error first.

    A `residual` is the first less the second. Of many rows, the worst are kept, and an even sample of the others.
    """
    if "value" not in rows or rows["value"].size != rows["target"].size or not len(rows["row"]):
        return []
    actual, predicted = (rows[name].reshape(len(rows["row"]), -1).T.astype(np.float64) for name in ("target", "value"))
    names = data.get("reader", {}).get("target") or []
    names = names if len(names) == len(actual) else [f"target {index}" for index in range(len(actual))]
    found = []
    for name, truth, guess in zip(names, actual, predicted, strict=True):
        finite = np.flatnonzero(np.isfinite(truth - guess))
        order = finite[np.argsort(-abs(truth - guess)[finite], kind="stable")]
        kept = np.concatenate([order[:WORST], order[WORST :: 1 + len(order) // (MOST_POINTS - WORST)]])
        values = {"actual": truth[kept], "predicted": guess[kept], "residual": (truth - guess)[kept]}
        found.append({"target": name, "finite": len(finite), "row": rows["row"][kept], **values})
    return found
