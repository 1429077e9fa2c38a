"""Reads dates within an ONNX graph. A text that does not fit the format makes the run fail, as it does `predict`."""

import calendar
import re
from datetime import datetime

import numpy as np

from datastack.tables import Field
from datastack.tables.dates import ISO
from datastack.tables.values import MISSING_NUMBERS
from mlgym.inference.export.graph import Graph, NotExportable

_PATTERNS = {
    "Y": r"\d{4}",
    "y": r"\d\d",
    "m": "(0?[1-9]|1[0-2])",
    "d": r"(0?[1-9]|[12]\d|3[01])",
    "H": r"([01]?\d|2[0-3])",
    "M": r"[0-5]?\d",
    "S": r"[0-5]?\d",
    "f": r"\d+",
    "b": f"({'|'.join(calendar.month_abbr[1:])})",
    "B": f"({'|'.join(calendar.month_name[1:])})",
}
_DAYS = {"d": 1, "H": 1 / 24, "M": 1 / 1440, "S": 1 / 86400}
_ISO_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m")
_ISO_TIMES = [f"%Y-%m-%d{mark}%H:%M{end}" for mark in " T" for end in ("", ":%S", ":%S.%f", ":%SZ", ":%S.%fZ")]
_EXAMPLE = datetime(2000, 1, 31)


def days_since_1970(graph: Graph, texts: str, field: Field, missing: tuple[str, ...]) -> str:
    formats = [*_ISO_DATES, *_ISO_TIMES] if field.date_format in (None, ISO) else [field.date_format, _ISO_DATES[0]]
    is_read = graph.op("Not", graph.op("IsNaN", graph.look_up(texts, dict.fromkeys([*MISSING_NUMBERS, *missing], 0))))
    days = graph.constant(np.nan, np.float64)
    for spelling in map(str, formats):
        parts = re.split(r"%(.)", spelling)  # separators and directives in turn
        if parts[0] or not all(parts[2:-1:2]) or not _PATTERNS.keys() >= set(parts[1::2]):
            raise NotExportable(
                f"ONNX cannot read the dates of the column '{field.name}', which have the format {spelling}. "
                "Train on dates such as 2024-12-31."
            )
        pattern = "".join(_PATTERNS[part] if index % 2 else _escaped(part) for index, part in enumerate(parts))
        fits = graph.op("RegexFullMatch", texts, pattern=pattern)
        fitting = graph.op("Where", fits, texts, graph.constant(_EXAMPLE.strftime(spelling)))
        days = graph.op("Where", fits, _days(graph, _split(graph, fitting, parts)), days)
        is_read = graph.op("Or", is_read, fits)
    # ONNX has no assertion, but a position beyond the end of a list is an error.
    zero = graph.op("Gather", graph.constant([0.0]), graph.cast(graph.op("Not", is_read), np.int64))
    graph.nodes[-1].name = f"A date in '{field.name}' is not written like {_EXAMPLE.strftime(str(formats[0]))}"
    return graph.cast(graph.op("Add", days, zero), np.float32)


def _escaped(text: str) -> str:
    return "".join(character if character.isalnum() else f"\\x{{{ord(character):x}}}" for character in text)


def _split(graph: Graph, texts: str, parts: list[str]) -> dict[str, str]:
    """The text of each directive."""
    found: dict[str, str] = {}
    for directive, separator in zip(parts[1::2], parts[2::2], strict=True):
        if not separator:
            return found | {directive: texts}
        # A row is added, since the pieces of no rows would have no columns.
        padded = graph.op("Concat", texts, graph.constant([f"0{separator}0"]), axis=0)
        pieces = graph.ops("StringSplit", 2, padded, delimiter=separator, maxsplit=1)[0]
        pieces = graph.op("Slice", pieces, graph.constant([0]), graph.constant([-1]))
        found[directive], texts = (graph.op("Gather", pieces, graph.constant(index), axis=1) for index in (0, 1))
    return found


def _days(graph: Graph, texts: dict[str, str]) -> str:
    def number(directive: str, default: float) -> str:
        return graph.cast(texts[directive], np.float64) if directive in texts else graph.constant(float(default))

    def plus(value: str, term: str, factor: float) -> str:
        return graph.op("Add", value, graph.op("Mul", term, graph.constant(float(factor))))

    year, month = number("Y", 1900), number("m", 1)
    if "y" in texts:
        years = {f"{year % 100:02}": year for year in range(1969, 2069)}
        year = graph.cast(graph.look_up(texts["y"], years), np.float64)
    for directive, names in (("b", calendar.month_abbr), ("B", calendar.month_name)):
        if directive in texts:
            month = graph.cast(graph.look_up(texts[directive], {name: n for n, name in enumerate(names)}), np.float64)
    # The calendar repeats after 400 years, so one table holds the day before each month.
    cycle = graph.op("Floor", graph.op("Div", year, graph.constant(400.0)))
    position = plus(plus(month, year, 12), cycle, -4800)
    starts = np.arange("1999-12", "2400-01", dtype="datetime64[M]").astype("datetime64[D]").astype(np.int32)
    start = graph.op("Gather", graph.constant(starts - 1 - 5 * 146_097), graph.cast(position, np.int64))
    days = plus(graph.cast(start, np.float64), cycle, 146_097)
    if "f" in texts:
        days = plus(
            days, graph.cast(graph.op("StringConcat", graph.constant("0."), texts["f"]), np.float64), _DAYS["S"]
        )
    for directive, length in _DAYS.items():
        days = plus(days, number(directive, directive == "d"), length)
    return days
