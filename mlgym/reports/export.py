"""Result rows for programs: JSON, and flat rows for CSV and data frames."""

import csv
import io
from typing import Any

import orjson

from mlgym.reports.scores import Row, strict
from mlgym.reports.typeset import printable

# Entries whose score keys become columns, with what stands before their names.
SCORES = {"metrics": "", "test": "", "selection": "selection/", "refit": "refit/"}
PARAMS = ("experiment_params", "params")


def as_json(rows: list[Row]) -> str:
    """A list, with one item on each line."""
    # orjson writes NaN as null. Only a row with a null can have one, so the rest skip the walk.
    lines = [orjson.dumps(strict(row)) if b"null" in (line := orjson.dumps(row)) else line for row in rows]
    return (b"[\n" + b",\n".join(lines) + b"\n]").decode() if rows else "[]"


def flat(row: Row) -> Row:
    """The row with a key for each param and score. A mean has the metric's name, then `…_deviation` and `…_count`."""
    columns: Row = {}
    for key, value in row.items():
        if key in PARAMS:
            for name, setting in value.items():
                columns[f"params.{name}" if name in row and name != "seed" else name] = setting
        elif key in SCORES:
            for metric, score in value.items():
                name = SCORES[key] + metric
                if isinstance(score, dict):
                    columns |= {
                        name: score["mean"],
                        f"{name}_deviation": score["deviation"],
                        f"{name}_count": score["count"],
                    }
                else:
                    columns[name] = score
        else:
            columns[key] = value
    return columns


def as_csv(rows: list[Row]) -> str:
    rows = [flat(row) for row in rows]
    names = list({name: None for row in rows for name in row})
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, names))
    writer.writerows([_cell(row.get(name)) for name in names] for row in rows)
    return text.getvalue().removesuffix("\n")


def _cell(value: Any) -> Any:
    if isinstance(value, str):  # a spreadsheet runs text that starts like a formula
        return printable(f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value)
    return printable(orjson.dumps(strict(value)).decode()) if isinstance(value, dict | list) else strict(value)
