"""Finds the columns of a table that tell nothing about a row: those that count or name the rows, and empty ones."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from datastack.tables import Cells, Field

FEWEST_ROWS = 10  # in fewer, a measurement may well be 1, 2, 3
_FIRST_ROWS = 1000
_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?(id|index|idx|row|key|no|nr|number)\.?|(user|customer|patient|client|order|row|record)id)"
    r"|.*[a-z]I[Dd]|#"
)


def why_useless(cells: Cells, field: Field) -> str | None:
    """Words that follow the column's name, or None for a column that may be an input."""
    if field.kind == "category":
        return _why_useless_text(cells, field)
    if field.kind != "number":
        return None
    # Nearly every column shows in its first rows that it is a measurement.
    first = cells.numbers() if cells.is_text else replace(cells, values=cells.values[:_FIRST_ROWS]).numbers()
    first = first[~np.isnan(first)]
    if len(first) and (not _is_whole(first) or 3 * len(np.unique(first)) < len(first)):
        return None
    numbers = cells.numbers()
    present = numbers[~np.isnan(numbers)]
    if not len(present):
        return "is empty"
    if len(present) < max(FEWEST_ROWS, 0.9 * len(numbers)) or not _is_whole(present):
        return None
    distinct = len(np.unique(present))
    if _counts_rows(present, distinct):
        return "counts the rows"
    if distinct > 0.9 * len(present) and _IDENTIFIER.fullmatch(cells.name):
        return "names the rows"
    # Measurements repeat by chance. Of n that are spread over a range r, at least n² / 2r pairs would be equal.
    chance_repeats = len(present) ** 2 / (2 * (np.ptp(present) + 1))
    repeats = len(present) - distinct
    return "names the rows" if chance_repeats >= 10 and repeats <= 0.02 * min(chance_repeats, len(present)) else None


def _counts_rows(numbers: np.ndarray, distinct: int) -> bool:
    steps = np.diff(numbers)
    steps = steps if np.median(steps) >= 0 else -steps
    if (steps == 1).mean() >= 0.9:  # it may start again where files were joined, but an hour or a day does so often
        return distinct > 0.9 * len(numbers) or distinct > max(31, len(numbers) / 4)
    if distinct < 0.98 * len(numbers) or (steps > 0).mean() < 0.95:
        return False
    # Rows may have been deleted. A measurement by which the file is sorted rises far less evenly.
    is_even = np.corrcoef(numbers, np.arange(len(numbers)))[0, 1] ** 2 > 0.99
    return bool(is_even or (len(numbers) >= 2 * FEWEST_ROWS and np.median(steps) <= 3))


def _why_useless_text(cells: Cells, field: Field) -> str | None:
    codes, names = cells.categories(exact=field.exact)
    if not names:
        return "is empty"
    rows, present = len(codes), int((codes >= 0).sum())
    all_differ = len(names) == rows >= FEWEST_ROWS
    mostly_differ = len(names) > max(20, rows / 2) or len(names) > max(200, 0.9 * present)
    return "names the rows, or is free text" if all_differ or mostly_differ else None


def _is_whole(numbers: np.ndarray) -> bool:
    return bool(np.isfinite(numbers).all() and (numbers == numbers.round()).all())


def is_saved_index(cells: Cells) -> bool:
    """Whether this is the first column without a name, in which pandas and R save their row labels."""
    if not cells.name.startswith("Unnamed: 0"):
        return False
    return not pa.types.is_floating(cells.values.type) or _is_whole(cells.numbers())
