"""CSV and TSV. The first lines tell how the file is laid out, and Arrow reads the rest."""

import csv
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

from datastack.errors import DatastackError, TableError
from datastack.tables.layout import (
    LONGEST_LINE,
    WrongEncoding,
    find_decimal_mark,
    find_delimiter,
    first_lines,
    fit_header,
    marks_gaps_by_spaces,
    open_text,
    parse,
    split_at_spaces,
)
from datastack.tables.pieces import has_line_breaks, read_in_pieces
from datastack.tables.table import NUMBER, Format, Table, column_names, find_header, loose
from datastack.tables.values import MISSING_NUMBERS

BLOCK_BYTES = 1 << 22
COMPRESSED = (".gz", ".bz2", ".zst", ".lz4")


@dataclass(frozen=True)
class Hints:
    """What the caller knows of some columns. `read_table` explains each."""

    expected: Sequence[str]
    as_text: Sequence[str]
    labels: Sequence[str]
    precise: Sequence[str] | None


def read_delimited(path: Path, written: Format, hints: Hints) -> Table:
    lines = first_lines(path, written.encoding, written.skip_rows or 0)
    delimiter = written.delimiter or find_delimiter(lines, hints.expected)
    if delimiter == " " and not marks_gaps_by_spaces(lines):
        return _read_aligned(path, written, hints)
    return _read_with(delimiter, path, lines, written, hints)


