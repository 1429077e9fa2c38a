"""One run folder, followed as it grows. All that is held here is a cache of its log."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import orjson

from mlboard.state import BoardState
from mlgym.core.errors import InputError
from mlgym.core.events import Event
from mlgym.remote.files import file_path
from mlgym.runs.log import LOG_NAME, MALFORMED, EventLog, damaged_log, has_writer, read_events

_MARK_BYTES = 256


class Cursor:
    """A position in a log, which notices when the log before it is no longer the same."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.move(0)

    def move(self, offset: int) -> None:
        self.offset = offset
        self._mark = self._read_mark()

    @property
    def rewritten(self) -> bool:
        return self._read_mark() != self._mark

    def _read_mark(self) -> bytes:
        if not self.offset:
            return b""
        length = min(self.offset, _MARK_BYTES)
        with (self.folder / LOG_NAME).open("rb") as log:
            head = log.read(length)
            log.seek(self.offset - length)
            return head + log.read(length)


class Run:
    def __init__(self, key: str, folder: Path, path: Path) -> None:
        self.key, self.folder = key, folder
        self._path = os.fsencode(path).decode(errors="backslashreplace")  # within the served folder
        self.opened = -float("inf")  # when a client last asked for more than the overview
        self._lock = threading.RLock()
        self.unload()

    def unload(self) -> None:
        with self._lock:
            self._head, self._cursor = BoardState(), Cursor(self.folder)
            self._past, self._past_offset = BoardState(), 0

    @property
    def version(self) -> str:
        """Changes whenever anything that the board shows of the run does."""
        stat = (self.folder / LOG_NAME).stat()
        return f"{stat.st_mtime_ns:x}-{stat.st_size:x}-{has_writer(self.folder):d}"

    @property
    def extent(self) -> tuple[int, int]:
        """The number of whole events, and their bytes."""
        with self.state() as head:
            return head.next_seq, self._cursor.offset

    def name(self, state: BoardState) -> str:
        """Its path in the served folder, without the id that a push adds."""
        return self._path.removesuffix(f"-{state.launches[0]['run']!s:.12}") if state.launches else self._path

    def was_pushed(self, state: BoardState) -> bool:
        return self.name(state) != self._path

    def file_size(self, key: str) -> int | None:
        """None unless the key names a file within the folder."""
        try:
            return file_path(self.folder, key).stat().st_size
        except (InputError, OSError):
            return None

    @contextmanager
    def state(self, at: int | None = None) -> Iterator[BoardState]:
        """The run now, or after its first `at` events. It stays still within the block."""
        with self._lock:
            self._read_on()
            yield self._head if at is None or at >= self._head.next_seq else self._replay(at)

    def append(self, log: EventLog, lines: list[bytes]) -> tuple[int, int]:
        """Store pushed events, all or none, and only such as can be read back. Gives the new extent."""
        self.opened = time.monotonic()
        with self.state():
            try:
                events = [self._head.expand(orjson.loads(line)) for line in lines]
                for event in events:
                    self._apply(event)
                self._check_curves(events)
                log.extend(lines)
            except BaseException:
                self.unload()
                raise
            self._cursor.move(self._cursor.offset + sum(map(len, lines)))
            extent = self._head.next_seq, self._cursor.offset
        log.sync()
        return extent

    def _read_on(self) -> None:
        if self._cursor.rewritten:
            self.unload()
        live = has_writer(self.folder)  # asked first, so that a run that ends meanwhile is not taken for killed
        events, offset = read_events(self.folder, self._cursor.offset, self._head.expand)
        try:
            for event in events:
                self._apply(event)
        except BaseException as error:
            number = self._head.next_seq
            self.unload()
            if isinstance(error, MALFORMED):
                raise damaged_log(self.folder, f"near event {number} ({error!r})") from None
            raise
        self._head.live = live
        self._cursor.move(offset)

    def _apply(self, event: Event) -> None:
        if event["seq"] != self._head.next_seq:
            raise InputError(f"Event {self._head.next_seq} of {self.key} is due, and not {event['seq']!r:.20}.")
        self._head.apply(event)

    def _check_curves(self, events: list[Event]) -> None:
        """The state reads an epoch's metrics only when asked for curves, which would be too late to refuse them."""
        for job in {event["jobs"][0] for event in events if event["type"] == "epoch"}:  # one reads its whole stack
            for metric in self._head.curve_metrics:
                self._head.all_jobs[job].history.curve(metric)

    def _replay(self, at: int) -> BoardState:
        if self._past.next_seq > at:
            self._past, self._past_offset = BoardState(), 0
        with (self.folder / LOG_NAME).open("rb") as log:
            log.seek(self._past_offset)
            for line in islice(log, at - self._past.next_seq):
                self._past.apply(self._past.expand(orjson.loads(line)))
                self._past_offset += len(line)
        self._past.live = True
        return self._past
