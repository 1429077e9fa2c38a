"""A model that is loaded once, and applied to new rows."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from datastack import default_storage
from mlgym.core.builder import Builder, BuildError
from mlgym.core.data_spec import Column
from mlgym.core.errors import InputError
from mlgym.data.new_rows import NewRows, reader_node
from mlgym.inference.code import CodeGuard, import_components
from mlgym.inference.models import Model
from mlgym.runs.code_copy import find_base
from mlgym.runs.frames import prediction_columns
from mlgym.runs.state import RunState

_NO_CATEGORY = "is empty or new, and counts as no category"


class Predictor:
    """`Results.predictor` gives one. Once loaded, it no longer reads the run folder."""

    def __init__(self, folder: Path, state: RunState, model: Model, trust_code: bool) -> None:
        self.model = model
        entries = [reader_node(model.data), model.data["reader"].get("embedding")]
        import_components(folder, state, entries, trust_code)
        self._unchanged_code = CodeGuard(folder, state, entries)
        builder = Builder(find_base(folder, state), storage=default_storage())
        try:
            self.new_rows = NewRows(model.data, builder.build, model.fills_gaps)
        except BuildError as error:
            raise InputError(f"Cannot build the reader of new rows: {error.__cause__}") from None

    def predict(self, inputs: Any, keep: Sequence[str] = ()) -> pd.DataFrame:
        """A row of predictions for each row of a file, a data frame, a dict, a list of dicts or an array.

        `keep` names columns of the input, such as an id, to copy to the output.
        """
        frames = list(self.stream(inputs, keep))
        return frames[0] if len(frames) == 1 else _concatenated(frames)

    def stream(self, inputs: Any, keep: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
        """The same in parts, so that a file may be larger than memory."""
        keep = [keep] if isinstance(keep, str) else keep
        rows, gaps = 0, np.zeros(1, np.int64)
        chunks = enumerate(self.new_rows.chunks(inputs, keep))
        while True:
            with self._unchanged_code():
                number, chunk = next(chunks, (0, None))
            if chunk is None:
                break
            samples = chunk.samples
            if isinstance(samples, np.ndarray) and samples.dtype.kind == "f":
                width = len(self.new_rows.spec.columns) or samples[0].size  # a window has its columns at each step
                missing = np.isnan(samples).reshape(len(samples), -1, width)
                gaps = gaps + np.bincount(np.flatnonzero(missing.any(1)) % width, minlength=width)
            predicted = {name: value.numpy() for name, value in self.model.predict(samples, number).items()}
            columns = prediction_columns(predicted, self.model.data)
            kept = {f"input.{name}" if name in columns else name: values for name, values in chunk.columns.items()}
            has_index = isinstance(inputs, pd.DataFrame | pd.Series) and len(inputs) == len(samples)
            index = inputs.index if has_index else pd.RangeIndex(rows, rows + len(samples))
            rows += len(samples)
            yield pd.DataFrame(kept | columns, index, copy=bool(kept))
        self._warn_of_gaps(gaps, rows)

    def _warn_of_gaps(self, counts: np.ndarray, rows: int) -> None:
        columns = self.new_rows.spec.columns
        for index in np.flatnonzero(counts).tolist():
            column = columns[index] if columns else Column(f"x{index}")
            what = "is missing, and is filled from the training rows" if column.categories is None else _NO_CATEGORY
            warnings.warn(f"In {counts[index]:,} of {rows:,} rows, '{column.name}' {what}.", stacklevel=4)


def _concatenated(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """A kept column is text if any chunk has text in it."""
    texts = {name for frame in frames for name, kind in frame.dtypes.items() if isinstance(kind, pd.StringDtype)}
    return pd.concat([frame.astype(dict.fromkeys(texts - {"prediction"}, "str")) for frame in frames])
