"""Finds the user's code that a finished job was trained with, and refuses any other."""

import platform
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mlgym.config.given import find_given, put_back_given
from mlgym.config.plugins import load_plugins, loaded, module_reads
from mlgym.config.user_code.named_files import named_files, texts_in
from mlgym.config.user_code.observer import Observer, observing
from mlgym.config.user_code.reads import BASE, DIGITS, Reads, contradicted, describe_change, outdated
from mlgym.config.user_code.sources import file_hash, source_files
from mlgym.config.user_code.values import Values
from mlgym.config.user_code.walk import Walk
from mlgym.core.errors import InputError
from mlgym.core.job_config import component_of, nodes_in
from mlgym.core.problems import Location
from mlgym.core.registry import components, file_of
from mlgym.planning.code import is_users_component
from mlgym.runs.code_copy import copied_base, current_reads, find_base
from mlgym.runs.state import RunState


def import_components(folder: Path, state: RunState, entries: list[Any], trust_code: bool) -> None:
    """Components that this process has will do, unless they come from plugin files that are no longer the same."""
    plugins = state.plan["study"]["plugins"]
    keys = {node["use"] for node in nodes_in(entries)}
    put_back_given(state.launches[-1]["run"])
    find_given({key: record for key, record in state.plan["study"].get("given", {}).items() if key in keys})
    if (trust_code and plugins) or not all(_is_current(key, state) for key in keys):
        load_plugins(copied_base(folder, state, trust_code), plugins, Location(folder))
        if plugins and (base := str(find_base(folder, state))) not in sys.path:
            sys.path.append(base)  # modules that are imported by name are not in the copy


class CodeGuard:
    """Called, it guards a block that uses these components: they, and what they read in it, must be as in training."""

    def __init__(self, folder: Path, state: RunState, entries: list[Any]) -> None:
        self.state, self.entries = state, entries
        self.base, self.recorded = find_base(folder, state), _recorded_reads(state)
        used = {node["use"]: component_of(node) for node in nodes_in(entries)}
        self.components = [component for component in used.values() if is_users_component(component)]
        self._accepted: list[Any] | None = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        if not self.components:
            yield
            return
        put_back_given(self.state.launches[-1]["run"])
        with observing() as observer:
            if (values := self._values()) != self._accepted:  # else the full check would find what it found before
                _refuse(_changed_values(self.state, self.entries, observer, self.base))
            try:
                yield
            finally:  # also when the block fails, since the change is the likely cause
                _refuse([describe_change(name) for name in contradicted(self.recorded, observer.reads, self.base)])
        self._accepted = values

    def _values(self) -> list[Any]:
        walks = [Walk(component, module_reads) for component in self.components]
        return [{name: variable.digest for name, variable in walk.variables.items()} for walk in walks]


def _refuse(changes: list[str]) -> None:
    if changes:
        raise InputError(
            f"Since this run was trained, {'; '.join(changes)}. Its model would give other predictions. Put back what "
            f"it was trained with, or train again. If the change does not matter, `mlgym resume --force` accepts it."
        )


def _is_current(key: str, state: RunState) -> bool:
    if key not in components():
        return False
    file = Path(file_of(components()[key].factory) or "")
    if file.name not in {Path(name).name for name in state.plan["study"]["plugins"]}:
        return True
    if not file.is_file():
        return False
    sources = source_files([file.resolve()])
    hashes = {*map(file_hash, sources), *(loaded[source] for source in sources if source in loaded)}
    return hashes <= set(state.launches[-1]["code"]["files"].values())


def _recorded_reads(state: RunState) -> list[Reads]:
    files = state.launches[-1]["code"]["files"]
    sources = {f"file:{BASE}/{name}": found[:DIGITS] for name, found in files.items()}
    return [sources, state.launches[-1]["code"].get("accepted", {}), *current_reads(state)]


def _imports_differ(recorded: list[Reads], base: Path) -> bool:
    """Whether the plugins may have found something else as they were imported."""
    kinds = ("named:", "written:", "rewritten:")  # native reads, which are not observed again, and the outputs
    named = [{name: found for name, found in reads.items() if name.startswith(kinds)} for reads in recorded]
    differing = (contradicted(recorded, reads, base) for reads in module_reads.values())
    return any(differing) or bool(outdated(named, base))


def _note_unobserved_reads(observer: Observer, values: Values, entries: list[Any], base: Path) -> None:
    """Modules that are imported already, and files that native code may read."""
    walk = values.walk
    observer.add_files(Path(file).resolve() for file in walk.imported)
    if walk.imports_by_name:
        observer.add_files(module_reads.keys() - loaded.keys())
    folders = {Path.cwd(), base, *(Path(file).resolve().parent for file in walk.files)}
    observer.guess(named_files({*walk.texts, *texts_in(entries)}, folders))


def _changed_values(state: RunState, entries: list[Any], observer: Observer, base: Path) -> list[str]:
    launch = state.launches[-1]
    recorded = launch["code"].get("values", {})  # format 1 has none
    python = launch["provenance"]["packages"].get("python", "")
    imported_too = _imports_differ(_recorded_reads(state), base)
    changes = []
    for key in sorted({node["use"] for node in nodes_in(entries)} & recorded.keys() & components().keys()):
        values = Values(components()[key], observer, module_reads)
        _note_unobserved_reads(observer, values, entries, base)
        if python.split(".")[:2] != list(platform.python_version_tuple()[:2]):  # each compiles in its own way
            if values.set_outside_plugins:
                warnings.warn(f"Only Python {python} can check that {key} is as it was in training.", stacklevel=2)
            continue
        for name in values.differing(recorded[key], imported_too):
            if not values.has_moved_on(name, recorded[key][name], current_reads(state)):
                changes.append(f"`{name}` has changed, in {key}")
    return changes
