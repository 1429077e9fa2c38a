"""How numbers, values and progress read in a table or a sentence."""

import math
from typing import Any

import orjson

from mlgym.runs.events import number
from mlgym.runs.scores import Row


def figure(value: float | None) -> str:
    if value is None:
        return ""
    if not math.isfinite(value):
        return str(number(value))
    return f"{value:.4f}" if _is_ordinary(value) else f"{value:.3e}"


def spread(scores: Row | None) -> str:
    """A mean, with its deviation if it has one."""
    if not scores:
        return ""
    mean, deviation = scores["mean"], scores["deviation"]
    if deviation is None or not math.isfinite(mean):
        return figure(mean)
    return f"{figure(mean)} ± {deviation:{'.4f' if _is_ordinary(mean) else '.1e'}}"


def _is_ordinary(value: float) -> bool:
    return value == 0 or 1e-3 <= abs(value) < 1e6


def setting(value: Any) -> str:
    """A swept value as a config would have it, with all of its digits."""
    if isinstance(value, list):
        return f"[{', '.join(map(setting, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {setting(own)}' for key, own in value.items())}}}"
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
