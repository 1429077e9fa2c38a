"""Reads the mappings of a classic file, and writes nodes of the short spelling that keep their places."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from mlgym.classic.sweeps import decided, settled
from mlgym.config.nodes import Checker
from mlgym.config.tree import Map, Seq, located
from mlgym.core.errors import suggest
from mlgym.core.problems import ConfigError, Location, Problem, refuse
from mlgym.core.signatures import Setting

READS = "prediction_subscription_key"
TARGET = "target_subscription_key"
WRITES = "prediction_publication_key"

_REQUIRED: Any = object()
_setting = cache(Setting)


@dataclass(frozen=True)
class Placed:
    value: Any
    at: Location


def node(use: str, at: Location, /, **settings: Any) -> Map:
    """Settings that are None are left to their defaults."""
    built = Map(at, [("use", use, at)])
    for name, value in settings.items():
        placed = value if isinstance(value, Placed) else Placed(value, at)
        if placed.value is not None:
            built.put(name, located(placed.value, placed.at), placed.at)
    return built


def with_entries(built: Map, entries: Iterable[tuple[Any, Any, Location]]) -> Map:
    return Map(built.at, [*built.entries(), *entries])


class Fields:
    """A mapping of a classic file. A value is read for one choice of its sweeps, or passed on as written."""

    def __init__(self, value: Any, at: Location, owner: str) -> None:
        value = Map(at) if value is None else decided(value)
        if not isinstance(value, Map):
            raise refuse(at, f"{owner} is a mapping of names to values.")
        self.written, self.at, self.owner = value, at, owner

    def __contains__(self, key: str) -> bool:
        return self.written.get(key) is not None

    def __iter__(self) -> Iterator[Any]:
        return iter(self.written)

    def where(self, key: Any) -> Location:
        return self.written.where.get(key, self.at)

    def only(self, *keys: str) -> "Fields":
        unknown = [key for key in self.written if key not in keys]
        if unknown:
            raise ConfigError(
                Problem(self.where(key), f"{self.owner} has no field '{key}'. {suggest(key, keys)}") for key in unknown
            )
        return self

    def placed(self, key: str, default: Any = _REQUIRED) -> Placed:
        if key not in self and default is _REQUIRED:
            raise refuse(self.where(key), f"{self.owner} needs '{key}'.")
        return Placed(self.written[key] if key in self else default, self.where(key))

    def get(self, key: str, annotation: Any, default: Any = _REQUIRED) -> Any:
        placed = self.placed(key, default)
        if key not in self:
            return default
        checker = Checker(Path(), [])
        value = checker.setting(settled(placed.value), placed.at, _setting(str(key), annotation), "")
        if checker.problems:
            raise ConfigError(checker.problems)
        return value

    def choice(self, key: str, choices: Iterable[str]) -> str:
        if (value := self.get(key, str)) not in choices:
            raise refuse(self.where(key), f"'{key}' cannot be '{value}'. {suggest(value, choices)}")
        return value

    def section(self, key: str, required: bool = False) -> "Fields":
        return Fields(self.placed(key, _REQUIRED if required else None).value, self.where(key), f"`{key}`")

    def each(self, key: str, required: bool = False) -> list["Fields"]:
        items = decided(self.placed(key, _REQUIRED if required else Seq()).value)
        if not isinstance(items, Seq) or (required and not items):
            raise refuse(self.where(key), f"`{key}` is a list{' of one or more entries' if required else ''}.")
        return [Fields(item, at, f"An entry of `{key}`") for _, item, at in items.entries()]

    def rest(self, *without: str) -> list[tuple[Any, Any, Location]]:
        return [entry for entry in self.written.entries() if entry[0] not in without]
