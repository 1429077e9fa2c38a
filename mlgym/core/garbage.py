"""Python's cycle collector counts objects. So it runs too often while many are made, and too rarely for large ones."""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager

FIRST_COLLECTION = 0.5  # seconds; less work than this leaves little behind
WORK_PER_COLLECTION = 5  # in units of a collection's own time, which bounds what it costs tiny jobs


class Collector:
    """Frees jobs that have ended. Their modules are in cycles, and would else keep their tensors for many jobs more."""

    def __init__(self) -> None:
        self._seconds_left = FIRST_COLLECTION

    @contextmanager
    def after_work(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        ended = time.monotonic()
        self._seconds_left -= ended - began
        if self._seconds_left <= 0:
            gc.collect()
            self._seconds_left = WORK_PER_COLLECTION * (time.monotonic() - ended)


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that makes many objects and little garbage."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@contextmanager
def loading() -> Iterator[None]:
    """For imports and other work whose objects stay. They go to the oldest generation without being gone through."""
    with collector_paused():
        yield
        if not gc.get_freeze_count():  # those that someone has frozen stay so
            gc.freeze()
            gc.unfreeze()
