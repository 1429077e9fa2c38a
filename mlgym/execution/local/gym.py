"""The gym on one machine: a worker process for each core or GPU."""

import pickle
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from multiprocessing.connection import wait
from typing import TYPE_CHECKING

from mlgym.core.events import Message
from mlgym.execution.gym import Assignment
from mlgym.execution.local.process import Worker, WorkerStarter
from mlgym.execution.local.shared_arrays import SharedArrays
from mlgym.execution.local.worker import STOP
from mlgym.planning.capacity import local_capacity

if TYPE_CHECKING:
    from mlgym.execution.shipping import Environment

GRACE_SECONDS = 20  # for a checkpoint, once asked to stop
POLL_SECONDS = 0.1


@dataclass
class _Slot:
    worker: Worker
    fingerprint: str | None = None  # of the data that it holds


class LocalGym:
    def __init__(self, device: str | None, workers: int | None, warm: bool) -> None:
        self.capacity = cache(partial(local_capacity, device, workers))
        self.arrays = SharedArrays()
        self.starter = WorkerStarter(descriptors=[self.arrays.file.fileno()])
        self.slots: dict[int, _Slot] = {}
        if warm:  # torch is then imported while the run is being planned
            self.starter.warm_up()

    def train(
        self,
        environment: "Environment",
        assignments: deque[Assignment],
        report: Callable[[Message], None],
        stop_asked: Callable[[], bool],
    ) -> None:
        devices, deadline, check_at = self.capacity().devices, None, 0.0
        while True:
            if deadline is None and stop_asked():
                deadline = time.monotonic() + GRACE_SECONDS
                for slot in self.slots.values():
                    slot.worker.send(STOP)
            if deadline is None:
                self._hand_out(assignments, environment, devices)
            busy = self._busy()
            if not busy or (deadline and time.monotonic() > deadline):
                return
            ready = wait([worker.connection for worker in busy.values()], timeout=POLL_SECONDS)
            # Asking whether a worker has died takes a round trip to the fork server: too slow for each message.
            if check_deaths := time.monotonic() >= check_at:
                check_at = time.monotonic() + POLL_SECONDS
            for number, worker in busy.items():
                if worker.connection in ready or (check_deaths and worker.has_ended()):
                    message = worker.receive()
                    # After an error of CUDA itself, its context may be unusable.
                    if message["type"] == "error" and (message["cause"] != "raised" or "CUDA" in message["error"]):
                        self.slots.pop(number).worker.end()
                    report(message)

    def _busy(self) -> dict[int, Worker]:
        return {number: slot.worker for number, slot in self.slots.items() if slot.worker.stack is not None}

    def _hand_out(self, assignments: deque[Assignment], environment: "Environment", devices: list[str]) -> None:
        busy = self._busy()
        free = [number for number in range(len(devices)) if number not in busy]
        free = sorted(free, key=lambda number: number not in self.slots)[: len(assignments)]
        for number in free:  # all start before the first is waited for
            if number not in self.slots:
                self.slots[number] = _Slot(self.starter.start())
        for number in free:
            slot = self.slots[number]
            if slot.fingerprint is None:
                slot.worker.send(pickle.dumps((environment, devices[number])))
            self._give(slot, assignments.popleft())

    def _give(self, slot: _Slot, assignment: Assignment) -> None:
        shipped, data = assignment.data, None
        if shipped.data and slot.fingerprint != shipped.fingerprint:
            data = self.arrays.put(shipped.fingerprint, shipped.data)
        slot.fingerprint, slot.worker.stack = shipped.fingerprint, assignment.item.stack
        slot.worker.send(pickle.dumps(replace(assignment, data=replace(shipped, data=data)), protocol=5))

    def close(self) -> None:
        for slot in self.slots.values():
            slot.worker.end()
        self.starter.close()
        self.arrays.file.close()
