"""Reads a table that may be larger than memory, a chunk of rows at a time."""

import io
import re
import tempfile
from collections.abc import Generator, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from datastack.errors import DatastackError
from datastack.tables.delimited import COMPRESSED
from datastack.tables.files import EXCEL, PARQUET, named_table, read_table
from datastack.tables.layout import WrongEncoding, find_delimiter, first_lines, open_text, parse
from datastack.tables.table import Format, Table
from datastack.tables.values import MISSING_NUMBERS

CHUNK_BYTES = 1 << 24
HEAD_LINES = 200  # from which `read_table` works out how a file is written
MOST_EXTENSIONS = 100  # of a chunk, in search of a row's end
_WORDS_FOR_GAPS = set(re.findall(r"\w+", " ".join(MISSING_NUMBERS)))


def read_chunks(path: Path, written: Format, **hints: Any) -> Generator[Table, None, None]:
    """The rows that `read_table` gives with `keep_blank` and these hints. Excel, ARFF and JSON lists come whole."""
    suffix = (path.with_suffix("") if path.suffix in COMPRESSED else path).suffix.lower()
    is_small = path.is_file() and path.stat().st_size <= CHUNK_BYTES // 16  # even if it is compressed
    if is_small or suffix in (*EXCEL, ".arff"):
        yield read_table(path, written, keep_blank=True, **hints)
        return
    first_row = 0
    try:
        for table in _parquet_chunks(path, written) if suffix in PARQUET else _text_chunks(path, written, hints):
            yield replace(table, first_row=first_row)
            first_row += len(table)
    except UnicodeError:
        raise WrongEncoding(path, written.encoding) from None
    except (OSError, pa.ArrowException) as error:
        raise DatastackError(f"{path.name} cannot be read as a table: {error}") from None
    if not first_row:
        raise DatastackError(f"{path.name} has no rows.")


def _parquet_chunks(path: Path, written: Format) -> Iterator[Table]:
    import pyarrow.dataset

    dataset = pyarrow.dataset.dataset(path, partitioning="hive" if path.is_dir() else None)
    rows = max(1, CHUNK_BYTES // (8 * max(1, len(dataset.schema))))
    for batch in dataset.to_batches(batch_size=rows, batch_readahead=0, fragment_readahead=0):
        if len(batch):
            yield named_table(pa.table(batch), path.name, written)


def _text_chunks(path: Path, written: Format, hints: dict[str, Any]) -> Iterator[Table]:
    """Each chunk is read behind a copy of the file's first lines, and so with the same header, delimiter and types."""
    name = path.stem if path.suffix in COMPRESSED else path.name
    lines = first_lines(path, written.encoding, written.skip_rows or 0)
    is_json = name.lower().endswith((".json", ".jsonl", ".ndjson"))
    if is_json and "".join(lines).lstrip().startswith("["):
        yield read_table(path, written, keep_blank=True, **hints)
        return
    delimiter = None if is_json else written.delimiter or find_delimiter(lines, hints.get("expected", ()))
    with open_text(path, written.encoding) as text, tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, name)

        def read(*parts: bytes) -> Table:
            with copy.open("wb") as file:
                file.writelines(parts)
            return read_table(copy, replace(written, encoding="utf-8"), keep_blank=True, **hints)

        head = _to_row_end("".join(islice(text, HEAD_LINES + (written.skip_rows or 0))), text, delimiter)
        first = read(head)
        skipped_rows = skipped_lines = 0
        while piece := _to_row_end(text.read(CHUNK_BYTES), text, delimiter):
            try:
                table = read(head, piece)
            except DatastackError as error:
                raise _with_lines_after(error, skipped_lines) from None
            if len(table) > skipped_rows:
                yield replace(table, arrow=table.arrow.slice(skipped_rows))
            skipped_rows = len(first)
            skipped_lines += int(np.count_nonzero(np.frombuffer(piece, np.uint8) == ord("\n")))
        if not skipped_rows:
            yield first


def _to_row_end(start: str, text: io.TextIOWrapper, delimiter: str | None) -> bytes:
    """`start`, and the text after it up to the end of a row that has values: a chunk would lose blank last rows."""
    piece = (start + text.readline()).encode()
    for lines in range(1, MOST_EXTENSIONS):
        more = list(islice(text, lines**2))
        piece += "".join(more).encode()
        if not more or (_has_values(more[-1]) and not (delimiter and _ends_in_quotes(piece, delimiter))):
            return piece
    return piece + text.read().encode()  # `read_table` finds the stray quote, if that is the cause


def _has_values(line: str) -> bool:
    return not set(re.findall(r"\w+", line)) <= _WORDS_FOR_GAPS


def _ends_in_quotes(piece: bytes, delimiter: str) -> bool:
    """Counting quotes tells, unless one stands within an unquoted cell, as in 5" pipe."""
    if b'"' not in piece:
        return False
    characters = np.frombuffer(b"\n" + piece, np.uint8)
    quotes = np.flatnonzero(characters == ord('"'))
    if np.isin(characters[quotes[::2] - 1], list(f'\r\n"{delimiter}'.encode())).all():
        return bool(len(quotes) % 2)
    lines = [*io.StringIO(piece.decode(), newline=""), "end"]
    return parse(lines, delimiter)[0][-1] != ["end"]


def _with_lines_after(error: DatastackError, skipped: int) -> DatastackError:
    """Its message counts the lines of the whole file."""
    error.args = (
        re.sub(r"(, line |lines up to )(\d+)", lambda match: f"{match[1]}{int(match[2]) + skipped}", str(error)),
    )
    return error
