"""The streams that carry an object to and from an object store."""

import io
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO


class RangedReader(io.RawIOBase):
    """A seekable stream that gets its bytes from `read_range(start, length)`."""

    def __init__(self, read_range: Callable[[int, int], bytes], size: int):
        self.read_range, self.size = read_range, size
        self.position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = {os.SEEK_SET: 0, os.SEEK_CUR: self.position, os.SEEK_END: self.size}[whence]
        if origin + offset < 0:
            raise OSError("Cannot seek before the start.")
        self.position = origin + offset
        return self.position

    def readinto(self, buffer: Any) -> int:
        data = self._read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return self._read(self.size)

    def _read(self, length: int) -> bytes:
        length = min(length, self.size - self.position)
        data = self.read_range(self.position, length) if length > 0 else b""
        self.position += len(data)
        return data


class ReadOnly:
    """Hides all but `read`, since boto3 would close the caller's stream."""

    def __init__(self, stream: BinaryIO):
        self.read = stream.read


@contextmanager
def rewindable(stream: BinaryIO) -> Iterator[BinaryIO]:
    """The stream itself if it can seek, or else a temporary copy, so that a failed upload can start again."""
    if hasattr(stream, "seekable") and stream.seekable():
        yield stream
        return
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy, 1 << 20)
        copy.seek(0)
        yield copy
