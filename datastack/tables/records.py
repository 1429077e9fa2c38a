"""Files that name or type their own columns: JSON Lines, a JSON list of objects, and ARFF."""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from datastack.errors import DatastackError
from datastack.tables.layout import WrongEncoding, open_text


def read_json(path: Path, encoding: str) -> pa.Table:
    """A key that an object lacks is a missing value."""
    try:
        with open_text(path, encoding) as file:
            text = file.read().removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        raise WrongEncoding(path, encoding) from None
    if text.lstrip().startswith("["):
        rows = _loads(text, path.name)
    else:
        lines = enumerate(text.split("\n"), 1)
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
    from scipy.io import arff

    try:
        with open_text(path, encoding) as file:
            lines = [line.strip().lstrip("\ufeff") for line in file]
        rows, attributes = arff.loadarff(io.StringIO("\n".join(lines)))
    except IndexError:
        raise DatastackError(f"{path.name} has a row with fewer values than it has attributes.") from None
    except (UnicodeDecodeError, LookupError):
        raise WrongEncoding(path, encoding) from None
    except (arff.ArffError, ValueError, NotImplementedError, StopIteration) as error:
        raise DatastackError(
            f"{path.name} cannot be read as ARFF: {error}. Dense rows of numbers, dates and nominal values in ASCII "
            "can. Save any other file as CSV."
        ) from None
    return pa.table({name.strip("'\""): _arff_column(rows[name]) for name in attributes.names()})


def _arff_column(values: np.ndarray) -> pa.Array:
    if values.dtype.kind == "S":  # nominal, even where its values are numbers
        return pa.array(values.astype(str), mask=values == b"?").dictionary_encode()
    return pa.array(values.astype("datetime64[s]") if values.dtype.kind == "M" else values.copy(), from_pandas=True)
