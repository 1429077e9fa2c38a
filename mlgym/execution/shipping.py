"""What a worker needs besides its work item. It travels between MLgym's own processes, and is never stored."""

import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import reduce
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path

import cloudpickle

from datastack import StorageConnector
from mlgym.config.plugins import load_plugins, module_reads
from mlgym.config.user_code.observer import loading_data, observing
from mlgym.config.user_code.reads import portable
from mlgym.config.user_code.sources import file_hash
from mlgym.config.user_code.values import Values
from mlgym.config.user_code.walk import Assignment
from mlgym.core.builder import Builder
from mlgym.core.errors import MLgymError
from mlgym.core.events import Message
from mlgym.core.job_config import Node
from mlgym.core.problems import NOWHERE
from mlgym.core.registry import components, module_of
from mlgym.data.prepare import fingerprint
from mlgym.data.source import Data
from mlgym.planning.code import Code

_until_exit = ExitStack()


@dataclass(frozen=True)
class Environment:
    """The user's code."""

    base: Path
    plugins: list[str]
    hashes: dict[str, str]
    search_path: list[str]
    components: bytes | str  # pickled, or why they cannot be

    def install(self) -> None:
        """In a worker. From here on, what the code reads is observed."""
        if isinstance(self.components, str):
            raise MLgymError(self.components)
        observer = _until_exit.enter_context(observing())
        observer.sources.update((self.base / name).resolve() for name in self.hashes)
        for name, expected in self.hashes.items():
            file = self.base / name
            if not name.startswith("<") and (not file.is_file() or file_hash(file) != expected):
                raise MLgymError(f"{name} has changed since the run began, so a new worker would train other code.")
        sys.path[:] = dict.fromkeys([*self.search_path, *sys.path])
        load_plugins(self.base, self.plugins, NOWHERE)
        shipped, assignments = cloudpickle.loads(self.components)
        components().update({component.key: component for component in shipped})
        for assignment in assignments:
            *owners, name = assignment.path.split(".")
            setattr(reduce(getattr, owners, import_module(assignment.module)), name, assignment.value)
        for component in shipped:
            Values(component, observer, module_reads)  # it reports the variables that training changes


def pack_components(code: Code) -> bytes | str:
    """Those of a script or notebook, which a worker cannot import, go by value."""
    names = {module_of(component.factory) for component in code.components} - {"__main__"}
    by_value = [sys.modules[name] for name in names if name in sys.modules and not _is_importable(name)]
    for module in by_value:
        cloudpickle.register_pickle_by_value(module)
    try:
        found = [assignment for values in code.values.values() for assignment in values.assignments]
        assignments = [item for item in found if _is_importable(item.module) and _can_be_pickled(item)]
        # Without the cached signature, which cannot be pickled.
        return cloudpickle.dumps(([replace(component) for component in code.components], assignments))
    except Exception as error:  # it matters only if there are workers
        return (
            f"The components hold something that cannot be sent to it ({error}). "
            "Define them in a plugin file, or train in this process with workers=0."
        )
    finally:
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)


def _is_importable(module: str) -> bool:
    return PathFinder.find_spec(module.partition(".")[0]) is not None


def _can_be_pickled(assignment: Assignment) -> bool:
    with suppress(Exception):
        return bool(cloudpickle.dumps(assignment))
    return False


def reporting_reads(send: Callable[[Message], None], base: Path) -> Callable[[Message], None]:
    """Reports what user code has read in this process, before any result or checkpoint that may depend on it."""

    def send_after_reads(message: Message) -> None:
        if message["type"] == "checkpoint" or message["type"] == "done":
            with observing() as observer:
                if news := observer.news():
                    send({"type": "reads", "stack": message["stack"], "reads": portable(news, base)})
        send(message)

    return send_after_reads


@dataclass(frozen=True)
class ShippedData:
    """Arrays in memory are sent as they are, which is quicker than reading them again. Other data is opened anew."""

    fingerprint: str
    node: Node
    storage: StorageConnector
    data: Data | None

    def open(self, base: Path) -> Data:
        if self.data:
            return self.data
        with loading_data():
            data = Builder(base, storage=self.storage).build(self.node)
        if fingerprint(data) != self.fingerprint:
            raise MLgymError(
                "The data is not what it was when the run began. "
                "It has been changed since, or its component gives other rows each time."
            )
        return data
