"""The user's code that a study depends on. It is part of every job's identity."""

import hashlib
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import cloudpickle

from mlgym.config.blueprint import component_of, digest, nodes_in
from mlgym.config.plugins import file_hash, is_users, source_files
from mlgym.config.registry import Component
from mlgym.config.study import Study


@dataclass(frozen=True)
class Code:
    components: list[Component]  # the user's own, among those that the study names
    sources: list[Path]
    hashes: dict[str, str]  # of the sources, and of other files that components read, by path from the config's folder

    @property
    def digest(self) -> str:
        return digest(self.hashes)


def file_of(component: Component) -> str | None:
    return getattr(sys.modules.get(component.factory.__module__), "__file__", None)


def is_users_component(component: Component) -> bool:
    file = file_of(component)
    return file is None or is_users(file)


def find_code(study: Study) -> Code:
    entries = {id(entry): entry for point in study.points for entry in point.blueprint.values()}
    used = {node["use"]: component_of(node) for node in nodes_in([*entries.values(), study.search])}
    components = [component for component in used.values() if is_users_component(component)]
    defining = [Path(file) for component in components if (file := file_of(component)) and Path(file).is_file()]
    sources = source_files(path.resolve() for path in [*(study.base / name for name in study.plugins), *defining])
    files = [*sources, *(study.base / name for name in study.inputs)]
    hashes = {os.path.relpath(file, study.base): file_hash(file) for file in files if file.is_file()}
    for component in components:  # those of a notebook have no file
        if not Path(file_of(component) or "").is_file():
            hashes[f"<{component.key}>"] = hashlib.sha256(cloudpickle.dumps(component.factory)).hexdigest()
    return Code(components, sources, hashes)
