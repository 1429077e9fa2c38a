"""Writes predictions where the command line is told to."""

from pathlib import Path
from typing import TYPE_CHECKING

from mlgym.core.errors import InputError
from mlgym.reports.export import as_csv, as_json

if TYPE_CHECKING:
    from pandas import DataFrame


def write_predictions(frame: "DataFrame", path: Path | None) -> None:
    suffix = path.suffix.lower() if path else ".csv"
    if suffix not in (".csv", ".json", ".parquet"):
        raise InputError(f"Cannot write {path}: the name must end in .csv, .json or .parquet.")
    try:
        if suffix == ".parquet":
            frame.to_parquet(path)
            return
        text = (as_json if suffix == ".json" else as_csv)(frame.to_dict("records"))  # type: ignore[arg-type]
        path.write_text(text + "\n", encoding="utf-8") if path else print(text)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
