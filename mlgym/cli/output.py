"""Writes predictions where the command line is told to."""

import csv
import io
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mlgym.core.errors import InputError
from mlgym.reports.export import as_json

if TYPE_CHECKING:
    from pandas import DataFrame

# These start like a formula, but a spreadsheet has nothing to run in them.
_SIGNS_OR_NUMBER = re.compile(r"[-+/]+|[-+][0-9.,]+([eE][-+]?[0-9]+)?%?")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def write_predictions(frame: "DataFrame", path: Path | None) -> None:
    suffix = path.suffix.lower() if path else ".csv"
    if suffix not in (".csv", ".json", ".parquet"):
        raise InputError(f"Cannot write {path}: the name must end in .csv, .json or .parquet.")
    try:
        if suffix == ".parquet":
            frame.to_parquet(path)
            return
        columns = {str(name): _plain(values) for name, values in frame.items()}
        rows = zip(*columns.values(), strict=True)
        if suffix == ".json":
            text = as_json([dict(zip(columns, row, strict=True)) for row in rows])
        else:
            text = _as_csv([list(columns), *rows])
        if path:
            path.write_text(text + "\n", encoding="utf-8")
        else:
            print(text)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


def _plain(column: Any) -> list[Any]:
    """Numbers, booleans, text and None. A kept column may also hold dates, which become text."""
    values = column.astype(object).where(column.notna(), None).tolist()
    if column.dtype.kind in "biuf":
        return values
    return [value if isinstance(value, int | float | None) else str(value) for value in values]


def _as_csv(rows: list[Any]) -> str:
    text = io.StringIO()
    cells = ([_cell(value) if type(value) is str else value for value in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue().removesuffix("\n")


def _cell(text: str) -> str:
    """As spelled, except for what a spreadsheet would run or a terminal would obey."""
    if text.lstrip().startswith(("=", "+", "-", "@")) and not _SIGNS_OR_NUMBER.fullmatch(text):
        text = f"'{text}"
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
