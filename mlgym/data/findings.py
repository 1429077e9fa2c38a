"""What a user should know before trusting a score. It is only reported, and decides nothing."""

import math
from collections import defaultdict
from statistics import fmean

import numpy as np

from mlgym.core.data_record import DataRecord, Guess
from mlgym.core.fold import Fold
from mlgym.data.source import Data

FEWEST_ROWS = 30


def findings(data: Data, folds: list[Fold]) -> DataRecord:
    if data.open_set or not data.targets.size:
        return {}
    order = np.arange(len(data.rows)) if data.times is None else data.times
    dates = data.reader.get("dates", [])
    trials = [fold for fold in folds if fold.role == "trial"]
    is_unordered = bool(dates) and any(order[fold.train].max() > order[fold.val].min() for fold in trials)
    return {
        "giveaways": giveaways(data, folds[0].train),
        "unordered_dates": dates if is_unordered else [],
        "guesses": _guesses(data, folds),
    }


def giveaways(data: Data, rows: np.ndarray) -> list[str]:
    """The columns of a table by which these rows sort into runs of the same, or nearly the same, target."""
    if data.reader.get("kind") != "table" or len(rows) < FEWEST_ROWS:
        return []
    rows = np.random.default_rng(0).choice(rows, min(len(rows), 5000), replace=False)
    suspects = np.arange(len(data.columns))
    has_classes = bool(data.classes)

    def errors(chosen: np.ndarray, columns: np.ndarray) -> np.ndarray:
        x, targets = data.rows.samples(chosen)[:, columns], data.targets[chosen].reshape(len(chosen), -1)
        return np.fmin.reduce([_neighbour_error(x, target, has_classes) for target in targets.T])

    # An error of this share of chance's, or less, gives the target away. A few rows clear nearly every column.
    limit = 0.05 if has_classes else 0.01
    suspects = suspects[~(errors(rows[:200], suspects) > 5 * limit)]
    return [data.columns[index].name for index in suspects[errors(rows, suspects) <= limit]]


def _neighbour_error(x: np.ndarray, target: np.ndarray, has_classes: bool) -> np.ndarray:
    """For each column: the error of predicting a row by its neighbour in that column's order, over that of chance."""
    _, codes, counts = np.unique(target, return_inverse=True, return_counts=True)
    order = x.T.argsort(axis=1, kind="stable")
    if has_classes:
        needed = len(counts) - 1  # even a copy of the target changes class this often
        changes = (np.diff(codes[order]) != 0).sum(1) - needed
        by_chance = len(target) * (1 - np.square(counts / len(target)).sum()) - needed
        return changes / by_chance if by_chance >= 5 else np.full(len(order), np.nan)  # too few to tell
    ranks = (counts.cumsum() - counts / 2)[codes]
    return np.square(np.diff(ranks[order])).mean(1) / (2 * ranks.var() or np.nan)


def _guesses(data: Data, folds: list[Fold]) -> dict[str, Guess]:
    """Over the rows that the summary's selection scores and test scores stand on."""
    trials = [fold for fold in folds if fold.role == "trial"]
    tested = [fold for fold in folds if fold.role == "outer"] or trials
    has_test = all("test" in fold.scored for fold in tested)
    return _guesses_on("val", data, trials) | (_guesses_on("test", data, tested) if has_test else {})


def _guesses_on(split: str, data: Data, counted: list[Fold]) -> dict[str, Guess]:
    rows = sum(len(fold.splits[split]) for fold in counted)
    score = {"classification": _guess_class, "multilabel": _guess_labels, "regression": _guess_mean}[data.task]
    by_metric = defaultdict(list)
    for fold in counted:
        for metric, value in score(data.targets[fold.train], data.targets[fold.splits[split]]).items():
            by_metric[metric].append(value)
    scores = {metric: fmean(values) for metric, values in by_metric.items()}
    return {
        f"{split}/{metric}": {"score": value, "margin": _margin(metric, value, rows)}
        for metric, value in scores.items()
        if math.isfinite(value)
    }


def _guess_class(train: np.ndarray, held: np.ndarray) -> dict[str, float]:
    width = max(train.max(), held.max()) + 1
    shares, actual = (np.bincount(targets, minlength=width) / len(targets) for targets in (train, held))
    return {
        "accuracy": float(actual[shares.argmax()]),
        "balanced_accuracy": 1 / np.count_nonzero(actual),
        "auroc": 0.5,
        "loss": float(-actual @ np.log(shares.clip(min=1 / len(train)))),
    }


def _guess_labels(train: np.ndarray, held: np.ndarray) -> dict[str, float]:
    shares = train.mean(0, dtype=np.float64).clip(0.5 / len(train), 1 - 0.5 / len(train))
    actual = held.mean(0, dtype=np.float64)
    return {"auroc": 0.5, "loss": float(-np.mean(actual * np.log(shares) + (1 - actual) * np.log1p(-shares)))}


def _guess_mean(train: np.ndarray, held: np.ndarray) -> dict[str, float]:
    errors = held - train.mean(0)
    squared = float(np.square(errors).mean())
    root = float(np.sqrt(np.square(errors).mean(0)).mean())
    return {"r2": 0.0, "mse": squared, "rmse": root, "mae": float(np.abs(errors).mean()), "loss": squared}


def _margin(metric: str, score: float, rows: int) -> float:
    """About two standard errors of what a model that has learnt nothing may gain."""
    if metric in ("accuracy", "balanced_accuracy", "auroc"):
        return min(2 * math.sqrt(score * (1 - score) / rows), (1 - score) / 2)  # so that a few rows can still pass
    share = 0.01 + 4 / rows
    return share if metric == "r2" else share * score
