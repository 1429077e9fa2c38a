"""Storage in this process's memory."""

import io
import uuid
from typing import BinaryIO

from datastack.errors import MissingKey
from datastack.storage.connector import as_stream, checked_key, checked_prefix

_NAMED: dict[str, dict[str, bytes]] = {}


class MemoryStorage:
    """Connectors with the same name share their content within a process. A pickle carries a copy of it."""

    def __init__(self, name: str | None = None):
        self.url = f"memory://{uuid.uuid4().hex if name is None else name}"
        self._values = _NAMED.setdefault(self.url, {})

    def put(self, key: str, data: bytes | BinaryIO) -> None:
        self._values[checked_key(key)] = as_stream(data).read()

    def get(self, key: str) -> BinaryIO:
        if (value := self._values.get(checked_key(key))) is None:
            raise MissingKey(f"There is no '{key}' in {self.url}.")
        return io.BytesIO(value)

    def has(self, key: str) -> bool:
        return checked_key(key) in self._values

    def delete(self, key: str) -> None:
        self._values.pop(checked_key(key), None)

    def list(self, prefix: str = "") -> list[str]:
        checked_prefix(prefix)
        return sorted(key for key in tuple(self._values) if key.startswith(prefix))
