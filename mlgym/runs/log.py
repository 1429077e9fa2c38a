"""The event log: JSON lines that one process appends and any number read. `docs/run-folder.md` lists the events."""

import math
import os
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Self, cast

import orjson

from mlgym.core.errors import InputError, MLgymError
from mlgym.core.events import Event
from mlgym.runs.short_epochs import Expander, Shortener

try:
    import fcntl
except ModuleNotFoundError:
    raise InputError("MLgym runs on Linux and macOS. On Windows, install it in WSL: `wsl --install`.") from None

FORMAT = 2
LOG_NAME = "events.jsonl"

MALFORMED = (LookupError, TypeError, ValueError, AttributeError)
"""What reading an event of the wrong shape raises."""


def damaged_log(folder: Path, where: str) -> InputError:
    return InputError(f"{folder / LOG_NAME} is damaged {where}. To mend it: mlgym repair {shlex.quote(str(folder))}")


def number(value: float) -> float | str:
    """A metric as strict JSON. `float` and numpy read the three strings back."""
    if math.isfinite(value):
        return float(f"{value:.10g}")
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"


def read_events(folder: Path, offset: int = 0, expand: Expander | None = None) -> tuple[list[Event], int]:
    """The whole events from a byte offset on, and the offset after them. A torn last line is left out.

    To read on from an offset, pass the `expand` that read up to there.
    """
    path, expand = folder / LOG_NAME, expand or Expander()
    events: list[Event] = []
    try:
        with path.open("rb") as log:
            log.seek(offset)
            for line in log:
                if not line.endswith(b"\n"):
                    break
                try:
                    events.append(expand(orjson.loads(line)))
                except orjson.JSONDecodeError:
                    if log.read(1):
                        raise damaged_log(folder, f"at byte {offset}") from None
                    break
                offset += len(line)
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{folder} is not a run folder: it has no {LOG_NAME}.") from None
    return events, offset


def has_writer(folder: Path) -> bool:
    """Whether a process is appending now. The system frees the lock of one that was killed."""
    with (folder / LOG_NAME).open("rb") as log:
        try:
            fcntl.flock(log, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _lock(file: BinaryIO, folder: Path) -> None:
    for _ in range(20):  # `has_writer` holds the lock for an instant
        try:
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.05)
    raise InputError(f"Another process is writing to {folder}. Wait for it, or choose another folder.")


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Keeps writers out of a run folder."""
    if not (folder / LOG_NAME).is_file():
        raise InputError(f"{folder} is not a run folder: it has no {LOG_NAME}.")
    with (folder / LOG_NAME).open("rb") as log:
        _lock(log, folder)
        yield


class EventLog:
    """The one writer of a run folder."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / LOG_NAME
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._file = self.path.open("ab", buffering=0)
        except OSError as error:
            raise InputError(f"Cannot write to the run folder {folder}: {error.strerror}.") from None
        try:
            _lock(self._file, folder)
            with self.path.open("rb") as log:
                lengths = [len(line) for line in log]
            last, self._size = read_events(folder, sum(lengths[:-1]))  # only that line can be torn
            self._file.truncate(self._size)
        except BaseException:
            self._file.close()
            raise
        self.next_seq = len(lengths[:-1]) + len(last)
        self._shorten = Shortener()

    def append(self, *events: Event) -> list[Event]:
        """Number, time and store new events."""
        now = round(time.time(), 2)
        stamped = [cast(Event, {"seq": seq, "time": now, **event}) for seq, event in enumerate(events, self.next_seq)]
        try:
            self.extend([orjson.dumps(self._shorten(event)) + b"\n" for event in stamped])
        except BaseException:
            self._shorten = Shortener()  # no later line may refer to one that was not stored
            raise
        return stamped

    def extend(self, lines: list[bytes]) -> None:
        """Store events that already carry their numbers, all or none."""
        rest = memoryview(b"".join(lines))
        size = len(rest)
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            self._file.truncate(self._size)
            raise MLgymError(f"Cannot write to {self.path}: {error.strerror}.") from None
        self._size += size
        self.next_seq += len(lines)

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
