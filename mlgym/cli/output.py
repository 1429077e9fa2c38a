"""Writes predictions where the command line is told to."""

import csv
import io
import re
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import orjson

from mlgym.core.errors import InputError
from mlgym.core.files import replacing
from mlgym.reports.export import as_json

if TYPE_CHECKING:
    from pandas import DataFrame

# These start like a formula, but a spreadsheet has nothing to run in them.
_SIGNS_OR_NUMBER = re.compile(r"[-+/]+|[-+][0-9.,]+([eE][-+]?[0-9]+)?%?")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def write_predictions(frames: Iterable["DataFrame"], path: Path | None) -> None:
    """One frame at a time. A file appears only once it is whole."""
    suffix = path.suffix.lower() if path else ".csv"
    if suffix not in (".csv", ".json", ".parquet"):
        raise InputError(f"Cannot write {path}: the name must end in .csv, .json or .parquet.")
    if not path:
        sys.stdout.writelines(_csv_parts(frames))
        return
    with replacing(path) as partial:
        if suffix == ".parquet":
            _write_parquet(frames, partial)
        else:
            with partial.open("w", encoding="utf-8", newline="") as file:
                file.writelines(_json_parts(frames) if suffix == ".json" else _csv_parts(frames))


def _csv_parts(frames: Iterable["DataFrame"]) -> Iterator[str]:
    for number, frame in enumerate(frames):
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        if not number:
            writer.writerow(_cells(list(map(str, frame))))
        writer.writerows(zip(*(_csv_column(values) for _, values in frame.items()), strict=True))
        yield text.getvalue()


def _csv_column(column: Any) -> list[Any]:
    import numpy as np

    values = np.asarray(column)
    if values.dtype.kind == column.dtype.kind == "f" and len(values) and np.isfinite(values).all():
        # The same digits as `repr`, in a tenth of the time.
        text = orjson.dumps(np.ascontiguousarray(values, np.float64), option=orjson.OPT_SERIALIZE_NUMPY)
        return text.decode()[1:-1].split(",")
    return _cells(_plain(column))


def _json_parts(frames: Iterable["DataFrame"]) -> Iterator[str]:
    for number, frame in enumerate(frames):
        columns = {str(name): _plain(values) for name, values in frame.items()}
        items = as_json([dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)])
        yield ("," if number else "[") + items.removeprefix("[").removesuffix("\n]")
    yield "\n]\n"


def _write_parquet(frames: Iterable["DataFrame"], path: Path) -> None:
    """A column's type is known only after the last frame, so they wait on disk."""
    import pyarrow as pa
    import pyarrow.parquet

    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        parts: list[Path] = []
        kinds = defaultdict(set)
        for frame in frames:
            mixed = [name for name, values in frame.items() if values.dtype == object and _has_text(values)]
            table = pa.Table.from_pandas(frame.astype(dict.fromkeys(mixed, "string")), preserve_index=False)
            parts.append(Path(folder, str(len(parts))))
            pyarrow.parquet.write_table(table, parts[-1], compression=None)
            for column in table.schema:
                kinds[column.name].add(column.type)
        schema = pa.schema({name: _common_type(found) for name, found in kinds.items()})
        with pyarrow.parquet.ParquetWriter(path, schema) as writer:
            for part in parts:
                writer.write_table(pyarrow.parquet.read_table(part).cast(schema))


def _has_text(column: Any) -> bool:
    return any(isinstance(value, str) for value in column)


def _common_type(kinds: set[Any]) -> Any:
    import pyarrow as pa

    try:
        return pa.unify_schemas([pa.schema({"": kind}) for kind in kinds], promote_options="permissive")[0].type
    except pa.ArrowException:
        return pa.large_string()


def _plain(column: Any) -> list[Any]:
    """Numbers, booleans, text and None. A kept column may also hold dates, which become text."""
    values = column.astype(object).where(column.notna(), None).tolist()
    if column.dtype.kind in "biuf":
        return values
    return [value if isinstance(value, int | float | None) else str(value) for value in values]


def _cells(values: list[Any]) -> list[Any]:
    safe = {value: _cell(value) for value in set(values) if type(value) is str}
    return [safe.get(value, value) for value in values]


def _cell(text: str) -> str:
    """As spelled, except for what a spreadsheet would run or a terminal would obey."""
    if text.lstrip().startswith(("=", "+", "-", "@")) and not _SIGNS_OR_NUMBER.fullmatch(text):
        text = f"'{text}"
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)
