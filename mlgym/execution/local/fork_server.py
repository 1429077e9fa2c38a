"""A process that imports torch once and forks each worker, which then starts at once and shares those pages.

The caller's own process cannot be forked: that is unsafe once CUDA or OpenMP has run, as in a notebook.
"""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from typing import Literal

WORKER_DEFAULTS = {
    # Keep freed tensors in the heap. Handing them back to the system costs a page fault for each page of each step.
    "MALLOC_MMAP_THRESHOLD_": str(1 << 25),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 29),
    "MALLOC_TOP_PAD_": str(1 << 26),
    "GOMP_SPINCOUNT": "20000",  # on a busy machine, threads that spin for longer starve the one that they wait for
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONUNBUFFERED": "1",
}


def start_python(
    role: Literal["server", "worker"], connection: Connection, variables: Mapping[str, str], descriptors: Sequence[int]
) -> "subprocess.Popen[bytes]":
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "mlgym.execution.local.worker", str(connection.fileno()), role],
        pass_fds=[connection.fileno(), *descriptors],
        stdin=subprocess.DEVNULL,
        stdout=2,  # stdout is for results
        env=WORKER_DEFAULTS | dict(variables),
        process_group=0,  # Ctrl-C reaches the coordinator alone
    )


class ForkServer:
    """The caller's end. When the server dies, its workers count as having died with it."""

    def __init__(self, variables: Mapping[str, str], descriptors: Sequence[int]) -> None:
        self.connection, theirs = Pipe()
        self.process = start_python("server", theirs, variables, descriptors)
        theirs.close()

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def fork(self, connection: Connection) -> "ForkedProcess":
        """A new worker on that connection."""
        with suppress(EOFError, OSError):
            self.connection.send(None)
            send_handle(self.connection, connection.fileno(), self.process.pid)
            os.set_blocking(self.connection.fileno(), True)  # a default socket timeout makes send_handle unset it
            return ForkedProcess(self, self.connection.recv())
        return ForkedProcess(self, None)

    def exit_status(self, worker: int | None, wait: bool) -> int | None:
        if worker:
            with suppress(EOFError, OSError):
                self.connection.send((worker, wait))
                return self.connection.recv()
        with suppress(subprocess.TimeoutExpired):  # it is ending, or of no more use
            self.process.wait(5)
        self.close()
        return self.process.returncode

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self.connection.close()


@dataclass
class ForkedProcess:
    """A child of the fork server, with the methods of `subprocess.Popen`."""

    server: ForkServer
    pid: int | None  # None if the server died before it could fork
    status: int | None = None

    def poll(self) -> int | None:
        if self.status is None:
            self.status = self.server.exit_status(self.pid, wait=False)
        return self.status

    def wait(self) -> int:
        if self.status is None:
            self.status = self.server.exit_status(self.pid, wait=True)
        return self.status or 0


def serve(requests: Connection) -> Connection:
    """The server's end. It returns only in a new worker, with that worker's connection."""
    with requests, suppress(EOFError, OSError):
        while True:
            if question := requests.recv():
                worker, wait = question
                ended, status = os.waitpid(worker, 0 if wait else os.WNOHANG)
                requests.send(os.waitstatus_to_exitcode(status) if ended else None)
                continue
            with Connection(recv_handle(requests)) as connection:
                if not (worker := os.fork()):
                    os.setpgid(0, 0)  # so that one signal ends it with its children
                    return Connection(os.dup(connection.fileno()))
            with suppress(OSError):  # both set the group, since either may run first
                os.setpgid(worker, worker)
            requests.send(worker)
    sys.exit()
