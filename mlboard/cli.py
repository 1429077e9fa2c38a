"""The `mlboard` command."""

import argparse
import gc
import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from mlboard.listening import access_and_link, listen
from mlgym.core.errors import InputError
from mlgym.remote.links import MAX_MESSAGE, TOKEN_VARIABLE

DEFAULT_PORT = 8765
RELOAD_SECONDS = 5  # how long a page may be away while it reloads


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "mlboard",
        description="Serve a live dashboard of every run at or under a folder.",
        epilog=f"Set {TOKEN_VARIABLE} to require that token. Beyond loopback, one is made up if it is not set.",
    )
    add = parser.add_argument
    add("folder", nargs="?", type=Path, default=Path(), metavar="DIR", help="by default the current folder")
    add("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    add("--port", type=int, default=DEFAULT_PORT, help="0 picks a free one (default: %(default)s)")
    add("--allow-host", action="append", default=[], metavar="NAME[:PORT]", help="another name that reaches this board")
    add("--storage", action="append", default=[], metavar="URL", help="a run's `storage` to read its files from")
    add("--socket", type=int, help=argparse.SUPPRESS)  # these two are for `mlgym run --board`
    add("--parent", type=int, help=argparse.SUPPRESS)
    return parser


def main() -> None:
    try:
        _serve(_parser().parse_args())
    except InputError as error:
        print(f"mlboard: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)


def _serve(options: argparse.Namespace) -> None:
    if not options.folder.is_dir():
        raise InputError(
            f"{options.folder} is not a folder. Give one that holds runs, or an empty one to push runs to."
        )
    listener = listen(options.host, options.port) if options.socket is None else socket.socket(fileno=options.socket)
    # asyncio does this only for sockets that it made itself. Without it, each small answer waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    import uvicorn

    from mlboard.app import FRONTEND, NO_FRONTEND, create_app
    from mlboard.storages import Storages

    access, link = access_and_link(listener, options.host, options.allow_host, TOKEN_VARIABLE)
    storages = Storages(options.storage, starter=options.folder if options.parent else None)
    app = create_app(options.folder, access, storages)
    if options.parent:
        threading.Thread(target=_exit_after, args=[options.parent, lambda: app.state.watchers], daemon=True).start()
    if not FRONTEND.is_dir():
        print(f"mlboard: {NO_FRONTEND}", file=sys.stderr)
    link = link.replace(f"?token=${TOKEN_VARIABLE}", f" (it asks for the token in {TOKEN_VARIABLE})")
    print(f"MLboard serves {options.folder.resolve()} at {link}", flush=True)
    config = uvicorn.Config(
        app,
        log_level="error",  # the log of requests would hold tokens
        ws_max_size=MAX_MESSAGE,
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=2,
    )
    gc.set_threshold(100_000)  # reading a log makes many objects and no cycles
    uvicorn.Server(config).run([listener])


def _exit_after(parent: int, watchers: Callable[[], int]) -> None:
    """Once the run's process has ended, and no page is open."""
    while os.getppid() == parent:
        time.sleep(0.5)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # whoever reads the run's output must not wait for this board
    deadline = 0.0
    while watchers() or time.monotonic() < deadline:
        deadline = time.monotonic() + RELOAD_SECONDS if watchers() else deadline
        time.sleep(0.5)
    os._exit(0)
