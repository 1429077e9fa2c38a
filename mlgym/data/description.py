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


def base_rate(data: Data, spec: DataSpec) -> float | None:
    """The share of the positive class or of the known classes, without the rows that are only ever scored."""
    if spec.positive is None and not spec.open_set:
        return None
    targets = data.pooled_targets()
    return float(np.mean(targets != UNKNOWN if spec.positive is None else targets == spec.positive))