def _read_aligned(path: Path, written: Format, hints: Hints) -> Table:
    """Arrow takes only single delimiters, so it reads a copy that has tabs in place of the runs of spaces."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / (path.stem if path.suffix in COMPRESSED else path.name)
        try:
            with open_text(path, written.encoding) as text, copy.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file, delimiter="\t").writerows(split_at_spaces(text))
        except UnicodeError:
            raise WrongEncoding(path, written.encoding) from None
        except csv.Error as error:
            raise DatastackError(f"{path.name} cannot be read as a table: {error}") from None
        lines = first_lines(copy, "utf-8", written.skip_rows or 0)
        return _read_with("\t", copy, lines, replace(written, encoding="utf-8"), hints)


def _read_with(delimiter: str, path: Path, lines: list[str], written: Format, hints: Hints) -> Table:
    skipped = written.skip_rows or 0
    rows, ends = parse(lines, delimiter)
    filled = [index for index, row in enumerate(rows) if "".join(row).strip()]
    if not filled:
        raise DatastackError(f"{path.name} is empty.")
    first = find_header(rows, hints.expected) if written.header and written.skip_rows is None else filled[0]
    body = [rows[index] for index in filled if index >= first + written.header]
    if not body:
        raise DatastackError(f"{path.name} has no rows below its header.")
    width = Counter(map(len, body)).most_common(1)[0][0]
    header = fit_header(rows[first], width, body) if written.header else None
    names = column_names(header, len(header) if header else width, path.name)
    decimal = written.decimal or find_decimal_mark(body, delimiter, written, path.name)
    written = replace(written, delimiter=delimiter, decimal=decimal)

    above = skipped + [0, *ends][first + written.header]
    layout = {
        "column_names": names,
        "skip_rows": above,
        "encoding": written.encoding,
        # Arrow pays for each column of each block, so a wide table gets large blocks.
        "block_size": max(BLOCK_BYTES, min(1000 * max(map(len, lines)), 2 * LONGEST_LINE)),
    }
    texts = dict.fromkeys(_spelled_columns(names, body, hints), pa.string())
    try:
        arrow = _read(path, written, delimiter, layout, _likely_types(names, body, hints.precise) | texts)
    except pa.ArrowInvalid:  # a column that only began as numbers
        arrow = _read(path, written, delimiter, layout, texts)
    if pa.binary() in arrow.schema.types:
        raise WrongEncoding(path, written.encoding)
    if has_line_breaks(arrow):
        _check_quotes(path, written.encoding, delimiter, above)
    return Table(arrow, path.name, written)


def _check_quotes(path: Path, encoding: str, delimiter: str, skipped: int) -> None:
    """Arrow lets a stray quote swallow the rows up to the next one. A strict reader tells that from a long text."""
    with open_text(path, encoding, "replace") as text:
        rows = csv.reader(islice(text, skipped, None), delimiter=delimiter, strict=True)
        while True:
            start = rows.line_num + 1
            try:
                next(rows)
            except StopIteration:
                return
            except csv.Error:
                if rows.line_num > start:
                    raise DatastackError(
                        f"{path.name}, line {skipped + start}: a stray quote joins the lines up to "
                        f"{skipped + rows.line_num} into one cell. Remove it, or write it twice within a quoted cell."
                    ) from None


def _read(
    path: Path, written: Format, delimiter: str, layout: dict[str, Any], types: dict[str, pa.DataType]
) -> pa.Table:
    ragged: list[pyarrow.csv.InvalidRow] = []

    def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.replace(delimiter, "").strip():
            return "skip"
        ragged.append(row)
        return "error"

    markers = [*MISSING_NUMBERS, *(() if isinstance(written.missing, Mapping) else written.missing)]
    conversion = pyarrow.csv.ConvertOptions(
        column_types=types,
        null_values=markers + [f" {marker}" for marker in markers],
        decimal_point=written.decimal_mark,
    )

    def read(source: Any, handler: Callable[[pyarrow.csv.InvalidRow], str] | None = None, **changes: Any) -> pa.Table:
        parsing = pyarrow.csv.ParseOptions(delimiter=delimiter, newlines_in_values=True, invalid_row_handler=handler)
        return pyarrow.csv.read_csv(source, pyarrow.csv.ReadOptions(**layout | changes), parsing, conversion)

    block = layout["block_size"]

    def read_piece(source: pa.NativeFile, is_first: bool) -> pa.Table:
        return read(source, skip_rows=layout["skip_rows"] * is_first, use_threads=False, block_size=2 * block)

    # Pieces must agree on their types, be cut where a line ends, and have all skipped lines in the first.
    in_pieces = len(types) == len(layout["column_names"]) and written.encoding == "utf-8" and layout["skip_rows"] <= 1
    if in_pieces and (arrow := read_in_pieces(path, block, read_piece)) is not None:
        return arrow
    try:
        try:
            return read(str(path))
        except pa.ArrowInvalid as error:
            if "CSV parse error" not in str(error):
                raise
            # Without threads: if one of them releases the Python handler while the process exits, it aborts.
            return read(str(path), on_ragged, use_threads=False)
    except (pa.ArrowInvalid, UnicodeError) as error:
        if ragged:
            row = ragged[0]
            raise TableError(
                f"{path.name}: the row {row.text[:80]!r} has {row.actual_columns} cells, not {row.expected_columns}. "
                f"Look for a stray quote or {delimiter!r} in it, or a note below the table.",
                "If the file is laid out in another way, set `delimiter` or `skip_rows`.",
            ) from None
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise WrongEncoding(path, written.encoding) from None
        if "straddl" in str(error):  # a cell that is longer than a block
            _check_quotes(path, written.encoding, delimiter, layout["skip_rows"])
        raise


def _spelled_columns(names: list[str], body: list[list[str]], hints: Hints) -> list[str]:
    """Those to read as text. A column of labels is among them unless its first rows show a quantity."""
    as_text, labels = set(map(loose, hints.as_text)), set(map(loose, hints.labels))

    def has_few_values(index: int) -> bool:
        return len({row[index] for row in body if index < len(row)}) <= max(20, 0.9 * len(body))

    return [
        name
        for index, name in enumerate(names)
        if loose(name) in as_text or (loose(name) in labels and has_few_values(index))
    ]


def _likely_types(names: list[str], body: list[list[str]], precise: Sequence[str] | None) -> dict[str, pa.DataType]:
    """The types that the first rows suggest. If Arrow had to infer any, it would keep the whole text in memory."""
    types = {}
    absent, in_full = set(MISSING_NUMBERS), set(map(loose, precise or ()))
    for name, column in zip(names, zip(*body, strict=False), strict=False):
        first = next((cell for cell in map(str.strip, column) if cell not in absent), "")
        if NUMBER.fullmatch(first):
            long_integer = len(first) > 6 and first.isdigit()  # such as an identifier
            types[name] = pa.float64() if precise is None or long_integer or loose(name) in in_full else pa.float32()
        elif first[:1].isalpha() and first.lower() not in ("true", "false"):
            types[name] = pa.string()
    return types
