"""Pushing a run to boards: in the background while it trains, or afterwards."""

import os
import shlex
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from mlgym.core.errors import InputError, MLgymError
from mlgym.remote.delivery import POLL_SECONDS, Busy, Delivery
from mlgym.remote.links import TOKEN_VARIABLE, Board, describe_outage, outages
from mlgym.remote.tokens import forget_token, keep_token
from mlgym.runs.log import LOG_NAME

FLUSH_SECONDS = 10.0
RETRY_SECONDS = 1.0


def push(folder: Path, url: str) -> str:
    """Send what the board lacks of a run, and give the run's link."""
    delivery = Delivery(folder, Board.parse(url))
    if not (folder / LOG_NAME).is_file():
        raise InputError(f"{folder} is not a run folder: it has no {LOG_NAME}.")
    finished = threading.Event()
    finished.set()
    try:
        delivery.deliver(finished)
    except outages() as error:
        if not (isinstance(error, Busy) and delivery.complete):
            raise MLgymError(
                f"Cannot push to {delivery.board.url}: {describe_outage(error)}. Push again to go on."
            ) from None
    if delivery.link is None:
        raise InputError(f"{folder} has no events to push.")
    if delivery.is_over:
        forget_token(delivery.board.url, delivery.run_id)
    return delivery.link


def to_boards(urls: Sequence[str]) -> Callable[[Path, Callable[[str], None]], AbstractContextManager[list[str]]]:
    """A launch's publisher. The addresses are checked now, before anything is planned."""
    for url in urls:
        Board.parse(url)
    return lambda folder, notify: pushing(folder, urls, notify)


@contextmanager
def pushing(folder: Path, urls: Sequence[str], notify: Callable[[str], None]) -> Iterator[list[str]]:
    """Follow a folder's log to each board, and give their addresses, without tokens.

    Whatever becomes of a board, the body is neither held up nor failed.
    """
    finished = threading.Event()
    followers = [
        _Follower(Delivery(folder, board), finished, notify) for board in dict.fromkeys(map(Board.parse, urls))
    ]
    for follower in followers:
        follower.start()
    try:
        yield [follower.delivery.board.url for follower in followers]
    finally:
        finished.set()
        deadline = time.monotonic() + FLUSH_SECONDS
        for follower in followers:
            follower.join(max(0.0, deadline - time.monotonic()))
            follower.notify, follower.given_up = lambda _: None, True
            _update_kept_token(follower)
            if not follower.settled:
                url = follower.delivery.board.url
                command = shlex.join(["mlgym", "push", str(folder), url])
                notify(f"{url} does not have the whole run. Send the rest with: {command}")


def _update_kept_token(follower: "_Follower") -> None:
    delivery, board = follower.delivery, follower.delivery.board
    if follower.refused or not delivery.run_id:
        return
    if follower.settled and delivery.is_over:
        forget_token(board.url, delivery.run_id)
    elif board.token and board.token != os.environ.get(TOKEN_VARIABLE):
        keep_token(board.url, delivery.run_id, board.token)


class _Follower(threading.Thread):
    def __init__(self, delivery: Delivery, finished: threading.Event, notify: Callable[[str], None]) -> None:
        super().__init__(name="mlgym-push", daemon=True)
        self.delivery, self.finished, self.notify = delivery, finished, notify
        self.settled = False  # all is delivered, or the user has been told why it never will be
        self.refused = self.given_up = False
        self._warned_at = -1

    def run(self) -> None:
        while not (self.settled or self.given_up):
            was_finished = self.finished.is_set()
            pause = self._try()
            if not was_finished:
                self.finished.wait(pause)
            elif not self.settled:
                time.sleep(POLL_SECONDS)

    def _try(self) -> float:
        """One connection. Gives the time to wait before the next."""
        delivery = self.delivery
        try:
            delivery.deliver(self.finished)
        except InputError as error:
            self.notify(f"{error} Training goes on without this board; `mlgym push` can send it later.")
            self.settled = self.refused = True
        except Busy:
            pass
        except Exception as error:
            if self._warned_at != delivery.acknowledged and not self.finished.is_set():
                self._warned_at = delivery.acknowledged
                cause = describe_outage(error)
                self.notify(f"Cannot push to {delivery.board.url}: {cause}. Training goes on; it will catch up.")
            return RETRY_SECONDS
        self.settled |= self.finished.is_set() and delivery.complete
        return RETRY_SECONDS if delivery.link else POLL_SECONDS
