"""Python's cycle collector goes through all objects again and again while many are being made."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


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
