"""A config's tree as JSON, with the place of each entry. A search that proposes configs needs it again to resume."""

import os
from pathlib import Path
from typing import Any

from mlgym.config.tree import Map, Seq
from mlgym.core.job_config import encode
from mlgym.core.problems import Location


def stored_tree(value: Any, base: Path) -> Any:
    """Files are named from `base`, since the paths in them are relative and the project may move."""
    if not isinstance(value, Map | Seq):
        return encode(value)
    entries = [[key, stored_tree(item, base), _stored_place(at, base)] for key, item, at in value.entries()]
    return {"map" if isinstance(value, Map) else "list": entries, "at": _stored_place(value.at, base)}


def restored_tree(stored: Any, base: Path) -> Any:
    if not isinstance(stored, dict):
        return stored
    if "@float" in stored:
        return float(stored["@float"])
    kind, entries = (Map, stored["map"]) if "map" in stored else (Seq, stored["list"])
    restored = [(key, restored_tree(item, base), _place(at, base)) for key, item, at in entries]
    return kind(_place(stored["at"], base), restored)


def _stored_place(at: Location, base: Path) -> list[Any] | str:
    return [os.path.relpath(at.source, base), at.line] if isinstance(at.source, Path) else at.source


def _place(stored: list[Any] | str, base: Path) -> Location:
    return Location(stored) if isinstance(stored, str) else Location(base / stored[0], stored[1])
