"""What the S3 and MinIO connectors share: buckets, prefixes, and requests that outlast a flaky network."""

import io
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, BinaryIO, TypeVar, cast

from datastack.errors import DatastackError, MissingKey, StorageError
from datastack.retries import TransientError, retry
from datastack.storage.connector import as_stream, checked_key, checked_prefix
from datastack.storage.failures import CUT_OFF, Failure
from datastack.storage.streams import RangedReader, ReadOnly, rewindable

T = TypeVar("T")

READ_AHEAD = 4 << 20
BLOCK_BYTES = 64 << 10
PART_BYTES = 16 << 20
PART_RETRIES = 4
"""How often a client sends one part again, before the whole upload starts over."""

_live_servers: set[str] = set()
"""Servers that have answered this process. Only these are waited for, as any other may be a mistyped address."""


class ObjectStorage(ABC):
    """A subclass makes the client's calls. Names are keys with the prefix in front."""

    package: str
    credentials: str

    def __init__(self, url: str, server: str, path: str):
        self.url, self.server = url, server
        self.bucket, _, prefix = path.strip("/").partition("/")
        if not self.bucket:
            raise StorageError(f"The storage {url} names no bucket.")
        self.prefix = f"{checked_key(prefix)}/" if prefix else ""
        self._clients: dict[int, Any] = {}

    def put(self, key: str, data: bytes | BinaryIO) -> None:
        name = self._name(key)

        def upload(stream: BinaryIO, start: int) -> None:
            stream.seek(start)
            self._write(name, ReadOnly(stream))

        try:
            with rewindable(as_stream(data)) as stream:
                self._request("write", key, partial(upload, stream, stream.tell()))
        except OSError as error:
            raise StorageError(f"Cannot write '{key}' in {self.url}: {error.strerror or error}.") from error

    def get(self, key: str) -> BinaryIO:
        size, etag = self._request("read", key, partial(self._stat_or_explain, self._name(key)))
        reader = RangedReader(partial(self._read_range, key, etag), size)
        return cast(BinaryIO, io.BufferedReader(reader, READ_AHEAD))

    def has(self, key: str) -> bool:
        try:
            self._request("read", key, partial(self._stat_or_explain, self._name(key)))
        except MissingKey:
            return False
        return True

    def delete(self, key: str) -> None:
        self._request("delete", key, partial(self._remove, self._name(key)))

    def list(self, prefix: str = "") -> list[str]:
        full_prefix = self.prefix + checked_prefix(prefix)
        names = self._request("list", prefix, lambda: sorted(self._names(full_prefix)))
        return [name.removeprefix(self.prefix) for name in names if not name.endswith("/")]

    @property
    def client(self) -> Any:
        # A forked process must not talk over its parent's connections.
        if os.getpid() not in self._clients:
            self._clients[os.getpid()] = self._connect()
        return self._clients[os.getpid()]

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker that starts during an outage must know that the address is right.
        return type(self), (self.url,), {"server_is_live": self.server in _live_servers}

    def __setstate__(self, state: dict[str, bool]) -> None:
        if state["server_is_live"]:
            _live_servers.add(self.server)

    def _read_range(self, key: str, etag: str, start: int, length: int) -> bytes:
        """Continues where a reply was cut off. The ETag ensures that all pieces come from one version."""
        received = io.BytesIO()

        def read_the_rest() -> None:
            if missing := length - received.tell():
                for block in self._read(self._name(key), start + received.tell(), missing, etag):
                    received.write(block)
                    if received.tell() > length:
                        raise StorageError(f"Cannot read '{key}' in {self.url}: the server ignores byte ranges.")
            if received.tell() < length:
                raise TransientError(CUT_OFF)

        self._request("read", key, read_the_rest, progress=received.tell)
        return received.getvalue()

    def _stat_or_explain(self, name: str) -> tuple[int, str]:
        try:
            return self._stat(name)
        except ImportError:
            raise
        except Exception as error:
            if self._failure(error).status in (400, 403):
                # A reply to HEAD has no body to tell wrong keys from a missing permission. A GET raises with the code.
                for _ in self._read(name, 0, 1, etag="*"):
                    pass
            raise

    def _request(self, action: str, key: str, call: Callable[[], T], progress: Callable[[], int] = lambda: 0) -> T:
        def is_worth_waiting(error: TransientError) -> bool:
            if error.server_is_busy:
                _live_servers.add(self.server)
            return self.server in _live_servers

        try:
            return retry(partial(self._attempt, action, key, call), self.url, is_worth_waiting, progress)
        except TransientError as error:
            # After giving up, or after Ctrl-C, the calls that clean up must not each wait for minutes again.
            _live_servers.discard(self.server)
            raise StorageError(f"Cannot {action} '{key}' in {self.url}: {error}.") from None
        except KeyboardInterrupt:
            _live_servers.discard(self.server)
            raise

    def _attempt(self, action: str, key: str, call: Callable[[], T]) -> T:
        try:
            result = call()
        except (DatastackError, TransientError):
            raise
        except ImportError:
            raise StorageError(f"{self.url} needs {self.package}: pip install {self.package}") from None
        except Exception as error:
            failure = self._failure(error)
            reason = failure.explain(action, self.bucket, self.credentials)
            if failure.is_transient:
                raise TransientError(reason, failure.status, failure.retry_after) from None
            if action == "read" and failure.is_missing_key:
                _live_servers.add(self.server)
                raise MissingKey(f"There is no '{key}' in {self.url}.") from None
            raise StorageError(f"Cannot {action} '{key}' in {self.url}: {reason}.") from None
        _live_servers.add(self.server)
        return result

    def _name(self, key: str) -> str:
        return self.prefix + checked_key(key)

    @abstractmethod
    def _connect(self) -> Any:
        """A client that repeats no request by itself, apart from the parts of an upload."""

    @abstractmethod
    def _failure(self, error: Exception) -> Failure: ...

    @abstractmethod
    def _stat(self, name: str) -> tuple[int, str]:
        """The size, and the ETag in its quotes."""

    @abstractmethod
    def _read(self, name: str, start: int, length: int, etag: str) -> Iterable[bytes]: ...

    @abstractmethod
    def _write(self, name: str, stream: ReadOnly) -> None: ...

    @abstractmethod
    def _remove(self, name: str) -> None: ...

    @abstractmethod
    def _names(self, prefix: str) -> Iterable[str]: ...
