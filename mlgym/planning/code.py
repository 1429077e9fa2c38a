"""The user's code that a study depends on. It is part of every job's identity."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from mlgym.config.given import GIVEN
from mlgym.config.plugins import loaded, module_reads
from mlgym.config.study import Study
from mlgym.config.user_code.named_files import named_files, texts_in, top_level_texts
from mlgym.config.user_code.observer import Observer, observing
from mlgym.config.user_code.reads import UNKNOWN
from mlgym.config.user_code.sources import file_hash, is_users, source_files, users_modules
from mlgym.config.user_code.statements import words_in
from mlgym.config.user_code.used_source import UsedSource
from mlgym.config.user_code.values import Values
from mlgym.core.errors import InputError
from mlgym.core.estimators import is_from_library
from mlgym.core.job_config import component_of, digest, nodes_in
from mlgym.core.registry import Component, file_of, written_at
from mlgym.runs.log import LOG_NAME


@dataclass(frozen=True)
class Code:
    components: list[Component]  # the user's, among those that the study names
    sources: list[Path]
    hashes: dict[str, str]  # of the sources, and of the files that settings name, by path from the config's folder
    values: dict[str, Values]  # by component
    digest: str  # of all of it, to the last comment
    source: UsedSource
    used_digest: str | None  # of the source that the study uses; while it stays, a run can go on

    def digest_for(self, entries: list[Any]) -> str:
        """Of the code that these entries of a config use, and of the files that settings name."""
        if not self.sources and not self.values:
            return self.digest
        values = {node["use"]: self.values[node["use"]] for node in nodes_in(entries) if node["use"] in self.values}
        names = _names_in(entries) & self.source.optional_names
        if (known := (frozenset(values), frozenset(names))) not in self._digests:
            inputs = {name: found for name, found in self.hashes.items() if name not in self.source.files}
            counted = {key: found.set_outside_plugins for key, found in values.items()}
            source = self.source.digest(names | _definitions(values))
            self._digests[known] = digest([inputs, counted, source] if counted or source else inputs)
        return self._digests[known]

    @cached_property
    def _digests(self) -> dict[Any, str]:
        return {}

    def is_separate(self, node: Mapping[str, Any], others: list[Any]) -> bool:
        """Whether a component has no variable in common with the others, through which it could change them."""
        keys = [{part["use"] for part in nodes_in(nodes)} & self.values.keys() for nodes in ([node], others)]
        mine, theirs = ({place for key in found for place in self.values[key].walk.data_places} for found in keys)
        return mine.isdisjoint(theirs)

    def recorded_values(self) -> dict[str, dict[str, str]]:
        return {key: values.digests for key, values in self.values.items()}


def is_users_component(component: Component) -> bool:
    file = file_of(component.factory)
    return (
        file is None or GIVEN in component.traits or is_users(file) or is_from_library(component.factory)
    )  # only a user registers those


def find_code(study: Study) -> Code:
    entries = {id(entry): entry for config in study.reachable for entry in config.job_config.values()}
    nodes = list(nodes_in([*entries.values(), study.search, study.ensemble]))
    used = {node["use"]: component_of(node) for node in nodes}
    components = [component for component in used.values() if is_users_component(component)]
    plugins = source_files((study.base / name).resolve() for name in study.plugins)
    with observing() as observer:
        values = {component.key: Values(component, observer, module_reads) for component in components}
        reached = _existing(file for found in values.values() for file in found.walk.files)
        sources = source_files([*plugins, *_defining_files(components, plugins), *reached])
        observer.sources.update(sources)
        _note_earlier_reads(observer, values, sources)
        # Built-in components declare their files, and data has its fingerprint.
        readers = {component.key for component in components if component.kind != "data"}
        texts = {text for node in nodes if node["use"] in readers for text in texts_in(node)}
        texts.update(*(values[key].walk.texts for key in readers), *map(top_level_texts, plugins))
        named = observer.guess(named_files(texts, {Path.cwd(), study.base, *(file.parent for file in sources)}))
        for plugin in plugins:
            observer.by_file.setdefault(str(plugin), {}).update(named)
    hashes = _hashes(study, sources)
    counted = {key: found.set_outside_plugins for key, found in values.items()}
    source = UsedSource({os.path.relpath(file, study.base): file for file in sources})
    used_digest = source.digest(_names_in(nodes) | _definitions(values))
    return Code(
        components, sources, hashes, values, digest([hashes, counted] if counted else hashes), source, used_digest
    )


def _names_in(entries: list[Any]) -> set[str]:
    """The keys of components, and the settings by which code may look up a definition."""
    return {word for text in texts_in(entries) for word in words_in(text)}


def _definitions(values: Mapping[str, Values]) -> set[str]:
    """A walk starts from the component itself, and so also finds one that was registered in an unusual way."""
    return {name for found in values.values() for name in found.walk.definitions}


def _existing(files: Iterable[str]) -> list[Path]:
    return sorted(Path(file).resolve() for file in files if Path(file).is_file())


def _defining_files(components: list[Component], plugins: list[Path]) -> Iterator[Path]:
    for component in components:
        file = Path(file_of(component.factory) or "").resolve()
        if component.written_at is None or file in plugins or not is_users(str(file)):  # a notebook has no file
            continue
        if component.written_at != written_at(component.factory):
            raise InputError(f"{file} has changed since it was imported. Reload it, or start Python again.")
        yield file


def _note_earlier_reads(observer: Observer, values: Mapping[str, Values], sources: list[Path]) -> None:
    """What this process holds already will not be read again."""
    for file, reads in module_reads.items():
        if file in sources or (values and file not in loaded):
            observer.add(reads)
    for key, found in values.items():
        for cache in found.walk.caches:
            cache.cache_clear()
        imported = _existing(found.walk.imported)
        if found.walk.imports_by_name:
            modules = users_modules()
            imported += _existing(str(file) for file in modules.values() if file != modules.get("__main__"))
        observer.add_files(source_files(imported))
        for name in found.digests:
            if found.digests[name] == UNKNOWN:
                observer.forbid_reuse(f"{key} reads `{name}`")


def _hashes(study: Study, sources: list[Path]) -> dict[str, str]:
    files = [*sources, *(study.base / name for name in study.inputs)]
    hashes = {os.path.relpath(file, study.base): file_hash(file) for file in files if file.is_file()}
    folders = [name for name in study.inputs if (study.base / name).is_dir()]
    return hashes | {f"<the folder {name}>": _folder_hash(study.base / name) for name in folders}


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
