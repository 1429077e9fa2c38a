"""Finds the user's code that a finished job was trained with."""

from pathlib import Path
from typing import Any

from mlgym.config.plugins import file_hash, load_plugins
from mlgym.core.job_config import nodes_in
from mlgym.core.problems import Location
from mlgym.core.registry import components, file_of
from mlgym.execution.resume import copied_base
from mlgym.runs.state import RunState


def import_components(folder: Path, state: RunState, entries: list[Any], trust_code: bool) -> None:
    """Components that this process has will do, unless they come from a plugin file that is no longer the same."""
    trained_with = state.launches[-1]["code"]["files"]
    plugins = {Path(name).name for name in state.plan["study"]["plugins"]}

    def is_current(key: str) -> bool:
        if key not in components():
            return False
        file = Path(file_of(components()[key].factory) or "")
        return file.name not in plugins or (file.is_file() and file_hash(file) in trained_with.values())

    if (trust_code and plugins) or not all(is_current(node["use"]) for node in nodes_in(entries)):
        load_plugins(copied_base(folder, state, trust_code), state.plan["study"]["plugins"], Location(folder))
