"""Decides what each column holds, and turns columns into one matrix of inputs."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa

from datastack import DatastackError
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
    columns: list[np.ndarray] = []
    found = []
    for field in fields:
        cells = table[table.find(field.name) or field.name]
        if field.kind == "text":
            if embed is None:
                raise DatastackError(f"{cells.where} is text, and needs an `embedding`.")
            vectors = np.asarray(embed(cells.texts()), dtype=np.float32)
            columns.extend(vectors.T)
            found.append(replace(field, width=vectors.shape[1]))
            continue
        if field.kind == "category":
            codes, categories = cells.categories(exact=field.exact)
            values, field = np.where(codes < 0, np.nan, codes), replace(field, categories=categories)
        elif field.kind == "date":
            values, spelling = days(cells, field.date_format or table.format.date_format)
            field = replace(field, date_format=spelling)
        else:
            values = cells.numbers()
        with np.errstate(over="ignore"):
            column = values.astype(np.float32)
        has_missing = not np.isfinite(column).all()
        if has_missing and np.isinf(column).any():
            raise cells.error(
                int(np.isinf(column).argmax()), "is infinite or too large. Correct it, or leave it empty."
            )
        columns.append(column)
        found.append(replace(field, has_missing=has_missing))
    return _side_by_side(columns), found


def _side_by_side(columns: list[np.ndarray]) -> np.ndarray:
    """In tiles that fit the cache: several times faster than filling one long column at a time."""
    matrix = np.empty((len(columns[0]), len(columns)), dtype=np.float32)
    for top in range(0, len(matrix), 4000):
        for left in range(0, len(columns), 64):
            tile = np.array([column[top : top + 4000] for column in columns[left : left + 64]])
            matrix[top : top + 4000, left : left + 64] = tile.T
    return matrix
