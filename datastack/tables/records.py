"""Files that name or type their own columns: JSON Lines, a JSON list of objects, and ARFF."""

import csv
import io
import json
import re
from pathlib import Path
from typing import Any

import pyarrow as pa

from datastack.errors import DatastackError
from datastack.tables.layout import WrongEncoding, open_text

_ATTRIBUTE = re.compile(r"""@attribute\s+(?P<name>'[^']*'|"[^"]*"|[^\s{]+)\s*(?P<type>.*)""", re.IGNORECASE)


def read_json(path: Path, encoding: str) -> pa.Table:
    """A key that an object lacks is a missing value."""
    text = _read_text(path, encoding)
    if text.lstrip().startswith("["):
        rows = _loads(text, path.name)
    else:
        lines = enumerate(io.StringIO(text, newline=None), 1)
        rows = [_loads(line, f"{path.name}, line {number},") for number, line in lines if line.strip()]
    if not all(isinstance(row, dict) for row in rows):
        raise DatastackError(f"{path.name} must hold one JSON object for each row.")
    names = dict.fromkeys(name for row in rows for name in row)
    return pa.table({name: _json_column([row.get(name) for row in rows]) for name in names})


def _loads(text: str, where: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise DatastackError(f"{where} is not JSON: {error}. Write one object on each line, or a list.") from None


def _json_column(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # numbers and text in one column
        return pa.array([None if value is None else str(value) for value in values], pa.string())


def read_arff(path: Path, encoding: str) -> pa.Table:
    """Its rows are CSV. SciPy's reader refuses string attributes, accents and uneven spaces, which are all common."""
    lines = [line.strip() for line in _read_text(path, encoding).split("\n")]
    start = next((number for number, line in enumerate(lines, 1) if line.lower().startswith("@data")), 0)
    attributes = [match for line in lines[:start] if (match := _ATTRIBUTE.match(line))]
    if not attributes:
        raise DatastackError(f"{path.name} cannot be read as ARFF: it has no @attribute lines above a @data line.")
    rows = []
    for number, line in enumerate(lines[start:], start + 1):
        if not line or line.startswith("%"):
            continue
        if line.startswith("{"):
            raise DatastackError(f"{path.name}, line {number}: sparse ARFF is not read. Save it as dense ARFF or CSV.")
        quote = '"' if re.search(r'(^|,)\s*"', line) else "'"
        row = next(csv.reader([line], quotechar=quote, escapechar="\\", skipinitialspace=True))
        if len(row) != len(attributes):
            raise DatastackError(f"{path.name}, line {number}: it has {len(row)} values, not {len(attributes)}.")
        rows.append(row)
    columns = []
    for index, attribute in enumerate(attributes):
        values = pa.array([None if row[index].strip() == "?" else row[index] for row in rows], pa.string())
        is_nominal = attribute["type"].startswith("{")  # and so categories, even where they are numbers
        columns.append(values.dictionary_encode() if is_nominal else values)
    return pa.table(columns, names=[attribute["name"].strip("'\"") for attribute in attributes])


def _read_text(path: Path, encoding: str) -> str:
    try:
        with open_text(path, encoding) as file:
            return file.read().removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        raise WrongEncoding(path, encoding) from None
