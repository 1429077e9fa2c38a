"""Repeats a request that failed for a reason that may pass. Object stores and downloads share these rules."""

import logging
import math
import os
import random
import time
from collections.abc import Callable
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import TypeVar

from datastack.errors import DatastackError

T = TypeVar("T")

LONG_LIMIT = 300.0
"""Seconds to wait for a server that is known to exist, unless DATASTACK_RETRY_SECONDS says otherwise."""
SHORT_LIMIT = 4.0
"""Seconds to wait where the address may simply be wrong."""
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 5.0
CONNECT_TIMEOUT, READ_TIMEOUT = 5, 30
BUSY_STATUSES = (429, 503)
TRANSIENT_STATUSES = (*BUSY_STATUSES, 408, 500, 502, 504)

_log = logging.getLogger("datastack")


class TransientError(Exception):
    """A failure that another attempt may not meet. Its text is fit to show, and holds no credentials."""

    def __init__(self, reason: str, status: int | None = None, retry_after: str | None = None):
        super().__init__(reason)
        self.server_is_busy = status in BUSY_STATUSES
        self.retry_after = _seconds_from_now(retry_after) if retry_after else 0.0


def retry(
    attempt: Callable[[], T],
    subject: str,
    is_worth_waiting: Callable[[TransientError], bool],
    progress: Callable[[], int] = lambda: 0,
) -> T:
    """Call `attempt` until it raises no `TransientError`, or raise one when the time is up.

    `is_worth_waiting` chooses the long limit over the short one. The time starts anew whenever `progress`, a count of
    bytes, reaches a new high.
    """
    long_limit = _long_limit()
    backoff, most_progress = None, progress()
    while True:
        try:
            return attempt()
        except TransientError as error:
            if backoff is None or progress() > most_progress:
                backoff, most_progress = _Backoff(subject), progress()
            backoff.wait(error, long_limit if is_worth_waiting(error) else min(SHORT_LIMIT, long_limit))


class _Backoff:
    """The growing pauses within one series of failures."""

    def __init__(self, subject: str):
        self.subject = subject
        self.started = time.monotonic()
        self.paused = 0.0
        self.next_pause = FIRST_PAUSE
        self.has_warned = False

    def wait(self, error: TransientError, limit: float) -> None:
        elapsed = max(time.monotonic() - self.started, self.paused)
        if elapsed >= limit:
            raise TransientError(f"{error} (tried for {elapsed:.0f} s)") from None
        if elapsed + error.retry_after > limit:
            request = f"the server asks for a wait of {error.retry_after:.0f} s, past the limit of {limit:g} s in all"
            raise TransientError(f"{error}, and {request}") from None
        # Random lengths keep workers from returning all at once. The global generator belongs to the user's seeds.
        pause = min(self.next_pause * random.SystemRandom().uniform(0.5, 1), limit - elapsed)
        pause = max(pause, error.retry_after)
        if limit > SHORT_LIMIT and elapsed + pause > SHORT_LIMIT and not self.has_warned:
            _log.warning("Waiting up to %g s for %s: %s.", limit, self.subject, error)
            self.has_warned = True
        time.sleep(pause)
        self.paused += pause
        self.next_pause = min(2 * self.next_pause, LONGEST_PAUSE)


def _long_limit() -> float:
    text = os.environ.get("DATASTACK_RETRY_SECONDS")
    try:
        seconds = float(text or LONG_LIMIT)
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < math.inf:
        raise DatastackError(f"DATASTACK_RETRY_SECONDS must be a number of seconds, 0 or more, not {text!r}.")
    return seconds


def _seconds_from_now(retry_after: str) -> float:
    """The header Retry-After holds seconds or a date. Anything else asks for no wait."""
    if retry_after.strip().isdecimal():
        return float(retry_after)
    try:
        date = parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return 0.0
    return max(0.0, date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time())
