"""A table as read from a file: how it is written, where its header is, and its columns by name."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from datastack.errors import DatastackError, TableError
from datastack.tables.numerals import OTHER_MARK
from datastack.tables.values import Cells, trimmed

UNNAMED = re.compile(r"Unnamed: [\d.]+")  # as pandas calls them, so a file that it read and saved again is alike
NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")


@dataclass(frozen=True)
class Format:
    """How a file is written. What is None is worked out from the file."""

    delimiter: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str = "utf-8"
    header: bool = True
    skip_rows: int | None = None
    sheet: str | None = None
    missing: Sequence[str] | Mapping[str, Sequence[str]] = ()  # for all columns, or by name
    date_format: str | None = None

    @property
    def decimal_mark(self) -> str:
        return self.decimal or ("," if self.thousands == "." else ".")

    def missing_in(self, column: str) -> tuple[str, ...]:
        if not isinstance(self.missing, Mapping):
            return tuple(self.missing)
        alike = (marks for name, marks in self.missing.items() if loose(name) == loose(column))
        return tuple(self.missing.get(column) or next(alike, ()))


@dataclass(frozen=True)
class Table:
    arrow: pa.Table
    source: str  # for messages
    format: Format
    first_row: int = 0  # its position in the file, if the table is a chunk of one

    def __len__(self) -> int:
        return self.arrow.num_rows

    @cached_property
    def names(self) -> list[str]:
        return self.arrow.column_names

    def find(self, name: str) -> str | None:
        """The column that `name` means, whatever its letter case and spacing."""
        if name in self._cells:
            return name
        alike = self._by_loose_name.get(loose(name), [])
        if len(alike) > 1:
            raise DatastackError(f"{self.source}: '{name}' could be any of the columns {alike}. Spell it exactly.")
        return alike[0] if alike else None

    def __getitem__(self, name: str) -> Cells:
        return self._cells[name]

    def rows(self, keep: np.ndarray) -> "Table":
        return Table(self.arrow.filter(keep), self.source, self.format)

    @cached_property
    def _cells(self) -> dict[str, Cells]:
        marks = self.format.decimal or OTHER_MARK.get(self.format.thousands or ""), self.format.thousands
        return {
            name: Cells(
                name, values, f"{self.source}, column '{name}'", *marks, self.format.missing_in(name), self.first_row
            )
            for name, values in zip(self.names, self.arrow.columns, strict=True)
        }

    @cached_property
    def _by_loose_name(self) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in self.names:
            names[loose(name)].append(name)
        return names


def loose(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).strip().casefold())


def find_header(rows: Sequence[Sequence[str]], expected: Sequence[str]) -> int:
    """Which of a file's first rows is the header: the one that names an `expected` column, or else the first full one.

    Rows above it, a title or notes, have fewer cells filled.
    """
    filled = [sum(1 for cell in row if cell.strip()) for row in rows]
    full = [index for index, count in enumerate(filled) if 2 * count > max(filled)]
    wanted = {loose(name) for name in expected}

    def is_naming(index: int) -> bool:
        return any(loose(trimmed(cell)) in wanted for cell in rows[index])

    def has_numbers(index: int) -> bool:
        return any(NUMBER.fullmatch(cell.strip()) for cell in rows[index])

    if not full:
        return 0
    # A header may leave most columns unnamed. It is then followed by data, and not by another row of names.
    sparse = next(filter(is_naming, range(full[0])), None)
    most_above = 0
    for index in full:
        if filled[index] > most_above and is_naming(index):
            follows_data = sparse is not None and has_numbers(index) and len(rows[sparse]) == len(rows[index])
            if sparse is None or not (follows_data and filled[sparse] > 1):
                return index
            break
        most_above = max(most_above, filled[index] + (not rows[index][0].strip()))  # a saved index has no name
    return full[0] if sparse is None else sparse


def column_names(header: Sequence[str] | None, width: int, source: str) -> list[str]:
    if header is None:
        return [f"column_{number}" for number in range(1, width + 1)]
    cells = [" ".join(trimmed(cell).split()) for cell in header] + [""] * (width - len(header))
    taken = set(cells)
    names = []
    for index, cell in enumerate(cells):
        unnamed = f"Unnamed: {index}"
        while unnamed in taken:
            unnamed += ".1"
        names.append(cell or unnamed)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise TableError(
            f"{source} has several columns named '{repeated[0]}'. Rename one.",
            "If the first row is not a header, set `header: false` or `skip_rows`.",
        )
    return names
