"""Hands each waiting job to one worker. Whatever a queue loses is added again from the store."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol


class JobQueue(Protocol):
    def add(self, job_ids: Iterable[str]) -> None:
        """Those that neither wait already nor are being read."""

    def take(self) -> AbstractContextManager[str | None]:
        """The next job, which is this worker's within the context. None after a second without any."""


class LocalQueue:
    """For the threads of one process."""

    def __init__(self) -> None:
        self._waiting: dict[str, None] = {}
        self._taken: set[str] = set()
        self._changed = threading.Condition()

    def add(self, job_ids: Iterable[str]) -> None:
        with self._changed:
            self._waiting |= dict.fromkeys(job_id for job_id in job_ids if job_id not in self._taken)
            self._changed.notify_all()

    @contextmanager
    def take(self) -> Iterator[str | None]:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting, timeout=1)
            if job_id := next(iter(self._waiting), None):
                del self._waiting[job_id]
                self._taken.add(job_id)
        try:
            yield job_id
        finally:
            self._taken.discard(job_id or "")
