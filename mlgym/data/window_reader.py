"""Reads a table of new rows into windows, as `windows` did with the training table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mlgym.core.data_record import Reader
from mlgym.core.data_spec import DataSpec
from mlgym.core.errors import InputError
from mlgym.core.registry import register
from mlgym.data.readers import ArrayReader, Build, Chunk, TableReader
from mlgym.data.time_steps import lay_out
from mlgym.data.windows import Windows, in_time_order, too_short, window_ends


@register("reader", "windows")
class WindowReader(ArrayReader):
    """A table with the series so far. Each row that ends a full window gives one prediction."""

    def __init__(self, data: DataSpec, settings: Reader, build: Build) -> None:
        super().__init__(data, settings, build)
        self.length = data.shape[0]
        self.rows = TableReader(replace(data, shape=data.shape[1:]), settings, build)
        self.ordered_by = {"group": settings["group"], "time": settings["time"]}

    def from_memory(self, source: Any, keep: Sequence[str]) -> Iterator[Chunk]:
        from mlgym.data.single_rows import has_named_columns

        if not has_named_columns(source):
            return super().from_memory(source, keep)
        return self._windows(list(self.rows.from_memory(source, self._kept(keep))))

    def from_file(self, path: Path, keep: Sequence[str]) -> Iterator[Chunk]:
        return self._windows(list(self.rows.from_file(path, self._kept(keep))))

    def _kept(self, keep: Sequence[str]) -> list[str]:
        return list(dict.fromkeys([*keep, *self.ordered_by["group"], *self.ordered_by["time"]]))

    def _windows(self, chunks: list[Chunk]) -> Iterator[Chunk]:
        """In the order of their last rows in the table. A series may run through all chunks, so all are read first."""
        import pandas as pd

        x = np.concatenate([chunk.samples for chunk in chunks])
        kept = pd.concat([pd.DataFrame(chunk.columns) for chunk in chunks], ignore_index=True)
        groups, times = self._groups_and_times(kept)
        order, series = in_time_order(len(x), groups, times)
        step = self.settings.get("time_step")
        steps = lay_out(series, None if times is None else times[order], step, self.length)
        order, ends = order[steps.rows], window_ends(steps, self.length)
        if not len(ends):
            raise InputError(too_short("The model reads", self.length, step))
        ends = ends[order[ends].argsort()]
        windows = Windows(x[order], ends, self.length, np.empty(len(ends)))
        for start in range(0, len(ends), self.chunk_rows):
            chosen = np.arange(start, min(start + self.chunk_rows, len(ends)))
            rows = order[ends[chosen]]
            columns = {str(name): values.array[rows] for name, values in kept.items()}
            yield Chunk(windows.samples(chosen), {"row": rows} | columns)

    def _groups_and_times(self, kept: Any) -> tuple[np.ndarray | None, np.ndarray | None]:
        from datastack.tables import from_frame
        from mlgym.data.roles import Roles

        if not any(self.ordered_by.values()):
            return None, None
        table = from_frame(kept, self.rows.tables.format)
        found = Roles(table, self.ordered_by).groups_and_times(table)
        return found.get("groups"), found.get("times")
