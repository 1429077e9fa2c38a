"""One byte-stream interface over folders, memory and object stores, chosen by URL."""

import os
from pathlib import Path
from urllib.parse import unquote

from datastack.errors import StorageError
from datastack.storage.connector import StorageConnector
from datastack.storage.file import FileStorage
from datastack.storage.memory import MemoryStorage
from datastack.storage.minio import MinioStorage
from datastack.storage.s3 import S3Storage


def open_storage(location: str | os.PathLike[str]) -> StorageConnector:
    """Open a folder, `file:///folder`, `memory://name`, `s3://bucket/prefix` or `minio://host:port/bucket/prefix`."""
    scheme, is_url, rest = os.fspath(location).partition("://")
    if not is_url:
        return FileStorage(location)
    match scheme.lower():
        case "file":
            return FileStorage(unquote(rest))
        case "memory":
            return MemoryStorage(rest)
        case "s3":
            return S3Storage(os.fspath(location))
        case "minio":
            return MinioStorage(os.fspath(location))
    raise StorageError(f"There is no storage '{scheme}://'. Use a folder, or file://, memory://, s3:// or minio://.")


def default_storage() -> StorageConnector:
    """The storage that DATASTACK_STORAGE names, or else `datastack` in the user's cache folder."""
    return open_storage(os.environ.get("DATASTACK_STORAGE") or cache_folder() / "datastack")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
