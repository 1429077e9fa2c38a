"""A board that lives as long as the run that started it."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mlgym.core.errors import InputError
from mlgym.remote.links import TOKEN_VARIABLE, Board, outages


def run_key(path: Path) -> str:
    """How a board names the run at a relative path."""
    return os.fsencode("~".join(part.replace("~", "~~") for part in path.parts)).decode(errors="backslashreplace")


@contextmanager
def start_board(folder: Path, stays_for_pages: bool = False) -> Iterator[str]:
    """Serve a run folder on a free loopback port, and give the link. It works at once: early requests wait.

    With `stays_for_pages`, a board that has a page open outlives the block, and ends by itself after the last one.
    """
    folder = folder.resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write to the run folder {folder}: {error.strerror}.") from None
    with socket.create_server(("127.0.0.1", 0)) as listener:
        board = Board(f"http://127.0.0.1:{listener.getsockname()[1]}")
        options = ["--socket", str(listener.fileno()), "--parent", str(os.getpid())]
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "mlboard", str(folder), *options],
            pass_fds=[listener.fileno()],
            env={name: value for name, value in os.environ.items() if name != TOKEN_VARIABLE},  # that is for --log-to
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for the run
        )
    try:
        yield board.link(run_key(Path(folder.name)))
    finally:
        if not (stays_for_pages and _has_pages(board)):
            _stop(child)


def _has_pages(board: Board) -> bool:
    with suppress(InputError, *outages()), board.http() as http:
        return http.get("/api/watchers", timeout=3).json() > 0
    return False


def _stop(child: subprocess.Popen[bytes]) -> None:
    child.terminate()
    try:
        child.wait(3)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()
