"""Mappings and lists that remember where each entry was written."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from mlgym.core.problems import NOWHERE, Location, refuse

MAX_DEPTH = 50
MAX_VALUES = 1_000_000


class Map(dict[Any, Any]):
    def __init__(self, at: Location = NOWHERE, entries: Iterable[tuple[Any, Any, Location]] = ()) -> None:
        self.at = at
        self.where: dict[Any, Location] = {}
        for key, value, where in entries:
            self.put(key, value, where)

    def put(self, key: Any, value: Any, at: Location) -> None:
        self[key], self.where[key] = value, at

    def entries(self) -> list[tuple[Any, Any, Location]]:
        return [(key, value, self.where[key]) for key, value in self.items()]


class Seq(list[Any]):
    def __init__(self, at: Location = NOWHERE, entries: Iterable[tuple[Any, Any, Location]] = ()) -> None:
        self.at = at
        self.where: dict[int, Location] = {}
        for _, value, where in entries:
            self.where[len(self)] = where
            self.append(value)

    def put(self, index: int, value: Any, at: Location) -> None:
        self[index], self.where[index] = value, at

    def entries(self) -> list[tuple[Any, Any, Location]]:
        return [(index, value, self.where[index]) for index, value in enumerate(self)]


def located(value: Any, at: Location = NOWHERE, depth: int = 0) -> Any:
    """Python data as a tree. Parts that already know their place keep it."""
    if depth > MAX_DEPTH:
        raise refuse(at, f"The config nests more than {MAX_DEPTH} levels deep.")
    if isinstance(value, Map | Seq):
        return value
    if hasattr(value, "tolist"):  # numpy's arrays and numbers
        value = value.tolist()
    if isinstance(value, Mapping):
        return Map(at, [(key, located(item, at, depth + 1), at) for key, item in value.items()])
    if isinstance(value, list | tuple | range):
        return Seq(at, [(None, located(item, at, depth + 1), at) for item in value])
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, str | int | float):
        return value
    raise refuse(at, f"A config holds plain data, not a {type(value).__name__}. Register it, and name it with `use`.")


def overrides_in(value: Any, at: Location) -> Iterator[Location]:
    """The places in a tree that `--set` has written."""
    if str(at.source).startswith("--set "):
        yield at
    else:
        for _, item, where in value.entries() if isinstance(value, Map | Seq) else ():
            yield from overrides_in(item, where)


def as_json(value: Any) -> Any:
    """A tree for display. JSON has no infinity or NaN, and only strings as keys."""
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_json(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
