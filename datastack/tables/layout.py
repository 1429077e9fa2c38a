"""What the first lines of a text file tell about it: its delimiter, its header and its decimal mark."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import pyarrow as pa

from datastack.errors import DatastackError, TableError
from datastack.tables import numerals
from datastack.tables.table import NUMBER, Format, loose
from datastack.tables.values import trimmed

DELIMITERS = "\t;|,"  # a tie goes to the first, since commas also stand in numbers
LONGEST_LINE = 1 << 26


def open_text(path: Path, encoding: str, errors: str = "strict") -> io.TextIOWrapper:
    """Arrow decompresses the file if its suffix asks for that."""
    return io.TextIOWrapper(pa.input_stream(str(path)), encoding, errors, newline="")


def first_lines(path: Path, encoding: str, skipped: int) -> list[str]:
    lines: list[str] = []
    size = 0
    try:
        with open_text(path, encoding) as text:
            for line in islice(iter(lambda: text.readline(LONGEST_LINE), ""), skipped, skipped + 200):
                if "\0" in line and lines:
                    raise DatastackError(f"{path.name}, line {skipped + len(lines) + 1}, holds a NUL byte. Remove it.")
                if "\0" in line:  # as in UTF-16
                    raise UnicodeError
                if len(line) == LONGEST_LINE:
                    raise DatastackError(f"{path.name} has a line of over {LONGEST_LINE:,} characters.")
                lines.append(line if lines else line.removeprefix("\ufeff"))
                size += len(line)
                if size > 1 << 18 and len(lines) >= 20:
                    break
    except UnicodeError:
        raise WrongEncoding(path, encoding) from None
    except LookupError:
        raise DatastackError(f"There is no encoding '{encoding}'. Usual ones are utf-8, cp1252 and utf-16.") from None
    return lines


class WrongEncoding(TableError):
    def __init__(self, path: Path, encoding: str):
        super().__init__(
            f"{path.name} is not {encoding} text. Save it as that.",
            "Or set `encoding`: cp1252 for a CSV file from Excel on Windows, utf-16 for its Unicode text.",
        )


def parse(lines: list[str], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """The rows, and the line on which each ends."""
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    reader = csv.reader(lines, delimiter=delimiter)
    parsed = [(row, reader.line_num) for row in reader]
    return [row for row, _ in parsed], [end for _, end in parsed]


def split_at_spaces(lines: Iterable[str]) -> Iterator[list[str]]:
    """Rows whose cells are parted by any number of spaces or tabs. R writes a quote within a cell as \\"."""
    tidy = (line.replace("\t", " ").replace('\\"', '""').lstrip("\ufeff").strip() + "\n" for line in lines)
    return csv.reader(tidy, delimiter=" ", skipinitialspace=True)


def find_delimiter(lines: list[str], expected: Sequence[str]) -> str:
    """The one that cuts the most lines into the same number of cells. A space, only where no other makes sense."""
    agreeing = {delimiter: _agreeing_lines(lines, delimiter) for delimiter in DELIMITERS}
    best = max(agreeing, key=lambda delimiter: agreeing[delimiter]) if any(agreeing.values()) else ","
    filled = [line for line in lines if line.strip()]
    if not any(" " in line for line in filled):
        return best
    rows = [row for row in parse(filled, best)[0] if row]
    wanted = set(map(loose, expected))
    if any(loose(trimmed(cell)) in wanted for row in rows for cell in row):
        return best
    spaced = list(split_at_spaces(filled))
    width, count = Counter(map(len, spaced)).most_common(1)[0]
    if width < 2 or 2 * count < len(spaced):
        return best
    has_header = any(loose(cell) in wanted for cell in spaced[0]) and len(spaced[0]) >= width - 1
    runs_of_numbers = sum(len(cells := row[0].split()) > 1 and all(map(NUMBER.fullmatch, cells)) for row in rows)
    mixes_tabs = best == "\t" and 2 * runs_of_numbers > len(rows)
    return " " if has_header or mixes_tabs or 2 * agreeing[best] < len(filled) else best


def _agreeing_lines(lines: list[str], delimiter: str) -> int:
    if not any(delimiter in line for line in lines):
        return 0
    rows, ends = parse(lines, delimiter)
    widths: Counter[int] = Counter()
    for row, start, end in zip(rows, [0, *ends], ends, strict=False):
        widths[len(row)] += end - start
    usual = max((count for width, count in widths.items() if width > 1), default=0)
    return usual if usual > 1 else 0


def marks_gaps_by_spaces(lines: list[str]) -> bool:
    """Whether exactly one space parts the cells, so that two in a row stand for an empty cell."""
    rows = [row for row in parse(lines, " ")[0] if row]
    return len(set(map(len, rows))) == 1 and all(rows[0]) and any("" in row for row in rows)


def fit_header(header: list[str], width: int, body: list[list[str]]) -> list[str]:
    """Evens out delimiters that trail only the header or only the rows, and R's row names, which have no header."""
    if not any(cell.strip() for row in (header, *body) for cell in row[min(width, len(header)) :]):
        return (header + [""] * width)[:width]
    names = [row[0].strip() for row in body]
    if len(header) == width - 1 and all(names) and len(set(names)) == len(names):
        return ["", *header]
    return header


def find_decimal_mark(body: list[list[str]], delimiter: str, written: Format, source: str) -> str | None:
    """None where these rows do not show it. Each column then has to."""
    if written.thousands in (",", "."):
        return written.decimal_mark
    cells = "\n".join("\n".join(row) for row in body)
    if mark := numerals.decimal_mark_in(cells):
        return mark
    # Semicolons suggest decimal commas, and Arrow would read 1.200 as a fraction without asking.
    if delimiter == ";" and (doubtful := re.search(r"^ *[-+]?(\d+\.\d{3}) *$", cells, re.MULTILINE)):
        problem, settings = numerals.doubt(doubtful[1])
        raise TableError(f"{source}: '{doubtful[1]}' {problem}", settings)
    return None
