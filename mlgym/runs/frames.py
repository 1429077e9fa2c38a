"""Per-row predictions as a data frame, with classes by their labels."""

from typing import Any

import numpy as np
import pandas as pd


def prediction_frame(rows: dict[str, np.ndarray], data: dict[str, Any]) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    # Position -1 is a class that the model does not know, and -2 a row whose outputs are NaN.
    labels = np.array([*data["classes"], None, "unknown"], dtype=object)
    for name in ("row", "target", "label", "value", "score", "reject", "probabilities"):
        if name not in rows:
            continue
        values, title = rows[name], "prediction" if name in ("label", "value") else name
        if name in ("target", "label") and data["task"] == "classification":
            columns[title] = labels[values]
        elif name == "probabilities":
            columns |= {f"p({label})": own for label, own in zip(data["classes"], values.T, strict=True)}
        elif values.size != len(values):
            columns |= {f"{title}_{index}": own for index, own in enumerate(values.reshape(len(values), -1).T)}
        else:
            columns[title] = values.ravel()
    return pd.DataFrame(columns).infer_objects()
