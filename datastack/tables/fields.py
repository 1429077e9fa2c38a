"""Decides what each column holds, and turns columns into one matrix of inputs."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
import pyarrow as pa

from datastack.errors import DatastackError
from datastack.tables.dates import DATE, days, is_date
from datastack.tables.problems import Problems
from datastack.tables.table import Table
from datastack.tables.values import MISSING_NUMBERS, Cells

Kind = Literal["number", "date", "category", "text"]

# Numbers as people decorate them: 1,200  $5  12 %  <0.1  (3)  70 kg
NUMBER_LIKE = re.compile(
    r"[<>≤≥~(']?\s?[-+−]?[$€£]?\s?[-+−]?[.,]?\d[\d.,'’\s]*(e[-+]?\d+)?([%$€£)-]|\s[a-zµ°/]{1,4})?|[-+]?inf(inity)?",
    re.IGNORECASE,
)
NUMBERED = re.compile(r"\d+[.)]\s+\D.*")  # a category such as 1. Yes
PLAIN = re.compile(r"[-+−]?[.,]?\d[\d.,'’\s]*(e[-+]?\d+)?", re.IGNORECASE)
FEW_LEVELS = 20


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

    if mostly(DATE):
        return Field(cells.name, "date")
    # A few repeated values of which none is a bare number, such as `2 door` and `4 door`, are levels.
    is_repeated = len(sample) <= min(FEW_LEVELS, len(codes) / 2)
    has_levels = mostly(NUMBERED) or (is_repeated and not any(PLAIN.fullmatch(value) for value, _ in sample))
    return Field(cells.name, "number" if mostly(NUMBER_LIKE) and not has_levels else "category")


Embed = Callable[[list[str]], np.ndarray]
Values: TypeAlias = pa.Array | pa.ChunkedArray


def encode(
    table: Table, fields: Sequence[Field], embed: Embed | None = None, problems: Problems | None = None
) -> tuple[np.ndarray, list[Field]]:
    """The float32 inputs: numbers, dates as days since 1970, positions of categories, and embedded text.

    Missing values are NaN. The fields come back with their categories, gaps and widths. One error reports all columns
    that cannot be read, together with any earlier `problems`.
    """
    problems = problems or Problems()
    columns: list[Values] = []
    found = []
    for field in fields:
        with problems.noted():
            values, field = _encode_column(table, field, embed)
            columns += values
            found.append(field)
    if not columns:
        problems.raise_any()

    field_of_column = np.repeat(np.arange(len(found)), [field.width for field in found])
    matrix = np.empty((len(table), len(columns)), dtype=np.float32)
    has_gaps, has_infinity = np.zeros((2, len(columns)), dtype=bool)
    top = 0
    # A few thousand rows at a time, which are transposed and checked within the cache.
    for batch in pa.Table.from_arrays(columns, [""] * len(columns)).to_batches(4000):
        block = np.asarray(batch.to_tensor(null_to_nan=True, row_major=False))
        if not np.isfinite(block).all():
            has_infinity |= np.isinf(block).any(0)
            has_gaps |= np.isnan(block).any(0)
        matrix[top : top + len(block)] = block
        top += len(block)
    for column in np.flatnonzero(has_infinity):
        cells = table[table.find(found[field_of_column[column]].name) or ""]
        row = int(np.isinf(matrix[:, column]).argmax())
        problems.errors.append(cells.error(row, "is infinite or too large. Correct it, or leave it empty."))
    problems.raise_any()
    with_gaps = set(field_of_column[has_gaps].tolist())
    for index, field in enumerate(found):
        if field.has_missing != (index in with_gaps):
            found[index] = replace(field, has_missing=index in with_gaps)
    return matrix, found


def _encode_column(table: Table, field: Field, embed: Embed | None) -> tuple[list[Values], Field]:
    cells = table[table.find(field.name) or field.name]
    if field.kind == "text":
        if embed is None:
            raise DatastackError(f"{cells.where} is text, and needs an `embedding`.")
        vectors = np.asarray(embed(cells.texts()))
        return [_column(values) for values in vectors.T], replace(field, width=vectors.shape[1])
    if field.kind == "category":
        codes, categories = cells.categories(exact=field.exact)
        positions = np.append(np.arange(len(categories)), np.nan).astype(np.float32)
        return [_column(positions.take(codes))], replace(field, categories=categories)
    if field.kind == "date":
        values, spelling = days(cells, field.date_format or table.format.date_format)
        return [_column(values)], replace(field, date_format=spelling)
    is_ready = cells.values.type == pa.float32() and not cells.missing
    return [cells.values if is_ready else _column(cells.numbers())], field


def _column(values: np.ndarray) -> pa.Array:
    with np.errstate(over="ignore"):
        single = np.ascontiguousarray(values, dtype=np.float32)
    return pa.Array.from_buffers(pa.float32(), len(single), [None, pa.py_buffer(single)])
