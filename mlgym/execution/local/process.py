"""Starts worker processes and talks to them. The local gym and the Dask relay both use it."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from mlgym.core.errors import InputError
from mlgym.core.events import Message, ends_work_item
from mlgym.execution.local.fork_server import ForkedProcess, ForkServer, start_python


class Worker:
    def __init__(self, process: "ForkedProcess | subprocess.Popen[bytes]", connection: Connection) -> None:
        self.process, self.connection = process, connection
        self.stack: int | None = None  # the one that it is training

    def send(self, message: bytes) -> None:
        with suppress(OSError):  # its death shows when its connection is read
            self.connection.send_bytes(message)

    def has_ended(self) -> bool:
        return self.process.poll() is not None

    def receive(self) -> Message:
        """Its next message or, if it has died, an error that says how."""
        message = self._read()
        if ends_work_item(message):
            self.stack = None
        return message

    def _read(self) -> Message:
        with suppress(EOFError, OSError):
            # A child of the user's code may hold the connection open after the worker has died.
            if self.connection.poll():
                return self.connection.recv()
        status = self.end()
        how = f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
        hint = ", which the system also does when memory runs out" if status == -signal.SIGKILL else ""
        return {"type": "error", "stack": self.stack, "cause": "died", "error": f"The worker {how}{hint}."}

    def end(self) -> int:
        if self.process.pid and not self.connection.closed:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.connection.close()
        return self.process.wait()


class WorkerStarter:
    """Its workers get these environment variables, and inherit these file descriptors."""

    def __init__(self, variables: Mapping[str, str] = os.environ, descriptors: Sequence[int] = ()) -> None:
        self.variables, self.descriptors = variables, descriptors
        self._server: ForkServer | None = None
        # On macOS, system libraries can crash in a forked process, as in botocore's look-up of proxies.
        self.method = variables.get("MLGYM_START_METHOD") or ("fork" if sys.platform == "linux" else "spawn")
        if self.method not in ("fork", "spawn"):
            raise InputError(f"MLGYM_START_METHOD is fork or spawn, not '{self.method}'.")

    def warm_up(self) -> None:
        """Start the fork server, unless it is running. It takes a second to import torch."""
        if self.method == "fork" and not (self._server and self._server.alive):
            self._server = ForkServer(self.variables, self.descriptors)

    def start(self) -> Worker:
        self.warm_up()
        ours, theirs = Pipe()
        with theirs:
            if self._server:
                return Worker(self._server.fork(theirs), ours)
            return Worker(start_python("worker", theirs, self.variables, self.descriptors), ours)

    def close(self) -> None:
        if self._server:
            self._server.close()
