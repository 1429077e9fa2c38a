"""How numbers, values and progress read in a table or a sentence."""

import math
from typing import Any

import orjson

from mlgym.reports.scores import Row
from mlgym.runs.log import number


def figures(values: list[float | None], higher_is_better: bool) -> list[str]:
    """A column of scores, in one notation."""
    ordinary = _suits_decimals(values, higher_is_better)
    return [figure(value, ordinary) for value in values]


def spreads(scores: list[Row | None], higher_is_better: bool) -> list[str]:
    """A column of means, each with its deviation if it has one."""
    ordinary = _suits_decimals([score and score["mean"] for score in scores], higher_is_better)
    return [_spread(score["mean"], score["deviation"], ordinary) if score else "" for score in scores]


def _suits_decimals(values: list[Any], higher_is_better: bool) -> bool:
    """Whether four decimals fit the largest score, and keep the digits of the best."""
    sizes = [abs(value) for value in values if value and math.isfinite(value)]
    return not sizes or (is_ordinary(max(sizes)) and (higher_is_better or is_ordinary(min(sizes))))


def is_ordinary(size: float) -> bool:
    return size == 0 or 1e-3 <= size < 1e6


def figure(value: float | None, ordinary: bool) -> str:
    if value is None:
        return ""
    if not math.isfinite(value):
        return str(number(value))
    return f"{value:.4f}" if ordinary else f"{value:.3e}"


def _spread(mean: float, deviation: float | None, ordinary: bool) -> str:
    if deviation is None or not math.isfinite(mean):
        return figure(mean, ordinary)
    return f"{figure(mean, ordinary)} ± {deviation:{'.4f' if ordinary else '.1e'}}"


def setting(value: Any) -> str:
    """A swept value as a config would have it, with all of its digits."""
    if isinstance(value, list):
        return f"[{', '.join(map(setting, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {setting(item)}' for key, item in value.items())}}}"
    return orjson.dumps(value).decode() if value is None or isinstance(value, bool) else str(value)


def settings(params: dict[str, Any]) -> str:
    return ", ".join(f"{name}={setting(value)}" for name, value in params.items())


def progress(row: Row) -> str:
    """Nothing for a row that is done, and else what it lacks."""
    if row["status"] == "done":
        return f"{row['dropped']} of {row['dropped'] + row['expected']} dropped" if row.get("dropped") else ""
    if row["status"] == "failed":
        return f"{row['failed']} of {row['expected']} failed"
    if row["status"] in ("dropped", "no winner") or row["done"] == row["expected"]:
        return row["status"]
    return f"{row['status']}, {row['done']} of {row['expected']} done"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
