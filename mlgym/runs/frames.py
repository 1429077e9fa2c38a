"""Per-row predictions as a data frame, with classes by their labels."""

from typing import Any

import numpy as np
import pandas as pd

from mlgym.core.data_record import DataRecord
from mlgym.core.task import TASKS


def prediction_frame(rows: dict[str, np.ndarray], data: DataRecord) -> pd.DataFrame:
    columns: dict[str, Any] = {}
    for name in ("row", "target", "label", "value", "score", "reject", "probabilities"):
        if name not in rows:
            continue
        values, title = rows[name], "prediction" if name in ("label", "value") else name
        if name in ("target", "label"):
            values = TASKS[data["task"]].decode(values, data["classes"])
        if name == "probabilities":
            columns |= {f"p({label})": column for label, column in zip(data["classes"], values.T, strict=True)}
        elif values.size != len(values):
            columns |= {f"{title}_{index}": column for index, column in enumerate(values.reshape(len(values), -1).T)}
        else:
            columns[title] = values.ravel()
    return pd.DataFrame(columns).infer_objects()
