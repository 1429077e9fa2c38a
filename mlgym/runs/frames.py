"""Per-row predictions as a data frame, with classes by their labels."""

from typing import Any

import numpy as np
import pandas as pd

from mlgym.core.data_record import DataRecord, Label
from mlgym.core.task import TASKS


def prediction_frame(rows: dict[str, np.ndarray], data: DataRecord) -> pd.DataFrame:
    return pd.DataFrame(prediction_columns(rows, data))


def prediction_columns(rows: dict[str, np.ndarray], data: DataRecord) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    classes = spelled_classes(data)
    for name in ("row", "target", "label", "value", "score", "reject", "probabilities"):
        if name not in rows:
            continue
        values, title = rows[name], "prediction" if name in ("label", "value") else name
        if name in ("target", "label"):
            values = TASKS[data["task"]].decode(values, classes)
        if name == "probabilities":
            columns |= {f"p({label})": column for label, column in zip(classes, values.T, strict=True)}
        elif classes and values.shape[1:] == (len(classes),):  # several labels a row
            columns |= {f"{title}({label})": column for label, column in zip(classes, values.T, strict=True)}
        elif values.size != len(values):
            columns |= {f"{title}_{index}": column for index, column in enumerate(values.reshape(len(values), -1).T)}
        else:
            columns[title] = values.ravel()
    return {name: _narrowed(values) for name, values in columns.items()}


def _narrowed(values: np.ndarray) -> Any:
    """Labels that are all numbers, or all booleans, get that type."""
    if values.dtype != object or isinstance(values[0] if len(values) else "", str):
        return values
    return pd.Series(values, copy=False).infer_objects().array


def spelled_classes(data: DataRecord) -> list[Label]:
    """The classes as the user's file writes them: `01` and `TRUE` were read as 1 and True."""
    spellings = data.get("reader", {}).get("spellings", {})
    classes = data["classes"]
    if classes and all(spellings.get(str(label)) == f"{label}.0" for label in classes):
        return [float(label) for label in classes]
    return [spellings.get(str(label), label) for label in classes]
