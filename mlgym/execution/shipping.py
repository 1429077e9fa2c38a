"""What a worker needs besides its task. It travels between MLgym's own processes, and is never stored."""

import sys
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import cloudpickle

from datastack import StorageConnector
from mlgym.config.plugins import file_hash, load_plugins
from mlgym.core.builder import Builder
from mlgym.core.errors import MLgymError
from mlgym.core.problems import NOWHERE
from mlgym.core.registry import components
from mlgym.data.prepare import fingerprint
from mlgym.data.source import Data


@dataclass(frozen=True)
class Environment:
    """The user's code."""

    base: Path
    plugins: list[str]
    hashes: dict[str, str]
    search_path: list[str]
    components: bytes

    def install(self) -> None:
        for name, expected in self.hashes.items():
            file = self.base / name
            if not name.startswith("<") and (not file.is_file() or file_hash(file) != expected):
                raise MLgymError(f"{name} has changed since the run began, so a new worker would train other code.")
        sys.path[:] = dict.fromkeys([*self.search_path, *sys.path])
        load_plugins(self.base, self.plugins, NOWHERE)
        components().update({component.key: component for component in cloudpickle.loads(self.components)})


def pack_components(own: list[Any]) -> bytes:
    """Those of a script or notebook, which a worker cannot import, go by value."""
    names = {component.factory.__module__ for component in own} - {"__main__"}
    by_value = [
        sys.modules[name] for name in names if name in sys.modules and not PathFinder.find_spec(name.split(".")[0])
    ]
    for module in by_value:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps([type(c)(c.kind, c.variant, c.factory, c.traits) for c in own])
    finally:
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)


@dataclass(frozen=True)
class ShippedData:
    """Arrays in memory are sent as they are, which is quicker than reading them again. Other data is opened anew."""

    fingerprint: str
    node: dict[str, Any]
    storage: StorageConnector
    data: Data | None

    def open(self, base: Path) -> Data:
        if self.data:
            return self.data
        data = Builder(base, storage=self.storage).build(self.node)
        if fingerprint(data) != self.fingerprint:
            raise MLgymError(
                "The data is not what it was when the run began. "
                "It has been changed since, or its component gives other rows each time."
            )
        return data
