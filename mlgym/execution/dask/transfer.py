"""Sends the user's code and data to workers that share no disk, through the run's storage."""

import os
import pickle
import tarfile
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from datastack import StorageConnector
from mlgym.core.errors import MLgymError
from mlgym.core.job_config import component_of, nodes_in
from mlgym.data.prepare import fingerprint
from mlgym.data.source import Data
from mlgym.execution.gym import Assignment
from mlgym.execution.shipping import Environment, ShippedData

TRANSIT = "transit/"


def mirrored(path: Path, folder: Path) -> Path:
    """Where a worker keeps its copy. The whole path is kept, so that paths with `..` lead where they did."""
    return folder / os.path.abspath(path).lstrip("/")  # noqa: PTH100 (a link is copied under its environment name)


@dataclass(frozen=True)
class StoredData(ShippedData):
    """The arrays' bytes lie in the storage. Their outline travels with the assignment, so no pickle is ever stored."""

    outline: bytes
    buffers: dict[str, int]  # sizes by key
    transit: StorageConnector

    def open(self, base: Path) -> Data:
        buffers = [bytearray(size) for size in self.buffers.values()]
        for key, buffer in zip(self.buffers, buffers, strict=True):
            with self.transit.get(key) as file:
                file.readinto(buffer)  # type: ignore[attr-defined]
        data = pickle.loads(self.outline, buffers=buffers)
        if fingerprint(data) != self.fingerprint:
            raise MLgymError(f"The data was damaged on its way through {self.transit.url}.")
        return data


class Transfer:
    def __init__(self, environment: Environment, assignments: Sequence[Assignment]) -> None:
        base, self.storage = environment.base, assignments[0].item.storage
        # An absolute path names the same place on every machine. Such a file is not sent, but checked there.
        absolute = {
            os.path.relpath(path, base): str(path)
            for assignment in assignments
            for path in _paths(assignment)
            if path.is_absolute()
        }
        hashes = {absolute.get(name, name): checksum for name, checksum in environment.hashes.items()}
        self.environment = replace(environment, hashes=hashes)
        self._data: dict[str, StoredData] = {}
        self._archives: dict[Path, str] = {}
        self._files = [base / name for name in environment.hashes if not name.startswith("<") and name not in absolute]
        self.clear()  # after a launch that was killed
        self.code = self._archive(self._files)

    def environment_in(self, folder: Path) -> Environment:
        environment = self.environment
        with_code = {parent for file in self._files for parent in file.resolve().parents}
        return replace(
            environment,
            base=mirrored(environment.base, folder),
            plugins=[str(mirrored((environment.base / name).resolve(), folder)) for name in environment.plugins],
            search_path=[
                str(mirrored(at, folder))
                for entry in environment.search_path
                if (at := Path(entry).resolve()) in with_code
            ],
        )

    def message(self, assignment: Assignment, folder: Path) -> bytes:
        """For a relay: the stack's number, the archives to unpack, and the assignment for its training process."""
        item, data = assignment.item, assignment.data
        paths = {item.base / path for path in _paths(assignment) if not path.is_absolute()} - set(self._files)
        for path in paths - self._archives.keys():
            self._archives[path] = self._archive([path])
        item = replace(item, base=mirrored(item.base, folder))
        there = Assignment(item, self._stored(data) if data.data else data)
        return pickle.dumps((item.stack, [self._archives[path] for path in paths], pickle.dumps(there, protocol=5)))

    def clear(self) -> None:
        for key in self.storage.list(TRANSIT):
            self.storage.delete(key)

    def _stored(self, data: ShippedData) -> StoredData:
        if data.fingerprint not in self._data:
            buffers: list[pickle.PickleBuffer] = []
            outline = pickle.dumps(data.data, protocol=5, buffer_callback=buffers.append)
            sizes = {self._put(buffer.raw()): buffer.raw().nbytes for buffer in buffers}
            self._data[data.fingerprint] = StoredData(
                data.fingerprint, data.node, data.storage, None, outline, sizes, self.storage
            )
        return self._data[data.fingerprint]

    def _archive(self, paths: Iterable[Path]) -> str:
        with tempfile.TemporaryFile() as file:
            with tarfile.open(fileobj=file, mode="w", dereference=True) as archive:
                archive.add(self.environment.base, recursive=False)
                for path in paths:
                    try:
                        archive.add(path, str(mirrored(path, Path())))
                    except OSError as error:
                        raise MLgymError(f"Cannot send {path} to the workers: {error.strerror}.") from None
            file.seek(0)
            return self._put(file)

    def _put(self, content: Any) -> str:
        self.storage.put(key := TRANSIT + uuid.uuid4().hex, content)
        return key


def _paths(assignment: Assignment) -> Iterator[Path]:
    """The files and folders that a worker's components are given. Data in memory needs no file."""
    jobs = [*assignment.item.jobs, *(member.job for job in assignment.item.jobs for member in job.members)]
    entries = {id(entry): entry for job in jobs for entry in job.job_config.values()}  # mostly shared
    for job in jobs if assignment.data.data else ():
        entries.pop(id(job.job_config["data"]), None)
    for node in nodes_in(list(entries.values())):
        for name, setting in component_of(node).signature.settings.items():
            written = node.get(name)
            texts = written if isinstance(written, list) else [written]
            if texts and all(isinstance(text, str) for text in texts) and written != setting.default:
                value = setting.adapter.validate_python(written)
                yield from (
                    item for item in (value if isinstance(value, list | tuple) else [value]) if isinstance(item, Path)
                )
