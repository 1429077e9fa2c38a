"""Reads the rows to predict on, and checks them against what the model was trained on."""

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
from datastack.images import SUFFIXES, image_files, read_images
from datastack.tables import Cells, Field, Format, Table, encode, from_frame, read_table
from datastack.tables.layout import DELIMITERS
from mlgym.core.data_record import DataRecord, Reader
from mlgym.core.data_spec import DataSpec
from mlgym.core.errors import InputError, suggest
from mlgym.data.arrays import load_arrays
from mlgym.data.columns import align, columns_of
from mlgym.data.table import require_columns

Build = Callable[[Any], Any]


def read_inputs(source: Any, data: DataRecord, build: Build, fills_gaps: bool = False) -> np.ndarray:
    """Raw samples from a file, a folder of images, a data frame, an array or a list of texts.

    `build` makes a component, such as an embedding, from its stored node. `fills_gaps` says that the model can fill
    missing numbers in any column.
    """
    spec, reader = DataSpec.from_record(data), data["reader"]
    if data["dtype"] is None:
        raise InputError("This model's samples are not arrays, so only your own code can put new ones together.")
    with _without_advice_on_settings():
        if isinstance(source, str | os.PathLike):
            x = _from_file(Path(source), spec, reader, build)
        elif hasattr(source, "columns") and _fields(spec, reader):
            x = _from_table(from_frame(source, _format(reader)), spec, reader, build)
        elif reader.get("kind") == "text" and len(source) and all(isinstance(text, str) for text in source):
            x = _embedding(reader, build)(list(source))
        else:
            x = source
    return _checked(x, spec, np.dtype(data["dtype"]), fills_gaps)


def read_kept(source: Any, data: DataRecord, names: Sequence[str]) -> dict[str, Any]:
    """These columns of the new rows, as they are written."""
    if hasattr(source, "columns"):
        columns = {str(name): values.array for name, values in source.items()}
        if absent := [name for name in names if name not in columns]:
            raise InputError(f"The data frame has no column '{absent[0]}' to keep. {suggest(absent[0], columns)}")
        return {name: columns[name] for name in names}
    fields = _fields(DataSpec.from_record(data), data["reader"])
    if not fields or not isinstance(source, str | os.PathLike) or Path(source).suffix in (".npy", ".npz"):
        raise InputError("Columns can be kept only where the model takes a table, and the input is one.")
    with _without_advice_on_settings():
        table = _open_table(Path(source), fields, data["reader"], names)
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
def _without_advice_on_settings() -> Iterator[None]:
    """The settings are the run's, and can no longer change."""
    try:
        yield
    except TableError as error:
        raise InputError(error.problem) from None


def _open_table(path: Path, fields: list[Field], reader: Reader, kept: Sequence[str] = ()) -> Table:
    as_text = [*kept, *(field.name for field in fields if field.kind in ("category", "text"))]
    return read_table(path, _format(reader), expected=[fields[0].name], as_text=as_text, precise=(), keep_blank=True)


def _from_file(path: Path, spec: DataSpec, reader: Reader, build: Build) -> np.ndarray:
    suffix, kind = path.suffix.lower(), reader.get("kind")
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    if suffix in (".npy", ".npz") or (path / "x.npy").exists():
        stored = load_arrays(path)
        if "x" not in stored and len(stored) != 1:
            raise InputError(f"{path.name} has no array 'x'. {suggest('x', stored)}")
        return stored["x"] if "x" in stored else stored.popitem()[1]
    if suffix in SUFFIXES or (path.is_dir() and suffix != ".parquet"):
        if kind != "images":
            raise InputError("This model was not trained on image files. Give it inputs like those of its training.")
        return read_images(image_files(path) if path.is_dir() else [path], spec.shape, reader.get("background"))
    if kind == "text":
        try:
            lines = path.read_text("utf-8-sig").rstrip().split("\n")
        except UnicodeError:
            raise InputError(f"{path.name} is not UTF-8 text with one document a line.") from None
        return _embedding(reader, build)(lines) if lines != [""] else np.empty(0)
    if fields := _fields(spec, reader):
        return _from_table(_open_table(path, fields, reader), spec, reader, build)
    return _from_plain_table(path)


def _fields(spec: DataSpec, reader: Reader) -> list[Field]:
    if reader.get("kind") == "table":
        return [Field(**field) for field in reader["fields"]]
    if all(column.name == f"x{index}" for index, column in enumerate(spec.columns)):
        return []  # arrays, whose columns have no names of their own
    return [Field(column.name, "number" if column.categories is None else "category") for column in spec.columns]


def _format(reader: Reader) -> Format:
    written = Format(**reader.get("format", {}))
    return replace(written, delimiter=None) if written.delimiter in (*DELIMITERS, " ") else written


def _embedding(reader: Reader, build: Build) -> Any:
    if not reader.get("embedding"):
        raise InputError("The run does not record how its texts were embedded.")
    return build(reader["embedding"])


def _from_table(table: Table, spec: DataSpec, reader: Reader, build: Build) -> np.ndarray:
    fields = _fields(spec, reader)
    if not table.format.header:
        table = _renumbered(table, fields, reader)
    require_columns(table, [field.name for field in fields])
    embed = _embedding(reader, build) if any(field.kind == "text" for field in fields) else None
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


def _from_plain_table(path: Path) -> np.ndarray:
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


def _checked(inputs: Any, spec: DataSpec, dtype: np.dtype, fills_gaps: bool) -> np.ndarray:
    try:
        x = np.asarray(inputs)
    except ValueError:
        raise InputError("The inputs differ in shape from row to row.") from None
    if not x.size:
        raise InputError("There are no rows to predict on.")
    if x.dtype.kind not in "biuf":
        raise InputError(f"The inputs must be numbers, not {x.dtype}.")
    sides = [side for side in spec.shape if side != 1]
    if x.shape == spec.shape:
        x = x[None]
    if x.shape[1:] != (spec.n_features,) and [side for side in x.shape[1:] if side != 1] != sides:
        raise InputError(f"The model takes rows of the shape {spec.shape}, but these have {x.shape[1:]}.")
    flat = x.reshape(len(x), -1)
    may_be_missing = [column.has_missing or column.categories is not None for column in spec.columns] or False
    bad = ~np.isfinite(flat) & ~(np.isnan(flat) & (fills_gaps or may_be_missing))
    if bad.any():
        row, column = np.argwhere(bad)[0]
        where = f" in the column '{spec.columns[column].name}'" if spec.columns else ""
        advice = "Correct it" if np.isinf(flat[row, column]) else "Fill it in, or train with the impute step"
        raise InputError(
            f"Data row {row + 1} has a missing or infinite value{where}, and the training data had none. {advice}."
        )
    if dtype.kind != "f" and x.dtype.kind == "f" and (flat % 1).any():
        raise InputError("The model was trained on whole numbers, but these inputs hold fractions.")
    return flat.reshape(len(x), *spec.shape).astype(dtype, copy=False)
