"""Opens a table, whichever kind of file holds it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from datastack.errors import DatastackError, TableError
from datastack.tables.delimited import COMPRESSED, Hints, read_delimited
from datastack.tables.records import read_arff, read_json
from datastack.tables.table import UNNAMED, Format, Table, column_names, find_header, loose

EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
RECORDS = {".jsonl": read_json, ".ndjson": read_json, ".json": read_json, ".arff": read_arff}
PANDAS_INDEX = "__index_level_"


def read_table(
    path: str | Path,
    written: Format | None = None,
    *,
    expected: Sequence[str] = (),
    as_text: Sequence[str] = (),
    labels: Sequence[str] = (),
    precise: Sequence[str] | None = None,
    keep_blank: bool = False,
) -> Table:
    """The table in a delimited text, Parquet, Excel, JSON Lines or ARFF file, without its blank rows.

    `expected` names columns that help to find the header and the sheet. Those in `as_text` keep their spelling even
    where they look like numbers, and so do those in `labels` if they have few values. Where `precise` is given, the
    numbers of all other columns may be read as float32.
    With `keep_blank`, rows of empty cells stay, so that all keep their positions, except at the end of text or a sheet.
    """
    path, written = Path(path), written or Format()
    if written.decimal and written.decimal == written.thousands:
        raise DatastackError("`decimal` and `thousands` must differ.")
    suffix = (path.with_suffix("") if path.suffix in COMPRESSED else path).suffix.lower()
    try:
        if path.suffix.lower() in PARQUET:
            import pyarrow.parquet

            arrow = pyarrow.parquet.read_table(path) if path.is_dir() else pyarrow.parquet.ParquetFile(path).read()
            table = named_table(arrow, path.name, written)
        elif path.suffix.lower() in EXCEL:
            table = _read_excel(path, written, expected)
        elif suffix in RECORDS:
            table = named_table(RECORDS[suffix](path, written.encoding), path.name, written)
        else:
            table = read_delimited(path, written, Hints(expected, as_text, labels, precise))
    except (OSError, pa.ArrowException) as error:
        raise DatastackError(f"{path.name} cannot be read as a table: {error}") from None
    table = _without_empty_unnamed(table)
    if keep_blank and len(table) and not _blank_rows(replace(table, arrow=table.arrow[-1:]))[0]:
        return table
    blank = _blank_rows(table)
    if keep_blank:
        blank = np.logical_and.accumulate(blank[::-1])[::-1] & (suffix not in (*PARQUET, *RECORDS))
    if blank.all():
        raise DatastackError(f"{table.source} has no rows.")
    return table.rows(~blank) if blank.any() else table


def from_frame(frame: Any, written: Format | None = None) -> Table:
    """The table in a pandas data frame, row for row."""
    columns = []
    for _, values in frame.items():
        try:
            columns.append(pa.array(values, from_pandas=True))
        except pa.ArrowException:  # numbers and text in one column
            columns.append(pa.array(values.astype("string"), from_pandas=True))
    return named_table(pa.table(columns, names=list(map(str, frame.columns))), "The data frame", written or Format())


def named_table(arrow: pa.Table, source: str, written: Format) -> Table:
    arrow = arrow.select([index for index, name in enumerate(arrow.column_names) if not name.startswith(PANDAS_INDEX)])
    return Table(arrow.rename_columns(column_names(arrow.column_names, arrow.num_columns, source)), source, written)


def _read_excel(path: Path, written: Format, expected: Sequence[str]) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            if written.sheet is not None and written.sheet not in book.sheet_names:
                raise DatastackError(f"{path.name} has no sheet '{written.sheet}'. It has {book.sheet_names}.")
            chosen = book.sheet_names if written.sheet is None else [written.sheet]
            from_corner = written.skip_rows is not None
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=not from_corner)
                for name in chosen
            }
    except CalamineError as error:
        raise DatastackError(f"{path.name} cannot be read as a workbook: {error}") from None

    found = {}
    for name, rows in sheets.items():
        if rows := list(dropwhile(lambda row: all(cell == "" for cell in row), rows[written.skip_rows or 0 :])):
            head = [[_spell(cell, written) for cell in row] for row in rows[:200]]
            first = find_header(head, expected) if written.header and not from_corner else 0
            found[name] = (head[first], rows[first + written.header :])
    if not found:
        raise DatastackError(f"{path.name} is empty.")
    wanted = set(map(loose, expected))
    fitting = [name for name, (header, _) in found.items() if wanted <= set(map(loose, header))] or list(found)
    if len(fitting) > 1:
        raise TableError(f"{path.name} has several sheets, {fitting}. Keep one.", "Or set `sheet`.")
    header, body = found[fitting[0]]
    names = column_names(header if written.header else None, len(header), path.name)
    columns = [_excel_column([row[index] for row in body], written) for index in range(len(names))]
    return Table(pa.table(columns, names=names), path.name, written)


def _excel_column(cells: list[Any], written: Format) -> pa.Array:
    if all(type(cell) in (int, float) or cell == "" for cell in cells):
        return pa.array([None if cell == "" else float(cell) for cell in cells], pa.float64())
    return pa.array([_spell(cell, written) for cell in cells], pa.string())


def _spell(cell: Any, written: Format) -> str:
    if isinstance(cell, float):
        return str(cell).removesuffix(".0").replace(".", written.decimal_mark)
    return str(cell)


def _without_empty_unnamed(table: Table) -> Table:
    empty = [name for name in table.names if UNNAMED.fullmatch(name) and table[name].blank().all()]
    return Table(table.arrow.drop_columns(empty), table.source, table.format) if empty else table


def _blank_rows(table: Table) -> np.ndarray:
    blank = np.ones(len(table), dtype=bool)
    for name in table.names:
        blank &= table[name].blank()
        if not blank.any():
            break
    return blank
