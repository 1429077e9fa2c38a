"""Reads a table of new rows as the training table was read."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from datastack.tables import Cells, Field, Format, Table, encode
from datastack.tables.chunks import read_chunks
from datastack.tables.fields import Embed
from datastack.tables.layout import DELIMITERS
from mlgym.core.data_record import Reader
from mlgym.core.data_spec import DataSpec
from mlgym.core.errors import InputError, suggest
from mlgym.data.columns import align, columns_of
from mlgym.data.table import require_columns


class TableEncoder:
    def __init__(self, spec: DataSpec, reader: Reader, embed: Embed) -> None:
        self.spec, self.reader, self.embed = spec, reader, embed
        self.fields, self.format = input_fields(spec, reader), _file_format(reader)

    def encode(self, table: Table, fields: list[Field]) -> tuple[np.ndarray, list[Field]]:
        """The model's columns that these fields make, and the fields as the table has them."""
        if not table.format.header:
            table = _renumbered(table, self.fields, self.reader)
        require_columns(table, [field.name for field in fields])
        x, found = encode(table, fields, self.embed)
        columns = columns_of(found)
        names = {column.name for column in columns}
        return align(x, columns, tuple(column for column in self.spec.columns if column.name in names)), found

    def chunks(self, path: Path, keep: Sequence[str]) -> Iterator[tuple[np.ndarray, dict[str, Any]]]:
        """The samples and the kept columns of each chunk."""
        fields = self.fields
        as_text = [*keep, *(field.name for field in fields if field.kind in ("category", "text"))]
        dated: set[str] = set()  # the columns whose dates have been read in some format
        for table in read_chunks(path, self.format, expected=[fields[0].name], as_text=as_text, precise=()):
            x, found = self.encode(table, fields)
            for before, now in zip(fields, found, strict=True):
                if now.name in dated and now.date_format != before.date_format:
                    raise InputError(
                        f"{path.name}, column '{now.name}': the dates after data row {table.first_row} do not fit the "
                        f"format '{before.date_format}' of those before. Write all like 2024-12-31."
                    )
                if now.kind == "date" and not table[table.find(now.name) or table.names[0]].blank().all():
                    dated.add(now.name)
            fields = found
            yield x, _kept(table, keep)


def _kept(table: Table, names: Sequence[str]) -> dict[str, Any]:
    kept = {}
    for name in names:
        if (found := table.find(name)) is None:
            raise InputError(f"{table.source} has no column '{name}' to keep. {suggest(name, table.names)}")
        kept[found] = _as_written(table[found])
    return kept


def _as_written(cells: Cells) -> Any:
    """Whole numbers where that changes no cell's spelling, so that the output joins with what pandas reads."""
    import pandas as pd

    if not cells.is_text:
        return pd.Series(cells.values.to_pylist()).convert_dtypes().array  # a workbook stores 7 as 7.0
    texts = cells.values.cast(pa.large_string()).fill_null("")
    if not _all_match(texts, r"[!-~]([ -~]*[!-~])?"):  # else there is nothing to trim, and ids are many
        texts = pa.chunked_array([cells.texts()], pa.large_string())
    return texts.cast(pa.int64()).to_numpy() if _all_match(texts, "0|-?[1-9][0-9]{0,17}") else texts.to_pandas().array


def _all_match(texts: pa.ChunkedArray, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(texts, f"^(?:{pattern})$")).as_py()


def input_fields(spec: DataSpec, reader: Reader) -> list[Field]:
    if "fields" in reader:
        return [Field(**field) for field in reader["fields"]]
    return [Field(column.name, "number" if column.categories is None else "category") for column in spec.columns]


def _file_format(reader: Reader) -> Format:
    written = Format(**reader.get("format", {}))
    return replace(written, delimiter=None) if written.delimiter in (*DELIMITERS, " ") else written


def _renumbered(table: Table, fields: list[Field], reader: Reader) -> Table:
    """Without a header, columns have other numbers in a file that lacks the target, or all but the inputs."""
    inputs = [field.name for field in fields]
    all_but_targets = sorted([*inputs, *reader.get("left_out", ())], key=lambda name: (len(name), name))
    for names in (inputs, all_but_targets):
        if len(table.names) == len(names) and all(name.startswith("column_") for name in table.names):
            return replace(table, arrow=table.arrow.rename_columns(names))
    return table


def plain_chunks(path: Path) -> Iterator[np.ndarray]:
    """Columns by position. A first row without any number is a header, as is the 0, 1, 2, … that pandas writes."""
    with closing(read_chunks(path, Format(header=False))) as chunks:
        table = next(chunks)
    first = [str(table[name].values[0]).strip().removesuffix(".0") for name in table.names]
    counts_up = len(first) > 2 and first == [str(index) for index in range(len(first))]
    if counts_up:
        warnings.warn(f"The first row of {path.name} counts up from 0, and is taken as its header.", stacklevel=1)
    has_header = counts_up or not any(cell.lstrip("+-.")[:1].isdigit() for cell in first)
    for table in read_chunks(path, Format(header=has_header)):
        yield np.stack([table[name].numbers() for name in table.names if name != "Unnamed: 0"], axis=1)
