"""Reads a table of new rows as the training table was read."""

import os
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from datastack.errors import TableError
from datastack.tables import Cells, Field, Format, Table, encode, read_table
from datastack.tables.layout import DELIMITERS
from mlgym.core.data_record import DataRecord, Reader
from mlgym.core.data_spec import DataSpec
from mlgym.core.errors import InputError, suggest
from mlgym.data.columns import align, columns_of
from mlgym.data.table import require_columns

Build = Callable[[Any], Any]


def read_kept(source: Any, data: DataRecord, names: Sequence[str]) -> dict[str, Any]:
    """These columns of the new rows, as they are written."""
    if hasattr(source, "columns"):
        columns = {str(name): values.array for name, values in source.items()}
        if absent := [name for name in names if name not in columns]:
            raise InputError(f"The data frame has no column '{absent[0]}' to keep. {suggest(absent[0], columns)}")
        return {name: columns[name] for name in names}
    fields = input_fields(DataSpec.from_record(data), data["reader"])
    if not fields or not isinstance(source, str | os.PathLike) or Path(source).suffix in (".npy", ".npz"):
        raise InputError("Columns can be kept only where the model takes a table, and the input is one.")
    with without_advice_on_settings():
        table = open_table(Path(source), fields, data["reader"], names)
    kept = {}
    for name in names:
        if (found := table.find(name)) is None:
            raise InputError(f"{table.source} has no column '{name}' to keep. {suggest(name, table.names)}")
        kept[found] = _as_written(table[found])
    return kept


def _as_written(cells: Cells) -> Any:
    """Whole numbers where that changes no cell's spelling, so that the output joins with what pandas reads."""
    import pandas as pd

    values = cells.texts() if cells.is_text else cells.values.to_pylist()
    if cells.is_text and all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) for text in cells.distinct[1]):
        return np.array(values).astype(np.int64)
    return pd.Series(values).convert_dtypes(convert_string=False).array  # a workbook stores 7 as 7.0


@contextmanager
def without_advice_on_settings() -> Iterator[None]:
    """The settings are the run's, and can no longer change."""
    try:
        yield
    except TableError as error:
        raise InputError(error.problem) from None


def open_table(path: Path, fields: list[Field], reader: Reader, kept: Sequence[str] = ()) -> Table:
    as_text = [*kept, *(field.name for field in fields if field.kind in ("category", "text"))]
    return read_table(
        path, file_format(reader), expected=[fields[0].name], as_text=as_text, precise=(), keep_blank=True
    )


def input_fields(spec: DataSpec, reader: Reader) -> list[Field]:
    if reader.get("kind") == "table":
        return [Field(**field) for field in reader["fields"]]
    if all(column.name == f"x{index}" for index, column in enumerate(spec.columns)):
        return []  # arrays, whose columns have no names of their own
    return [Field(column.name, "number" if column.categories is None else "category") for column in spec.columns]


def file_format(reader: Reader) -> Format:
    written = Format(**reader.get("format", {}))
    return replace(written, delimiter=None) if written.delimiter in (*DELIMITERS, " ") else written


def embedding_of(reader: Reader, build: Build) -> Any:
    if not reader.get("embedding"):
        raise InputError("The run does not record how its texts were embedded.")
    return build(reader["embedding"])


def from_table(table: Table, spec: DataSpec, reader: Reader, build: Build) -> np.ndarray:
    fields = input_fields(spec, reader)
    if not table.format.header:
        table = _renumbered(table, fields, reader)
    require_columns(table, [field.name for field in fields])
    embed = embedding_of(reader, build) if any(field.kind == "text" for field in fields) else None
    x, found = encode(table, fields, embed)
    return align(x, columns_of(found), spec.columns)


def _renumbered(table: Table, fields: list[Field], reader: Reader) -> Table:
    """Without a header, columns have other numbers in a file that lacks the target, or all but the inputs."""
    inputs = [field.name for field in fields]
    all_but_targets = sorted([*inputs, *reader.get("left_out", ())], key=lambda name: (len(name), name))
    for names in (inputs, all_but_targets):
        if len(table.names) == len(names) and all(name.startswith("column_") for name in table.names):
            return replace(table, arrow=table.arrow.rename_columns(names))
    return table


def from_plain_table(path: Path) -> np.ndarray:
    """Columns by position. A first row without any number is a header, as is the 0, 1, 2, … that pandas writes."""
    table = read_table(path, Format(header=False), keep_blank=True)
    first = [str(table[name].values[0]).strip().removesuffix(".0") for name in table.names]
    counts_up = len(first) > 2 and first == [str(index) for index in range(len(first))]
    if counts_up:
        warnings.warn(f"The first row of {path.name} counts up from 0, and is taken as its header.", stacklevel=1)
    if counts_up or not any(cell.lstrip("+-.")[:1].isdigit() for cell in first):
        table = read_table(path, keep_blank=True)
    names = [name for name in table.names if name != "Unnamed: 0"]
    return np.stack([table[name].numbers() for name in names], axis=1)
