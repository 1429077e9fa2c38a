"""The config that `mlgym init --data FILE --target COLUMN` writes."""

import json
import os
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mlgym.core.errors import InputError
from mlgym.data.advice import advise
from mlgym.data.description import describe
from mlgym.data.findings import findings
from mlgym.data.prepare import as_data
from mlgym.data.source import Data
from mlgym.data.table import table
from mlgym.data.validators import holdout, nested_cv
from mlgym.reports.typeset import printable
from mlgym.runs.data_notes import data_notes

NESTED_ROWS = range(50, 10_000)  # fewer do not fill the folds, and with more a single test split is steady enough
FOLDS = 5


def config_for(path: Path, target: str, folder: Path) -> str:
    """The data is loaded and divided with these settings first, so the config is known to run."""
    if not path.exists():
        raise InputError(f"There is no file {path}.")
    advice = advise(path, target)
    data = as_data(table(path, **advice.settings))
    record = describe(data)[1]
    validation, why = _validation(data)
    settings = {name: value for name, value in validation.items() if name != "use"}
    record |= findings(data, (nested_cv if validation["use"] == "nested_cv" else holdout)(data, **settings))

    lines = ["# Run with: mlgym run --config config.yaml", "data:", "  use: table"]
    is_near = path.resolve().is_relative_to(folder.resolve().parent)  # so that the two can move together
    written = os.path.relpath(path.resolve(), folder.resolve()) if is_near else str(path.resolve())
    lines.append(f"  path: {_yaml(written)}")
    for name, value in advice.settings.items():
        lines += [*_comment(advice.reasons[name], "  "), f"  {name}: {_yaml(value)}"]
    lines += _comment(list(data_notes(record)), "  ")
    lines += _comment(["Numbers are standardised, gaps filled and categories encoded, all from the training rows."])
    for name, value, reason in [*_training(data), ("validation", validation, why)]:
        lines += [*_comment([reason]), f"{name}: {_yaml(value)}"]
    return "\n".join(lines) + "\n"


def _validation(data: Data) -> tuple[dict[str, Any], str]:
    rows = len(data.rows)
    validation: dict[str, Any] = {"use": "holdout", "val": 0.2, "test": 0.2}
    why = f"Of the {rows:,} rows, a fifth choose the settings, and another fifth test that choice."
    if rows in NESTED_ROWS:
        validation = {"use": "nested_cv", "outer_folds": FOLDS, "inner_folds": 3}
        why = f"With {rows:,} rows, a single test split would be noisy. So each is tested once, in {FOLDS} folds."
    if data.classes and np.bincount(data.targets).min() < FOLDS:
        validation["by"] = "random"
        why += " A class is too rare to be in every split, so they are not stratified."
    return validation, why


def _training(data: Data) -> Iterator[tuple[str, Any, str]]:
    rows = len(data.rows)
    yield "model", {"use": "mlp", "hidden": {"sweep": [[], [64]]}}, "A linear model, and one with a hidden layer."
    optimizer = {
        "use": "adam",
        "lr": 0.03 if rows < NESTED_ROWS.stop else 0.01,
        "weight_decay": {"sweep": [0.0001, 0.003, 0.03, 0.3]},
    }
    yield "optimizer", optimizer, "Validation rows choose how strongly the weights are held back."
    yield "scheduler", {"use": "cosine_annealing_lr", "every": "step"}, "The rate falls to zero, so the weights settle."
    yield "batch_size", 64 if rows < NESTED_ROWS.stop else 256, f"It suits {rows:,} rows."
    epochs = 30 if rows < 100_000 else 10
    if rows < NESTED_ROWS.stop:
        epochs = 2
        yield "batches_per_epoch", 300, "Epochs are few and long: among many, a few validation rows pick one by luck."
    yield "epochs", epochs, "Each job keeps its best epoch."
    yield "metrics", list(data.task_type.usual_metrics), f"The usual ones for {data.task}."


def _comment(sentences: list[str], indent: str = "") -> list[str]:
    """Column names come from the user's file, so nothing in them may end the comment."""
    start = f"{indent}# "
    wrap = textwrap.TextWrapper(118, start, start, break_long_words=False, break_on_hyphens=False).wrap
    return [line for sentence in sentences for line in wrap(printable(sentence))]


def _yaml(value: Any) -> str:
    """On one line, with quotes around any text that YAML could take for something else."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_yaml(key)}: {_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_yaml, value)) + "]"
    is_word = isinstance(value, str) and re.fullmatch(r"[A-Za-z_][A-Za-z_0-9]*", value)
    if is_word and value.lower() not in ("true", "false", "null", "yes", "no", "on", "off"):
        return value
    return json.dumps(value, ensure_ascii=not str(value).isprintable())
