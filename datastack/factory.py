"""From raw files to datasets: retrieved once, prepared once, and reused after."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, BinaryIO

import numpy as np

from datastack.archives import DAMAGED
from datastack.dataset import ArrayDataset
from datastack.errors import DatastackError
from datastack.fingerprints import fingerprint
from datastack.prepared import Arrays, cached
from datastack.resources import Resource
from datastack.retriever import Retriever
from datastack.storage import default_storage
from datastack.storage.connector import StorageConnector


@dataclass(frozen=True)
class Prepared:
    parts: Mapping[str, ArrayDataset]  # such as train and test
    info: dict[str, Any] = field(default_factory=dict)  # plain data, such as the names of columns


Preprocessor = Callable[[dict[str, BinaryIO]], Prepared]
"""Turns the raw files, by name, into datasets."""


@dataclass(frozen=True)
class DatasetFactory:
    """A dataset's raw files, and the function that prepares them.

    No cache can see a change to the code that `preprocess` calls. So its result is stored only when you state a
    `version`, which you then raise with each change. A change to the files is always noticed.
    """

    name: str
    resources: Sequence[Resource]
    preprocess: Preprocessor
    version: int | None = None

    def load(self, storage: StorageConnector | None = None) -> Prepared:
        storage = storage or default_storage()
        retriever = Retriever(self.name, storage)
        if self.version is None:
            return self._prepare(retriever)
        key = f"datasets/{self.name}/prepared/{self.identity(storage)}"
        return _from_arrays(cached(storage, key, lambda: _to_arrays(self._prepare(retriever))))

    def identity(self, storage: StorageConnector) -> str:
        """A hash of the version and of the raw files' names and content."""
        retriever = Retriever(self.name, storage)
        return fingerprint(str(self.version), [(file.name, retriever.identity(file)) for file in self.resources])

    def _prepare(self, retriever: Retriever) -> Prepared:
        with ExitStack() as opened:
            files = {resource.name: opened.enter_context(retriever.open(resource)) for resource in self.resources}
            try:
                return self.preprocess(files)
            except DAMAGED as error:
                raise DatastackError(f"A file of '{self.name}' ({', '.join(files)}) is damaged: {error}") from error


class Repository:
    """Datasets by name, kept in one storage."""

    def __init__(self, storage: StorageConnector | None = None, factories: Iterable[DatasetFactory] = ()):
        self.storage = storage or default_storage()
        self.factories: dict[str, DatasetFactory] = {}
        for factory in factories:
            self.register(factory)

    def register(self, factory: DatasetFactory) -> None:
        if self.factories.setdefault(factory.name, factory) != factory:
            raise DatastackError(f"The repository already has another dataset named '{factory.name}'.")

    def get(self, name: str, part: str) -> ArrayDataset:
        if name not in self.factories:
            raise DatastackError(f"There is no dataset '{name}'. Choose from: {', '.join(sorted(self.factories))}.")
        parts = self.factories[name].load(self.storage).parts
        if part not in parts:
            raise DatastackError(f"The dataset '{name}' has no part '{part}'. Choose from: {', '.join(parts)}.")
        return parts[part]


def _to_arrays(prepared: Prepared) -> Arrays:
    arrays = {"about": np.array([json.dumps({"parts": list(prepared.parts), "info": prepared.info})], dtype=object)}
    for name, part in prepared.parts.items():
        arrays |= {f"x/{name}": part.x, f"y/{name}": part.labels}
    return arrays


def _from_arrays(arrays: Arrays) -> Prepared:
    about = json.loads(arrays["about"][0])
    parts = {name: ArrayDataset(arrays[f"x/{name}"], arrays[f"y/{name}"]) for name in about["parts"]}
    return Prepared(parts, about["info"])
