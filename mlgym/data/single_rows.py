"""Encodes rows that are in memory. For a few, Arrow's cost for each column would be most of a prediction's time.

So ordinary cells are looked up in Python, and a column with any other cell goes the way of a file.
"""

import math
import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pandas as pd

from datastack import DatastackError
from datastack.tables import Field, from_frame
from mlgym.core.errors import InputError
from mlgym.data.new_tables import TableEncoder

FEW_ROWS = 64
REMEMBERED = 4096  # spellings of categories and dates
_LARGEST = float(np.finfo(np.float32).max)
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")

Convert = Callable[[Any], float | None]
"""A cell as the model's input, or None if that takes the whole column."""


class RowEncoder:
    def __init__(self, tables: TableEncoder) -> None:
        self.tables = tables
        self.position = {column.name: index for index, column in enumerate(tables.spec.columns)}
        self._alone = lru_cache(REMEMBERED, typed=True)(self._encode_alone)
        self._converters = [self._converter(index, field) for index, field in enumerate(tables.fields)]

    def encode(self, source: Any) -> np.ndarray:
        tables, cells = self.tables, _few_rows(source)
        if not cells or not all(field.name in cells for field in tables.fields):
            return tables.encode(from_frame(as_frame(source), tables.format), tables.fields)[0]
        columns: list[Any] = [None] * len(self.position)
        others = []
        for field, convert in zip(tables.fields, self._converters, strict=True):
            values = [convert(cell) for cell in cells[field.name]]
            if None in values:
                others.append(field)
            else:
                columns[self.position[field.name]] = values
        if others:
            frame = as_frame(source)[[field.name for field in others]]
            encoded = iter(tables.encode(from_frame(frame, tables.format), others)[0].T)
            columns = [next(encoded) if values is None else values for values in columns]
        return np.ascontiguousarray(np.array(columns, np.float32).T)

    def _converter(self, index: int, field: Field) -> Convert:
        written = self.tables.format
        if field.kind == "text" or not written.header:
            return lambda cell: None
        if field.kind == "number" and not written.missing_in(field.name):
            return partial(_number, written.decimal_mark == "." and written.thousands != ".")
        # A trained category that is spelled exactly needs no search among the near spellings.
        categories = self.tables.spec.columns[self.position[field.name]].categories or ()
        known = {name: float(code) for code, name in enumerate(categories)}
        return partial(self._looked_up, index, known)

    def _looked_up(self, index: int, known: dict[str, float], cell: Any) -> float | None:
        if _is_gap(cell):
            return math.nan
        if type(cell) is str and cell in known:
            return known[cell]
        return self._alone(index, cell) if type(cell) in (str, int, float, bool) else None

    def _encode_alone(self, index: int, cell: Any) -> float | None:
        """None where the cell has a fault, or may mean something else among other rows."""
        field = self.tables.fields[index]
        if field.kind == "number" and isinstance(cell, str):
            return None
        try:
            x, (found,) = self.tables.encode(
                from_frame(pd.DataFrame({field.name: [cell]}), self.tables.format), [field]
            )
        except DatastackError:
            return None
        return float(x[0, 0]) if found.date_format == field.date_format else None


def _number(has_points: bool, cell: Any) -> float | None:
    if type(cell) is str and has_points and _PLAIN_NUMBER.fullmatch(cell):
        return float(cell)
    if type(cell) in (float, int, bool) and abs(cell) < _LARGEST:
        return float(cell)
    return math.nan if _is_gap(cell) else None


def _is_gap(cell: Any) -> bool:
    return cell is None or cell is pd.NA or cell is pd.NaT or (type(cell) is float and cell != cell)


def has_named_columns(source: Any) -> bool:
    is_records = isinstance(source, list | tuple) and len(source) > 0 and isinstance(source[0], Mapping)
    return hasattr(source, "columns") or isinstance(source, Mapping | pd.Series) or is_records


def as_frame(source: Any) -> Any:
    """Of a row, a list of rows, or a dict of columns."""
    if hasattr(source, "columns"):
        return source
    try:
        return pd.DataFrame([dict(source)] if _is_one_row(source) else source)
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"These rows do not make a table: {error}") from None


def _is_one_row(source: Any) -> bool:
    if isinstance(source, pd.Series):
        return True
    return isinstance(source, Mapping) and all(cell is None or pd.api.types.is_scalar(cell) for cell in source.values())


def _few_rows(source: Any) -> dict[Any, Any] | None:
    """The cells by column, as Python's values. None for many rows."""
    if _is_one_row(source):
        return {name: [cell.item() if isinstance(cell, np.number) else cell] for name, cell in source.items()}
    frame = as_frame(source)
    if not 0 < len(frame) <= FEW_ROWS or not isinstance(frame, pd.DataFrame) or not frame.columns.is_unique:
        return None
    return dict(zip(frame.columns.tolist(), frame.to_numpy(object).T.tolist(), strict=True))
