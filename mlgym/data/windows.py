"""A view from rows in time order to sequences of them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from annotated_types import Ge, MinLen

import datastack
from datastack.dataset import Indices, as_indices
from mlgym.core.data_record import FieldRecord, Reader
from mlgym.core.data_spec import Column
from mlgym.core.errors import InputError
from mlgym.core.registry import register
from mlgym.core.task import REGRESSION
from mlgym.data.source import Data
from mlgym.data.time_steps import Steps, lay_out, usual_step

Count = Annotated[int, Ge(1)]
MOST_COPIED_BYTES = 256 << 20  # larger windows are put together for each batch, from one copy of the rows


class Windows(datastack.Dataset):
    """Each sample is the `length` rows of `x` up to one of the `ends`."""

    def __init__(self, x: np.ndarray, ends: np.ndarray, length: int, labels: np.ndarray) -> None:
        self.x, self.ends, self.length, self.labels = x, ends, length, labels
        self.in_memory = len(ends) * length * x[:1].nbytes <= MOST_COPIED_BYTES

    def samples(self, indices: Indices) -> np.ndarray:
        return self.x[self.ends[as_indices(indices), None] + np.arange(1 - self.length, 1)]


@register("data", "windows", earlier_defaults={"steps": "rows"})
def windows(
    source: Data,
    length: Count,
    horizon: Annotated[int, Ge(0)] | Annotated[list[Count], MinLen(1)] = 1,
    stride: Count = 1,
    past_targets: bool = True,
    steps: Literal["time", "rows"] = "time",
) -> Data:
    """Sequences of `length` rows of one group, in time order. Each has the target of the row `horizon` rows later.

    A list of horizons gives a regression target for each. With `past_targets`, the targets of a window's own rows are
    its last columns, unless the horizon is 0. Every `stride`-th window is kept. Where times are evenly
    spaced, a missing one repeats the row before it, and a long gap ends the series. `steps: rows` ignores gaps.
    """
    horizons = np.atleast_1d(horizon)
    if source.open_set or source.spans is not None:
        raise InputError("The source of `windows` cannot be an `open_set`, or windows itself.")
    if len(horizons) > 1 and source.task_type is not REGRESSION:
        raise InputError("Only a regression can have several horizons.")
    order, series = in_time_order(len(source.rows), source.groups, source.times)
    ordered, ahead = source.take(order), int(horizons.max())
    step = usual_step(series, ordered.times) if steps == "time" else None
    laid_out = lay_out(_parted_at_splits(series, ordered), ordered.times, step, length)
    ends, rows = window_ends(laid_out, length, horizons.tolist(), stride), laid_out.rows
    if not len(ends):
        raise InputError(too_short("A window and its target need", length + ahead, step))

    x, columns, reader = ordered.rows.samples(np.arange(len(order))), source.columns, _reader(source)
    if not isinstance(x, np.ndarray) or x.dtype.kind not in "biuf":
        raise InputError("The source of `windows` must hold arrays of numbers, all of one shape.")
    if past_targets and ahead and source.targets.size:
        x, columns, reader = _with_past_targets(x, ordered, reader)
    if step and ordered.times is not None:
        gaps = (np.diff(series) == 0) & (np.diff(ordered.times) >= 1.5 * step)
        reader = reader | {"time_step": step, "time_gaps": int(gaps.sum())}
    last_targets = rows[ends + ahead]

    def at_targets(values: np.ndarray) -> np.ndarray:
        if len(horizons) == 1:
            return values[last_targets]
        return values[rows[ends[:, None] + horizons]].reshape(len(ends), -1)

    targets = ordered.take(last_targets)
    if lost := sorted(source.splits.keys() - targets.splits.keys()):
        raise InputError(f"The split '{lost[0]}' has no {length + ahead:,} rows in a series, and so gives no window.")
    # Windows of other sources must not seem to overlap these, so each source's rows count from a number of its own.
    first = int(datastack.fingerprint(ordered.origins)[:15], 16)
    position_in_series = np.arange(len(series)) - series.searchsorted(series)
    return replace(
        targets,
        rows=Windows(x if len(rows) == len(x) else x[rows], ends, length, at_targets(ordered.rows.labels)),
        times=position_in_series[last_targets] if targets.times is None else targets.times,
        spans=first + np.stack([rows[ends + 1 - length], last_targets], axis=1),
        extra={name: at_targets(values) for name, values in ordered.extra.items()},
        columns=columns,
        reader=reader,
    )


def in_time_order(rows: int, groups: np.ndarray | None, times: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The rows' positions by group and then by time, and for each of those a rising number for its group."""
    series = np.zeros(rows, np.intp) if groups is None else np.unique(groups, return_inverse=True)[1]
    if times is None:
        order = series.argsort(kind="stable")
        return order, series[order]
    order = np.lexsort((times, series))
    series, times = series[order], times[order]
    if (repeated := (series[1:] == series[:-1]) & (times[1:] == times[:-1])).any():
        first, second = order[repeated.argmax() :][:2] + 1
        advice = "Name the `group` that tells the series apart." if groups is None else "Merge or remove one of them."
        raise InputError(f"Data rows {first:,} and {second:,} have the same time, so they have no order. {advice}")
    return order, series


def window_ends(steps: Steps, length: int, horizons: Sequence[int] = (0,), stride: int = 1) -> np.ndarray:
    """The last step of each window that fits in a series with its targets. Strides count from the newest."""
    series, position, ahead = steps.series, np.arange(len(steps.series)), max(horizons)
    before = position - series.searchsorted(series)
    after = series.searchsorted(series, side="right") - 1 - position
    ends = np.flatnonzero((before >= length - 1) & (after >= ahead) & ((after - ahead) % stride == 0))
    return ends[steps.has_own_row[np.add.outer(ends, [0, *horizons])].all(1)]


def too_short(who_needs: str, rows: int, step: float | None) -> str:
    hint = " A long gap in the times ends a series, unless `windows` has `steps: rows`." if step else ""
    return f"{who_needs} {rows:,} rows in a series, and none has as many.{hint}"


def _parted_at_splits(series: np.ndarray, ordered: Data) -> np.ndarray:
    """A series also ends where one of the source's own splits does."""
    is_new = np.diff(series, prepend=series[0]) != 0
    for rows in ordered.splits.values():
        is_new[1:] |= np.diff(np.isin(np.arange(len(series)), rows))
    return is_new.cumsum()


def _reader(source: Data) -> Reader:
    return source.reader | {"kind": "windows"} if source.reader.get("kind") == "table" else {"kind": "arrays"}


def _with_past_targets(x: np.ndarray, ordered: Data, reader: Reader) -> tuple[np.ndarray, tuple[Column, ...], Reader]:
    past = ordered.targets.reshape(len(x), -1)
    names = reader.get("target") or [f"y{index}" for index in range(past.shape[1])]
    if x.ndim != 2 or len(names) != past.shape[1]:
        raise InputError("Past targets need flat rows, and a column for each target. Set `past_targets: false`.")
    categories = tuple(map(str, ordered.classes)) if ordered.task_type.has_classes else None
    inputs = ordered.columns or tuple(Column(f"x{index}") for index in range(x.shape[1]))
    columns = (*inputs, *(Column(name, categories) for name in names))
    if "fields" in reader:
        fields: list[FieldRecord] = [
            {"name": name, "kind": "category" if categories else "number", "exact": False, "date_format": None}
            for name in names
        ]
        reader = reader | {"fields": [*reader["fields"], *fields]}
    return np.concatenate([x, past], axis=1, dtype=np.result_type(x, np.float32)), columns, reader
