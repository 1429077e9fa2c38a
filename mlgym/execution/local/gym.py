"""The gym on one machine: a worker process for each core or GPU."""

import os
import pickle
import signal
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from multiprocessing import Pipe
from multiprocessing.connection import wait
from typing import TYPE_CHECKING

from mlgym.execution.gym import ENDINGS, Assignment
from mlgym.execution.local.fork_server import Nursery
from mlgym.execution.local.shared_arrays import Shelf
from mlgym.execution.local.worker import STOP
from mlgym.planning.capacity import Capacity, local_capacity
from mlgym.runs.log import Event

if TYPE_CHECKING:
    from mlgym.execution.shipping import Environment

GRACE_SECONDS = 20  # for a checkpoint, once asked to stop
POLL_SECONDS = 0.1


class Worker:
    def __init__(self, nursery: Nursery, shelf: Shelf | None = None) -> None:
        self.nursery, self.shelf = nursery, shelf
        self.connection, theirs = Pipe()
        self.pid = nursery.fork(theirs)
        self.status: int | None = None
        theirs.close()
        self.greeted = False
        self.holds: str | None = None
        self.stack: int | None = None

    def send(self, message: bytes) -> None:
        with suppress(OSError):  # its death shows when its connection is read
            self.connection.send_bytes(message)

    def give(self, assignment: Assignment, environment: "Environment", device: str) -> None:
        if not self.greeted:
            self.send(pickle.dumps((environment, device)))
        data = None if self.holds == assignment.data.fingerprint else assignment.data.data
        if data and self.shelf:
            data = self.shelf.put(assignment.data.fingerprint, data)
        assignment = replace(assignment, data=replace(assignment.data, data=data))
        self.greeted, self.holds, self.stack = True, assignment.data.fingerprint, assignment.item.stack
        self.send(pickle.dumps(assignment, protocol=5))

    def has_ended(self, wait: bool = False) -> bool:
        if self.status is None:
            self.status = self.nursery.exit_status(self.pid, wait)
        return self.status is not None

    def receive(self) -> Event:
        try:
            # A child of the user's code may hold the connection open after the worker has died.
            if self.connection.poll():
                return self.connection.recv()
        except (EOFError, OSError):
            pass
        status = self.end()
        how = f"was killed by {signal.Signals(-status).name}" if status < 0 else f"exited with status {status}"
        hint = ", which the system also does when memory runs out" if status == -signal.SIGKILL else ""
        return {"type": "error", "stack": self.stack, "cause": "died", "error": f"The worker {how}{hint}."}

    def end(self) -> int:
        if self.pid and not self.connection.closed:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
        self.connection.close()
        self.has_ended(wait=True)
        return self.status or 0


class LocalGym:
    def __init__(self, device: str | None, workers: int | None, warm: bool) -> None:
        self.device, self.count = device, workers
        self.shelf = Shelf()
        self.workers: dict[int, Worker] = {}
        self.nursery = self._open_nursery() if warm else None  # it imports torch while the run is being planned

    def _open_nursery(self) -> Nursery:
        return Nursery(descriptors=[self.shelf.file.fileno()])

    def capacity(self) -> Capacity:
        return local_capacity(self.device, self.count)

    def train(
        self,
        environment: "Environment",
        assignments: deque[Assignment],
        report: Callable[[Event], None],
        stop_asked: Callable[[], bool],
    ) -> None:
        devices, deadline, ask_at = self.capacity().devices, None, 0.0
        while True:
            if deadline is None and stop_asked():
                deadline = time.monotonic() + GRACE_SECONDS
                for worker in self.workers.values():
                    worker.send(STOP)
            if deadline is None:
                self._hand_out(assignments, environment, devices)
            busy = {slot: worker for slot, worker in self.workers.items() if worker.stack is not None}
            if not busy or (deadline and time.monotonic() > deadline):
                return
            ready = wait([worker.connection for worker in busy.values()], timeout=POLL_SECONDS)
            if asking := time.monotonic() >= ask_at:  # the nursery, which would be too slow for each event
                ask_at = time.monotonic() + POLL_SECONDS
            for slot, worker in busy.items():
                if worker.connection in ready or (asking and worker.has_ended()):
                    event = worker.receive()
                    if event["type"] in ENDINGS:
                        worker.stack = None
                    # After an error of CUDA's own, its context may be unusable.
                    if event["type"] == "error" and (event["cause"] != "raised" or "CUDA" in event["error"]):
                        self.workers.pop(slot).end()
                    report(event)

    def _hand_out(self, assignments: deque[Assignment], environment: "Environment", devices: list[str]) -> None:
        free = [slot for slot in range(len(devices)) if slot not in self.workers or self.workers[slot].stack is None]
        free = sorted(free, key=lambda slot: slot not in self.workers)[: len(assignments)]
        for slot in free:  # all start before the first is waited for
            if slot not in self.workers:
                if not (self.nursery and self.nursery.alive):
                    self.nursery = self._open_nursery()
                self.workers[slot] = Worker(self.nursery, self.shelf)
        for slot in free:
            self.workers[slot].give(assignments.popleft(), environment, devices[slot])

    def close(self) -> None:
        for worker in self.workers.values():
            worker.end()
        if self.nursery:
            self.nursery.close()
        self.shelf.file.close()
