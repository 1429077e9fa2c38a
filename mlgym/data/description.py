"""Describes loaded data, for components and for the log."""

import numpy as np

from mlgym.core.data_record import DataRecord
from mlgym.core.data_spec import DataSpec
from mlgym.core.errors import InputError
from mlgym.core.task import UNKNOWN
from mlgym.data.prepare import fingerprint
from mlgym.data.source import Data


def describe(data: Data) -> tuple[DataSpec, DataRecord]:
    """The spec of the raw samples, and what the log stores. Refuses data that leaves nothing to learn."""
    if len(data.classes) == 1:
        raise InputError(f"Every row of the data has the class '{data.classes[0]}', so there is nothing to learn.")
    sample = data.rows.samples([0])
    is_array = isinstance(sample, np.ndarray) and sample.dtype.kind in "biuf"
    if is_array and not sample.size and "left_out" in data.reader:  # not sooner, since `windows` may add inputs
        raise InputError(_why_no_inputs(data.reader["left_out"]))
    if is_array and not sample.size:
        raise InputError(f"The samples have the shape {sample.shape[1:]}, so there is nothing to learn from.")
    spec = data.spec(sample.shape[1:] if is_array else ())
    return spec, {
        "fingerprint": fingerprint(data),
        "rows": len(data.rows),
        **spec.record(),
        "base_rate": base_rate(data, spec),
        "shape": list(spec.shape) if is_array else None,
        "dtype": sample.dtype.name if is_array else None,
        "reader": data.reader,
    }


def _why_no_inputs(left_out: dict[str, str]) -> str:
    reasons = "".join(f" '{name}' {why}." for name, why in list(left_out.items())[:10])
    advice = " To use a column, list it under `numeric` or `categorical`." if left_out else ""
    return f"The table has no column left to learn from.{reasons}{advice} To forecast from past targets, use `windows`."


def base_rate(data: Data, spec: DataSpec) -> float | None:
    """The share of the positive class or of the known classes, without the rows that are only ever scored."""
    if spec.positive is None and not spec.open_set:
        return None
    targets = data.pooled_targets()
    return float(np.mean(targets != UNKNOWN if spec.positive is None else targets == spec.positive))
