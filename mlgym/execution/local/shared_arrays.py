"""Arrays that a process writes once, and its workers map: one copy serves them all, and no pipe has to carry it."""

import mmap
import os
import pickle
import tempfile
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class _Shared:
    """Unpickles as the value itself, in a process that has inherited the file's descriptor."""

    descriptor: int
    outline: bytes
    spans: list[tuple[int, int]]

    def __reduce__(self) -> tuple[Any, ...]:
        return _take, (self.descriptor, self.outline, self.spans)


def _take(descriptor: int, outline: bytes, spans: list[tuple[int, int]]) -> Any:
    content = memoryview(mmap.mmap(descriptor, 0, access=mmap.ACCESS_COPY)) if spans else memoryview(b"")
    return pickle.loads(outline, buffers=[content[start:stop] for start, stop in spans])


class SharedArrays:
    """The file has no name, so it goes when its last process does, however that ends."""

    def __init__(self) -> None:
        in_memory = hasattr(os, "memfd_create")
        self.file = os.fdopen(os.memfd_create("mlgym"), "wb") if in_memory else tempfile.TemporaryFile()  # noqa: SIM115
        self._held: dict[str, Any] = {}

    def put(self, name: str, value: Any) -> Any:
        """What to pickle for a worker in place of the value."""
        if name not in self._held:
            spans = []

            def write(buffer: pickle.PickleBuffer) -> bool:
                if small := buffer.raw().nbytes < 1 << 20:  # it stays in the outline
                    return small
                start = self.file.seek(-self.file.tell() % 64, os.SEEK_CUR)
                spans.append((start, start + self.file.write(buffer.raw())))
                return False

            self._held[name] = _Shared(self.file.fileno(), pickle.dumps(value, 5, buffer_callback=write), spans)
            self.file.flush()
        return self._held[name]
