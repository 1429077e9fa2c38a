"""What the S3 and MinIO connectors share: buckets, prefixes, ranged reads and error messages."""

import io
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, cast

from datastack.errors import DatastackError, MissingKey, StorageError
from datastack.storage.connector import as_stream, checked_key, checked_prefix

READ_AHEAD = 4 << 20
PART_BYTES = 16 << 20


class ObjectStorage(ABC):
    """A subclass makes the client's calls. Names are keys with the prefix in front."""

    package: str
    credentials: str

    def __init__(self, url: str, path: str):
        self.url = url
        self.bucket, _, prefix = path.strip("/").partition("/")
        if not self.bucket:
            raise StorageError(f"The storage {url} names no bucket.")
        self.prefix = f"{checked_key(prefix)}/" if prefix else ""
        self._clients: dict[int, Any] = {}

    def put(self, key: str, data: bytes | BinaryIO) -> None:
        with self.explained("write", key):
            self._write(self._name(key), _ReadOnly(as_stream(data)))

    def get(self, key: str) -> BinaryIO:
        with self.explained("read", key):
            size, etag = self._stat(self._name(key))
        return cast(BinaryIO, io.BufferedReader(_RangedReader(self, key, size, etag), READ_AHEAD))

    def has(self, key: str) -> bool:
        try:
            with self.explained("read", key):
                self._stat(self._name(key))
        except MissingKey:
            return False
        return True

    def delete(self, key: str) -> None:
        with self.explained("delete", key):
            self._remove(self._name(key))

    def list(self, prefix: str = "") -> list[str]:
        with self.explained("list", prefix):
            names = self._names(self.prefix + checked_prefix(prefix))
            return sorted(name.removeprefix(self.prefix) for name in names if not name.endswith("/"))

    def read_range(self, key: str, start: int, length: int, etag: str) -> bytes:
        with self.explained("read", key):
            return self._read(self._name(key), start, length, etag)

    @property
    def client(self) -> Any:
        # A forked process must not talk over its parent's connections.
        if os.getpid() not in self._clients:
            self._clients[os.getpid()] = self._connect()
        return self._clients[os.getpid()]

    @contextmanager
    def explained(self, action: str, key: str) -> Iterator[None]:
        """Only the code of a client's error is passed on, as its text may quote an access key."""
        try:
            yield
        except DatastackError:
            raise
        except ImportError:
            raise StorageError(f"{self.url} needs {self.package}: pip install {self.package}") from None
        except Exception as error:
            code = self._code(error) or type(error).__name__
            if action == "read" and code in ("NoSuchKey", "404"):
                raise MissingKey(f"There is no '{key}' in {self.url}.") from None
            raise StorageError(f"Cannot {action} '{key}' in {self.url}: {self._cause(code)}.") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.url,)

    def _cause(self, code: str) -> str:
        if code == "NoSuchBucket":
            return f"there is no bucket '{self.bucket}'"
        if code == "PreconditionFailed":
            return "it was replaced while it was being read"
        if code in ("403", "AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch", "NoCredentialsError"):
            return f"access is denied ({code}). Check {self.credentials}"
        if code in ("EndpointConnectionError", "ConnectTimeoutError", "MaxRetryError"):
            return "the server cannot be reached"
        return code

    def _name(self, key: str) -> str:
        return self.prefix + checked_key(key)

    @abstractmethod
    def _connect(self) -> Any: ...

    @abstractmethod
    def _code(self, error: Exception) -> str | None: ...

    @abstractmethod
    def _stat(self, name: str) -> tuple[int, str]: ...

    @abstractmethod
    def _read(self, name: str, start: int, length: int, etag: str) -> bytes: ...

    @abstractmethod
    def _write(self, name: str, stream: Any) -> None: ...

    @abstractmethod
    def _remove(self, name: str) -> None: ...

    @abstractmethod
    def _names(self, prefix: str) -> Iterable[str]: ...


class _ReadOnly:
    """Hides all but `read`, since boto3 would close the caller's stream."""

    def __init__(self, stream: BinaryIO):
        self.read = stream.read


class _RangedReader(io.RawIOBase):
    """Asks for the bytes at the position, always from the version of the object that was opened."""

    def __init__(self, storage: ObjectStorage, key: str, size: int, etag: str):
        self.storage, self.key, self.size, self.etag = storage, key, size, etag
        self.position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self.position, self.size)[whence]
        if position < 0:
            raise OSError("Cannot seek before the start.")
        self.position = position
        return position

    def readinto(self, buffer: Any) -> int:
        data = self._next(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._next(self.size)

    def _next(self, length: int) -> bytes:
        length = min(length, self.size - self.position)
        data = self.storage.read_range(self.key, self.position, length, self.etag) if length > 0 else b""
        self.position += len(data)
        return data
