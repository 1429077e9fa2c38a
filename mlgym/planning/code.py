"""The user's code that a study depends on. It is part of every job's identity."""

import hashlib
import inspect
import os
from argparse import Namespace
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cloudpickle

from mlgym.backends.torch.module_state import is_plain
from mlgym.config.plugins import file_hash, is_users, source_files
from mlgym.config.study import Study
from mlgym.core.errors import InputError
from mlgym.core.job_config import component_of, digest, nodes_in
from mlgym.core.registry import Component, file_of, written_at
from mlgym.runs.log import LOG_NAME


@dataclass(frozen=True)
class Code:
    components: list[Component]  # the user's own, among those that the study names
    sources: list[Path]
    hashes: dict[str, str]  # of the sources, and of other files that components read, by path from the config's folder

    @property
    def digest(self) -> str:
        return digest(self.hashes)


def is_users_component(component: Component) -> bool:
    file = file_of(component.factory)
    return file is None or is_users(file)


def find_code(study: Study) -> Code:
    entries = {id(entry): entry for point in study.points for entry in point.job_config.values()}
    used = {node["use"]: component_of(node) for node in nodes_in([*entries.values(), study.search])}
    components = [component for component in used.values() if is_users_component(component)]
    plugins = source_files((study.base / name).resolve() for name in study.plugins)
    defining, hashes = [], {}
    for component in components:
        if component.written_at is None:  # a notebook has no file
            hashes[f"<{component.key}>"] = hashlib.sha256(cloudpickle.dumps(component.factory)).hexdigest()
        elif (file := Path(file_of(component.factory) or "").resolve()) not in plugins:
            if component.written_at != written_at(component.factory):
                raise InputError(f"{file} has changed since it was imported. Reload it, or start Python again.")
            defining.append(file)
            if values := _outside_values(component.factory):
                hashes[f"<the values that {component.key} reads>"] = digest(repr(values))
    sources = source_files([*plugins, *defining])
    files = [*sources, *(study.base / name for name in study.inputs)]
    hashes |= {os.path.relpath(file, study.base): file_hash(file) for file in files if file.is_file()}
    folders = [name for name in study.inputs if (study.base / name).is_dir()]
    hashes |= {f"<the folder {name}>": _folder_hash(study.base / name) for name in folders}
    return Code(components, sources, hashes)


def _folder_hash(folder: Path) -> str:
    """Without what changes although its content does not: hidden files, bytecode and run folders."""
    hashes: dict[str, str] = {}
    for parent, folders, files in os.walk(folder):
        if LOG_NAME in files:
            folders[:] = files[:] = []
        folders[:] = [name for name in folders if not name.startswith((".", "__pycache__"))]
        paths = [Path(parent, name) for name in files if not name.startswith(".")]
        hashes |= {str(path.relative_to(folder)): file_hash(path) for path in paths if path.is_file()}
    return digest(sorted(hashes.items()))


def _outside_values(factory: Any) -> list[tuple[str, Any]]:
    """The plain globals and closure values that a script's component reads, such as its command-line arguments."""
    own = vars(factory).values() if inspect.isclass(factory) else [factory]
    values: dict[str, Any] = {}
    for function in filter(inspect.isfunction, own):
        with suppress(ValueError):  # a closure variable that is not set yet
            found = inspect.getclosurevars(inspect.unwrap(function))
            values |= {**found.globals, **found.nonlocals}
    values = {
        name: vars(value) if isinstance(value, Namespace | SimpleNamespace) else value for name, value in values.items()
    }
    return sorted((name, value) for name, value in values.items() if is_plain(value))
