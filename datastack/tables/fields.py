"""Decides what each column holds, and turns columns into one matrix of inputs."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa

from datastack.errors import DatastackError
from datastack.tables.dates import DATE, days, is_date
from datastack.tables.table import Table
from datastack.tables.values import MISSING_NUMBERS, Cells

Kind = Literal["number", "date", "category", "text"]

# Numbers as people decorate them: 1,200  $5  12 %  <0.1  (3)  70 kg
NUMBER_LIKE = re.compile(
    r"[<>≤≥~(']?\s?[-+−]?[$€£]?\s?[-+−]?[.,]?\d[\d.,'’\s]*(e[-+]?\d+)?([%$€£)-]|\s[a-zµ°/]{1,4})?|[-+]?inf(inity)?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Field:
    """An input column. `encode` fills in what it finds in the rows."""

    name: str
    kind: Kind
    exact: bool = False  # categories are taken as spelled, NA included
    date_format: str | None = None
    categories: tuple[str, ...] | None = None
    has_missing: bool = False
    width: int = 1


def infer_field(cells: Cells) -> Field:
    """A column that is mostly numbers or dates is that: its other cells are then errors, never categories."""
    if not cells.is_text:
        return Field(cells.name, "date" if is_date(cells.values.type) else "number")
    if pa.types.is_dictionary(cells.values.type):
        return Field(cells.name, "category", exact=True)
    codes, values = cells.distinct
    absent = {marker.lower() for marker in (*MISSING_NUMBERS, *cells.missing)}
    counts = np.bincount(codes, minlength=len(values))
    common = np.argsort(-counts, kind="stable")[:1000]
    sample = [(values[index], counts[index]) for index in common if values[index].lower() not in absent]
    if all(value.lower() in ("true", "false") for value, _ in sample) and (sample or len(set(values) - {""}) < 2):
        return Field(cells.name, "number")

    def mostly(pattern: re.Pattern[str]) -> bool:
        matches = [count for value, count in sample if len(value) < 64 and pattern.fullmatch(value)]
        return bool(matches) and (2 * len(matches) >= len(sample) or 2 * sum(matches) >= sum(n for _, n in sample))

    return Field(cells.name, "date" if mostly(DATE) else "number" if mostly(NUMBER_LIKE) else "category")


def encode(
    table: Table, fields: Sequence[Field], embed: Callable[[list[str]], np.ndarray] | None = None
) -> tuple[np.ndarray, list[Field]]:
    """The float32 inputs: numbers, dates as days since 1970, positions of categories, and embedded text.

    Missing values are NaN. The fields come back with their categories, gaps and widths.
    """
    columns: list[pa.Array | pa.ChunkedArray] = []
    found = []
    for field in fields:
        field = replace(field, has_missing=False) if field.has_missing else field
        cells = table[table.find(field.name) or field.name]
        if field.kind == "text":
            if embed is None:
                raise DatastackError(f"{cells.where} is text, and needs an `embedding`.")
            vectors = np.asarray(embed(cells.texts()))
            columns.extend(map(_column, vectors.T))
            field = replace(field, width=vectors.shape[1])
        elif field.kind == "category":
            codes, categories = cells.categories(exact=field.exact)
            columns.append(_column(np.append(np.arange(len(categories)), np.nan).astype(np.float32).take(codes)))
            field = replace(field, categories=categories)
        elif field.kind == "date":
            values, spelling = days(cells, field.date_format or table.format.date_format)
            columns.append(_column(values))
            field = replace(field, date_format=spelling)
        else:
            is_ready = cells.values.type == pa.float32() and not cells.missing
            columns.append(cells.values if is_ready else _column(cells.numbers()))
        found.append(field)

    owners = np.repeat(np.arange(len(found)), [field.width for field in found])
    matrix = np.empty((len(table), len(columns)), dtype=np.float32)
    gaps = np.zeros(len(columns), dtype=bool)
    top = 0
    # A few thousand rows at a time, which are transposed and checked within the cache.
    for batch in pa.Table.from_arrays(columns, [""] * len(columns)).to_batches(4000):
        block = np.asarray(batch.to_tensor(null_to_nan=True, row_major=False))
        if not np.isfinite(block).all():
            if np.isinf(block).any():
                row, column = np.argwhere(np.isinf(block))[0]
                cells = table[table.find(found[owners[column]].name) or ""]
                raise cells.error(top + row, "is infinite or too large. Correct it, or leave it empty.")
            gaps |= np.isnan(block).any(0)
        matrix[top : top + len(block)] = block
        top += len(block)
    for index in np.unique(owners[gaps]):
        found[index] = replace(found[index], has_missing=True)
    return matrix, found


def _column(values: np.ndarray) -> pa.Array:
    with np.errstate(over="ignore"):
        single = np.ascontiguousarray(values, dtype=np.float32)
    return pa.Array.from_buffers(pa.float32(), len(single), [None, pa.py_buffer(single)])
