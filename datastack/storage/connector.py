"""What every storage offers, and the rules for keys that all of them share."""

import io
from typing import BinaryIO, Protocol, runtime_checkable
from urllib.parse import parse_qsl, unquote

from datastack.errors import StorageError

PARTIAL = ".partial-"
"""Starts the name of a file that is still being written."""


@runtime_checkable
class StorageConnector(Protocol):
    """Byte streams under keys such as `datasets/mnist/prepared`. A pickled connector holds no credentials."""

    @property
    def url(self) -> str:
        """What `open_storage` takes to open this storage again. It never holds credentials."""

    def put(self, key: str, data: bytes | BinaryIO) -> None:
        """Store the bytes, or the rest of the stream. Readers see the old value or the new one, never a part."""

    def get(self, key: str) -> BinaryIO:
        """A seekable stream, to be closed by the caller. Raises `MissingKey`."""

    def has(self, key: str) -> bool: ...

    def delete(self, key: str) -> None:
        """Remove the key, if it is there."""

    def list(self, prefix: str = "") -> list[str]:
        """The keys that start with `prefix`, sorted."""


def checked_key(key: str) -> str:
    """Refuse keys that could leave the root, or that one storage would take and another not."""
    names = key.split("/")
    if any(name in ("", ".", "..") or name.startswith(PARTIAL) for name in names) or "\\" in key or "\0" in key:
        raise StorageError(f"{key!r} is no storage key. Use names joined by '/', none of them empty, '.' or '..'.")
    return key


def checked_prefix(prefix: str) -> str:
    checked_key(prefix + "x")  # a prefix is valid if it can start a key
    return prefix


def as_stream(data: bytes | BinaryIO) -> BinaryIO:
    return io.BytesIO(data) if isinstance(data, bytes | bytearray | memoryview) else data


def url_options(url: str, allowed: tuple[str, ...], credentials: str) -> dict[str, str]:
    """The query of a storage URL. A URL ends up in configs and logs, so one that may hold a secret is refused."""
    options = dict(parse_qsl(url.partition("?")[2], keep_blank_values=True))
    if "@" in unquote(url) or not options.keys() <= set(allowed):
        raise StorageError(
            f"A storage URL takes no user, no password, and only the options {' and '.join(allowed)}. "
            f"Put credentials in the environment, as {credentials}."
        )
    return options
