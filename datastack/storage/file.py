"""Storage in a folder: one file per key."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from datastack.errors import MissingKey, StorageError
from datastack.storage.connector import PARTIAL, as_stream, checked_key, checked_prefix

_ABSENT = (FileNotFoundError, NotADirectoryError, IsADirectoryError)


class FileStorage:
    def __init__(self, root: str | os.PathLike[str]):
        self.root = Path(root).expanduser().absolute()
        self.url = self.root.as_uri()

    def put(self, key: str, data: bytes | BinaryIO) -> None:
        path = self._path(key)
        partial = path.with_name(PARTIAL + uuid.uuid4().hex)
        with _as_storage_error("write", path):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with partial.open("xb") as file:
                    shutil.copyfileobj(as_stream(data), file, 1 << 20)
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
            _sync_folder(path.parent)

    def get(self, key: str) -> BinaryIO:
        path = self._path(key)
        with _as_storage_error("read", path):
            try:
                return path.open("rb")
            except _ABSENT:
                raise MissingKey(f"There is no '{key}' in {self.root}.") from None

    def has(self, key: str) -> bool:
        path = self._path(key)
        with _as_storage_error("read", path):
            return path.is_file()

    def delete(self, key: str) -> None:
        if self.has(key):
            path = self._path(key)
            with _as_storage_error("delete", path):
                path.unlink(missing_ok=True)

    def list(self, prefix: str = "") -> list[str]:
        top = self.root / checked_prefix(prefix).rpartition("/")[0]
        with _as_storage_error("list", top):
            keys = [
                Path(folder, name).relative_to(self.root).as_posix()
                for folder, _, names in os.walk(top, onerror=_raise_unless_absent)
                for name in names
                if not name.startswith(PARTIAL)
            ]
        return sorted(key for key in keys if key.startswith(prefix))

    def _path(self, key: str) -> Path:
        return self.root / checked_key(key)


@contextmanager
def _as_storage_error(action: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"Cannot {action} {path}: {error.strerror or error}.") from error


def _raise_unless_absent(error: OSError) -> None:
    if not isinstance(error, _ABSENT):
        raise error


def _sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut, on the systems that can."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
