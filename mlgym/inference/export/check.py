"""Runs an exported file in ONNX Runtime, and compares it with `predict`."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd

from datastack.tables.dates import ISO
from mlgym.data.new_tables import TableEncoder
from mlgym.inference.export.graph import NotExportable
from mlgym.inference.predictor import Predictor

TOLERANCE = 1e-4  # float32 sums in another order stay far below it
NEAR_TIES = 0.002  # the share of rows whose label may fall on the other side by rounding
UNSEEN = "a category that training never saw"


@dataclass(frozen=True)
class Check:
    rows: int
    difference: float  # the largest; for an output beyond 1, relative to its size
    other_labels: int


def check(file: bytes, names: dict[str, str], predictor: Predictor, rows: Any) -> Check:
    """`names` are those of the file's outputs, by what they hold. `rows` are a data frame, or an array."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    largest, other_labels = 0.0, 0
    try:
        session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
        parts = [rows, rows[:1], rows[1:3]]
        outputs = [dict(zip(names, session.run(list(names.values()), _feed(part)), strict=True)) for part in parts]
    except Exception as error:  # ONNX Runtime's errors have no common base
        raise NotExportable(f"ONNX Runtime cannot run it. {str(error).strip()[:400]}") from None
    scales: dict[str, float] = {}
    for part, found in zip(parts, outputs, strict=True):
        with warnings.catch_warnings(action="ignore"):  # about the gaps
            expected = predictor.predict(part)
        for name, values in found.items():
            wanted, values = _columns_for(name, expected), values.reshape(len(values), -1)
            if values.shape != wanted.shape:
                raise NotExportable(f"for {len(part)} rows, its `{name}` has the shape {values.shape}.")
            if name in ("label", "reject"):
                differing = int(_differ(values, wanted).any(1).sum())
                other_labels = max(other_labels, differing)
                if differing > NEAR_TIES * len(rows) * bool(found.keys() - {"label", "reject"}):
                    raise _mismatch(f"`{name}` differs from `predict` in {differing} of {len(part)} rows")
            else:
                scale = scales.setdefault(name, max(1.0, float(np.nan_to_num(np.abs(wanted), posinf=0).mean())))
                largest = max(largest, difference := _difference(values, wanted, scale))
                if difference > TOLERANCE:
                    raise _mismatch(f"`{name}` differs from `predict` by {difference:.2g}")
    return Check(len(rows), largest, other_labels)


def _mismatch(what: str) -> NotExportable:
    return NotExportable(
        f"in ONNX Runtime, {what}. A model does that if a row's result depends on the other rows, on earlier calls or "
        "on random numbers, or if its converter is inexact."
    )


def _feed(rows: Any) -> dict[str, np.ndarray]:
    if not isinstance(rows, pd.DataFrame):
        return {"x": rows}
    return {
        str(name): values.to_numpy(np.float32 if values.dtype.kind == "f" else object) for name, values in rows.items()
    }


def _columns_for(output: str, predictions: pd.DataFrame) -> np.ndarray:
    start = {"label": "prediction", "value": "prediction", "probabilities": "p("}.get(output, output)
    return predictions[[name for name in predictions if str(name).startswith(start)]].to_numpy()


def _differ(labels: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """A row without a class has a stand-in of the labels' type."""
    has_class = pd.notna(wanted) & (wanted.astype(str) != "unknown")
    return has_class & (labels.astype(str) != wanted.astype(str)) & (labels.astype(object) != wanted.astype(object))


def _difference(found: np.ndarray, wanted: np.ndarray, scale: float) -> float:
    found, wanted = found.astype(np.float64), wanted.astype(np.float64)
    unequal = (found != wanted) & ~(np.isnan(found) & np.isnan(wanted))
    with np.errstate(invalid="ignore"):
        differences = np.abs(found - wanted)[unequal] / np.maximum(scale, np.abs(wanted[unequal]))
    return float(np.nan_to_num(differences, nan=np.inf).max(initial=0))


def raw_table(x: np.ndarray, tables: TableEncoder) -> pd.DataFrame:
    """The columns that these samples were read from. Some rows get gaps and unseen categories, as far as allowed."""
    rng = np.random.default_rng(0)
    fields, columns = {field.name: field for field in tables.fields}, {}
    for column, values in zip(tables.spec.columns, x.T, strict=True):
        field, spoilt = fields[column.name], rng.random(len(x)) < min(0.05, 1 / x.shape[1])
        if column.categories is not None:
            names = np.array([*column.categories, "", UNSEEN], object)
            columns[column.name] = names[np.where(spoilt, -1, np.nan_to_num(values, nan=-2)).astype(np.intp)]
            continue
        values = np.where(spoilt & (tables.spec.is_table or column.has_missing), np.nan, values).astype(np.float32)
        if field.kind == "date":
            dates = pd.Series(pd.to_datetime(values.astype(np.float64), unit="D")).dt.round("s")
            spelling = "%Y-%m-%d %H:%M:%S" if field.date_format in (None, ISO) else str(field.date_format)
            values = dates.dt.strftime(spelling).fillna("").to_numpy(object)
        columns[column.name] = values
    return pd.DataFrame(columns)
