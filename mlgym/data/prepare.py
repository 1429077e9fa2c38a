"""Turns whatever a data component returns into checked `Data`."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

import datastack
from datastack import ArrayDataset, Dataset
from mlgym.core.data_record import Label, Reader, TaskName
from mlgym.core.data_spec import Column
from mlgym.core.errors import InputError
from mlgym.core.task import MULTILABEL
from mlgym.data.columns import columns_of, table_reader
from mlgym.data.combine import from_splits
from mlgym.data.extra import checked_extra
from mlgym.data.labels import checked_labels, find_class
from mlgym.data.source import Data

REST = "rest"
_ADVICE = "Return `mlgym.Data(rows, task=…)` with the task 'classification', 'multilabel' or 'regression'."


def as_data(built: Any, positive: Label | None = None) -> Data:
    """Accepts `Data`, a map-style dataset, an `(x, y)` pair, or a dict of split names to any of those.

    A single class passes, since this may be one part of the whole. `describe` refuses it.
    """
    if isinstance(built, Mapping):
        parts = {str(name): part if isinstance(part, Data) else _as_rows(part) for name, part in built.items()}
        task = _task_of(list(parts.values()))
        data = from_splits({name: _checked(part, task) for name, part in parts.items()})
    else:
        source = built if isinstance(built, Data) else _as_rows(built)
        data = _checked(source, _task_of([source]))
    if data.rows.in_memory and not isinstance(data.rows, ArrayDataset):
        data = replace(data, rows=datastack.in_memory(data.rows))
    if positive is not None:
        return _with_positive(data, positive)
    if data.positive is not None and not data.open_set and len(data.classes) > 1:
        return _with_positive(data, data.positive)
    return data


def fingerprint(data: Data) -> str:
    """Changes whenever anything that training or scoring depends on does."""
    columns = [(column.name, column.categories, column.has_missing) for column in data.columns]
    facts = repr((data.task, data.classes, data.positive, data.open_set, columns))
    arrays = [data.splits, data.unseen, data.groups, data.times, *([data.extra] if data.extra else [])]
    return datastack.fingerprint(data.rows.fingerprint(), facts, *arrays)


def as_inputs(x: Any) -> np.ndarray:
    """Bytes and booleans are measurements. Other integers stay as they are, since they may be token ids."""
    array = np.asarray(x)
    if array.dtype in (np.uint8, np.bool_):
        return array.astype(np.float32)
    if array.dtype == np.longdouble:  # which torch does not have
        return array.astype(np.float64)
    if array.dtype.kind == "O" and array.ndim > 1 and all(isinstance(cell, Real | np.bool_) for cell in array.flat):
        return array.astype(np.float64)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


class _FrameRows(ArrayDataset):
    """The rows of a data frame. Its columns are matched by name in other splits, and in prediction."""

    def __init__(self, x: np.ndarray, y: Any, columns: tuple[Column, ...], reader: Reader) -> None:
        super().__init__(x, y)
        self.columns, self.reader = columns, reader


def _read_as_table(frame: Any, y: Any) -> _FrameRows:
    from datastack.tables import Problems, encode, from_frame
    from mlgym.data.roles import Roles

    table, problems = from_frame(frame), Problems()
    fields, left_out = Roles(table, {}).inputs(table, True, problems)
    x, fields = encode(table, fields, problems=problems)
    return _FrameRows(x, y, columns_of(fields), table_reader(fields, left_out))


def named_columns(x: Any) -> tuple[Column, ...]:
    """Those of a data frame of numbers, if each has a name of its own."""
    names = list(getattr(x, "columns", ()))
    has_names = bool(names) and all(isinstance(name, str) for name in names) and len(set(names)) == len(names)
    return tuple(map(Column, names)) if has_names and np.asarray(x[:1]).dtype.kind in "biuf" else ()


def _is_mixed_frame(x: Any) -> bool:
    """One that holds nothing but plain text is left for a collator."""
    if not hasattr(x, "columns") or np.asarray(x[:1]).dtype.kind != "O":
        return False
    return any(str(dtype) not in ("object", "str", "string") for dtype in x.dtypes)


def _as_rows(built: Any) -> Dataset:
    if isinstance(built, tuple) and len(built) == 2:
        x, y = built
        if _is_mixed_frame(x):
            return _read_as_table(x, y)
        if columns := named_columns(x):
            return _FrameRows(as_inputs(x), y, columns, Reader())
        if isinstance(x, list) and not isinstance(x := datastack.dataset.stack(x), np.ndarray):
            return ArrayDataset(np.fromiter(x, dtype=object, count=len(x)), y)  # for a collator to put together
        return ArrayDataset(as_inputs(x), y)
    if type(built) is ArrayDataset and (built.x.dtype == np.longdouble or built.x.dtype.kind == "O"):
        return ArrayDataset(as_inputs(built.x), built.labels)
    is_map_style = hasattr(built, "__len__") and hasattr(built, "__getitem__")
    if isinstance(built, str | np.ndarray) or hasattr(built, "iloc") or not is_map_style:
        raise InputError(
            "A data component must return mlgym.Data, a dataset with `len` and `[i]`, an (x, y) pair, or a dict of "
            f"those by split, not {type(built).__name__}."
        )
    return datastack.wrap(built)


def _task_of(parts: list[Data | Dataset]) -> TaskName:
    if stated := [part.task for part in parts if isinstance(part, Data)]:
        return stated[0]
    filled = [part.labels for part in parts if isinstance(part, Dataset) and len(part)]
    if not filled:
        raise InputError("The data has no rows.")
    labels = np.concatenate(filled)
    if labels.dtype.kind in "iu" and labels.ndim == 1 and labels.min() == 0 and labels.max() < len(labels) // 2:
        counts = np.bincount(labels.astype(np.intp))
        if 10 * counts.min() >= counts.max():  # evenly filled classes; a count would have a thin tail
            return "classification"
    return checked_labels(labels, None, "The target", _ADVICE)[1]


def _checked(source: Data | Dataset, task: TaskName) -> Data:
    data = source if isinstance(source, Data) else Data(source, task)
    rows = _as_rows(data.rows)
    if not len(rows):
        raise InputError("The data has no rows.")
    if isinstance(rows, _FrameRows):
        if rows.reader or not data.columns:  # a frame of numbers is not encoded, so columns that are stated still hold
            data = replace(data, columns=rows.columns, reader=rows.reader or data.reader)
        rows = ArrayDataset(rows.x, rows.labels)
    labels, _ = checked_labels(rows.labels, data.task, "The target", _ADVICE)
    if labels is not rows.labels:
        rows = datastack.with_labels(rows, labels)
    if data.task_type is MULTILABEL and data.known and len(data.known) != labels.shape[1]:
        raise InputError(f"`known` names {len(data.known)} labels, but the targets have {labels.shape[1]} columns.")
    for name, values in (("groups", data.groups), ("times", data.times)):
        if values is not None and np.shape(values) != (len(rows),):
            raise InputError(f"There are {len(rows):,} rows, but the {name} have the shape {np.shape(values)}.")
        if values is not None and np.any(np.asarray(values) != np.asarray(values)):
            raise InputError(f"Some of the {name} are missing.")
    if data.extra:
        data = replace(data, extra=checked_extra(data.extra, len(rows)))
    columns = _with_gaps(rows.x, data.columns) if isinstance(rows, ArrayDataset) else data.columns
    return data if rows is data.rows and columns is data.columns else replace(data, rows=rows, columns=columns)


def _with_gaps(x: np.ndarray, columns: tuple[Column, ...]) -> tuple[Column, ...]:
    """Marks the columns that hold NaN as having missing values. Anywhere else it would spoil the training."""
    if x.dtype.kind != "f" or any(column.has_missing for column in columns):
        return columns
    gaps = np.zeros(x.shape[1:], dtype=bool)
    step = max(1, (1 << 18) // max(1, gaps.size))
    for start in range(0, len(x), step):
        chunk = x[start : start + step]
        if np.isfinite(chunk).all():
            continue
        bad = np.isinf(chunk) if x.ndim == 2 else ~np.isfinite(chunk)
        if bad.any():
            raise InputError(f"The sample at position {start + np.nonzero(bad)[0][0]} holds {chunk[bad][0]}.")
        gaps |= np.isnan(chunk).any(0)
    if not gaps.any():
        return columns
    named = columns or tuple(Column(f"x{index}") for index in range(len(gaps)))
    return tuple(replace(column, has_missing=bool(gap)) for column, gap in zip(named, gaps, strict=True))


def _with_positive(data: Data, name: Label) -> Data:
    if not data.task_type.has_classes:
        raise InputError(f"`positive` names a class, but the task is {data.task}.")
    if data.open_set:
        raise InputError("In an `open_set`, the inliers are the positive class. Leave `positive` out.")
    positive = find_class(name, data.classes, "positive")
    if len(data.classes) <= 2:
        return data if positive is data.positive else replace(data, positive=positive)
    known = ("others" if positive == REST else REST, str(positive))
    labels = np.where(data.rows.labels == positive, known[1], known[0])
    rows = datastack.with_labels(data.rows, labels)
    return replace(data, rows=rows, known=known, positive=known[1], lineage=data.origins)
