"""CSV and TSV. The first lines tell how the file is laid out, and Arrow reads the rest."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv

from datastack.errors import DatastackError, TableError
from datastack.tables.pieces import has_line_breaks, read_in_pieces
from datastack.tables.table import Format, Table, column_names, find_header, loose
from datastack.tables.values import MISSING_NUMBERS

DELIMITERS = "\t;|,"  # a tie goes to the first, since commas also stand in numbers
LONGEST_LINE = 1 << 26
BLOCK_BYTES = 1 << 22
NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")


def read_delimited(
    path: Path, written: Format, expected: Sequence[str], as_text: Sequence[str], precise: Sequence[str] | None
) -> Table:
    skipped = written.skip_rows or 0
    lines = _first_lines(path, written.encoding, skipped)
    delimiter = written.delimiter or _delimiter(lines)
    rows, ends = _parse(lines, delimiter)
    filled = [index for index, row in enumerate(rows) if "".join(row).strip()]
    if not filled:
        raise DatastackError(f"{path.name} is empty.")
    first = find_header(rows, expected) if written.header and written.skip_rows is None else filled[0]
    body = [rows[index] for index in filled if index >= first + written.header]
    if not body:
        raise DatastackError(f"{path.name} has no rows below its header.")
    width = Counter(map(len, body)).most_common(1)[0][0]
    header = _fit_header(rows[first], width, body) if written.header else None
    names = column_names(header, len(header) if header else width, path.name)
    written = replace(written, decimal=written.decimal or _decimal(body, delimiter, written, path.name))

    above = skipped + [0, *ends][first + written.header]
    layout = {
        "column_names": names,
        "skip_rows": above,
        "encoding": written.encoding,
        # Arrow pays for each column of each block, so a wide table gets large blocks.
        "block_size": max(BLOCK_BYTES, min(1000 * max(map(len, lines)), 2 * LONGEST_LINE)),
    }
    wanted = {loose(name) for name in as_text}
    texts = {name: pa.string() for name in names if wanted and loose(name) in wanted}
    try:
        arrow = _read(path, written, delimiter, layout, _likely_types(names, body, precise) | texts)
    except pa.ArrowInvalid:  # a column that only began as numbers
        arrow = _read(path, written, delimiter, layout, texts)
    if pa.binary() in arrow.schema.types:
        raise _wrong_encoding(path, written.encoding)
    if has_line_breaks(arrow):
        _check_quotes(path, written.encoding, delimiter, above)
    return Table(arrow, path.name, written)


def _check_quotes(path: Path, encoding: str, delimiter: str, skipped: int) -> None:
    """Arrow lets a stray quote swallow the rows up to the next one. A strict reader tells that from a long text."""
    with io.TextIOWrapper(pa.input_stream(str(path)), encoding, "replace", newline="") as text:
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
        column_types=types, null_values=markers + [f" {marker}" for marker in markers], decimal_point=written.decimal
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
            # One of Arrow's threads may be the last to let go of a Python handler, which aborts an ending process.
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
            raise _wrong_encoding(path, written.encoding) from None
        if "straddl" in str(error):  # a cell that is longer than a block
            _check_quotes(path, written.encoding, delimiter, layout["skip_rows"])
        raise


def _likely_types(names: list[str], body: list[list[str]], precise: Sequence[str] | None) -> dict[str, pa.DataType]:
    """While Arrow has any type to infer, it keeps all of the file's text in memory."""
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


def _first_lines(path: Path, encoding: str, skipped: int) -> list[str]:
    lines: list[str] = []
    size = 0
    try:
        with io.TextIOWrapper(pa.input_stream(str(path)), encoding, newline="") as text:
            for line in islice(iter(lambda: text.readline(LONGEST_LINE), ""), skipped, skipped + 200):
                if "\0" in line:
                    raise UnicodeError
                if len(line) == LONGEST_LINE:
                    raise DatastackError(f"{path.name} has a line of over {LONGEST_LINE:,} characters.")
                lines.append(line if lines else line.removeprefix("\ufeff"))
                size += len(line)
                if size > 1 << 18 and len(lines) >= 20:
                    break
    except UnicodeError:
        raise _wrong_encoding(path, encoding) from None
    except LookupError:
        raise DatastackError(f"There is no encoding '{encoding}'. Usual ones are utf-8, cp1252 and utf-16.") from None
    return lines


def _wrong_encoding(path: Path, encoding: str) -> TableError:
    return TableError(
        f"{path.name} is not {encoding} text. Save it as that.",
        "Or set `encoding`: cp1252 for a CSV file from Excel on Windows, utf-16 for its Unicode text.",
    )


def _parse(lines: list[str], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """The rows, and the line on which each ends."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    reader = csv.reader(lines, delimiter=delimiter)
    parsed = [(row, reader.line_num) for row in reader]
    return [row for row, _ in parsed], [end for _, end in parsed]


def _delimiter(lines: list[str]) -> str:
    """The one that cuts the most lines into the same number of cells."""

    def agreement(delimiter: str) -> int:
        if not any(delimiter in line for line in lines):
            return 0
        rows, ends = _parse(lines, delimiter)
        widths: Counter[int] = Counter()
        for row, start, end in zip(rows, [0, *ends], ends, strict=False):
            widths[len(row)] += end - start
        usual = max((count for width, count in widths.items() if width > 1), default=0)
        return usual if usual > 1 else 0

    return max("\0" + DELIMITERS, key=agreement).replace("\0", ",")


def _fit_header(header: list[str], width: int, body: list[list[str]]) -> list[str]:
    """Evens out delimiters that trail only the header, or only the rows."""
    if not any(cell.strip() for row in (header, *body) for cell in row[min(width, len(header)) :]):
        return (header + [""] * width)[:width]
    return header


def _decimal(body: list[list[str]], delimiter: str, written: Format, source: str) -> str:
    if written.thousands in (",", "."):
        return written.decimal_mark
    cells = "\n".join("\n".join(row) for row in body)
    commas = re.findall(r"^ *[-+]?(\d+,\d+(?:[eE][-+]?\d+)?) *$", cells, re.MULTILINE) if "," in cells else []
    if not commas and delimiter != ";":
        return "."
    points = re.findall(r"^ *[-+]?(\d*\.\d+(?:[eE][-+]?\d+)?) *$", cells, re.MULTILINE)
    grouped = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
    for mark, numbers in ((".", points), (",", commas)):
        if not all(map(grouped.fullmatch, numbers)):
            return mark
    if doubtful := commas or points:
        mark = doubtful[0][-4]
        raise TableError(
            f"{source}: '{doubtful[0]}' could be a fraction or a whole number. "
            f"Write it as {doubtful[0]}0, or all such numbers like {doubtful[0].replace(mark, '')}.",
            f"Or set `decimal: '{mark}'` or `thousands: '{mark}'`.",
        )
    return "."
