"""The gym on a Dask cluster: a relay for each GPU or, without any, for each of the workers' threads."""

import pickle
import time
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import distributed

from datastack import StorageError
from mlgym.core.errors import MLgymError
from mlgym.core.events import (
    Message,
    ends_work_item,
)
from mlgym.execution.dask.relay import RelaySpec, run_relay
from mlgym.execution.dask.transfer import Transfer
from mlgym.execution.dask.worker_pool import Slot, WorkerPool, reaching
from mlgym.execution.gym import Assignment
from mlgym.execution.local.gym import GRACE_SECONDS
from mlgym.execution.local.worker import STOP
from mlgym.execution.shipping import Environment
from mlgym.planning.capacity import Capacity

POLL_SECONDS = 0.05


@dataclass
class _Relay:
    slot: Slot
    spec: RelaySpec
    inbox: distributed.Queue
    future: distributed.Future
    ready: bool = False
    stack: int | None = None

    def close(self) -> None:
        self.future.release()
        self.inbox.close()


class ClusterGym:
    def __init__(self, cluster: Any, device: str | None, workers: int | None, quiet: bool) -> None:
        self.pool, self.limit = WorkerPool(cluster, device, quiet), workers
        self.relays: dict[str, _Relay] = {}
        self.broke_off = False  # whether `train` was left by an exception
        self.transfer: Transfer | None = None
        self.outbox: distributed.Queue | None = None

    def capacity(self) -> Capacity:
        with reaching(self.pool.address):
            slots = self.pool.wait_for_slots()
        # A stack's threads must fit on whichever worker gets it.
        return Capacity([slots[0].device] * (self.limit or len(slots)), min(slot.info.threads for slot in slots))

    def train(
        self,
        environment: Environment,
        assignments: deque[Assignment],
        report: Callable[[Message], None],
        stop_asked: Callable[[], bool],
    ) -> None:
        self.transfer = transfer = self.transfer or Transfer(environment, assignments)
        deadline, self.broke_off = None, True
        with reaching(self.pool.address):
            self.outbox = outbox = self.outbox or distributed.Queue(client=self.pool.client)
            while True:
                slots = self.pool.slots()
                lost = [relay for relay in self.relays.values() if relay.future.done() or relay.slot not in slots]
                self._collect(outbox, report)  # what a lost relay said before still counts
                for relay in lost:
                    self._remove_lost(relay, report)
                while self.pool.notes:
                    report({"type": "note", "text": self.pool.notes.pop(0)})
                if deadline is None and stop_asked():
                    deadline = time.monotonic() + GRACE_SECONDS
                    for relay in self._busy():
                        relay.inbox.put(STOP)
                if deadline is None and assignments:
                    self._open_relays(transfer, outbox)
                    self._hand_out(transfer, assignments)
                elif not self._busy() or (deadline and time.monotonic() > deadline):
                    self.broke_off = False
                    return
                time.sleep(POLL_SECONDS)

    def _busy(self) -> list[_Relay]:
        return [relay for relay in self.relays.values() if relay.stack is not None]

    def _collect(self, outbox: distributed.Queue, report: Callable[[Message], None]) -> None:
        for name, messages in outbox.get(batch=True):
            # A relay that was given up may still be alive. Its files count for nothing without its events.
            if relay := self.relays.get(name):
                relay.ready = True
                for message in pickle.loads(messages):
                    if ends_work_item(message):
                        relay.stack = None
                    report(message)

    def _remove_lost(self, relay: _Relay, report: Callable[[Message], None]) -> None:
        del self.relays[relay.spec.name]
        self.pool.retire(relay.slot, relay.future)
        relay.close()
        if relay.stack is not None:
            error = f"The worker {relay.slot.address} is lost."
            report({"type": "error", "stack": relay.stack, "cause": "died", "error": error})

    def _open_relays(self, transfer: Transfer, outbox: distributed.Queue) -> None:
        taken, client = {relay.slot for relay in self.relays.values()}, self.pool.client
        for slot in [slot for slot in self.pool.slots(needed=True) if slot not in taken]:
            name = f"mlgym-{uuid.uuid4().hex}"
            folder = slot.info.folder / name
            setup = pickle.dumps((transfer.environment_in(folder), slot.device))
            spec = RelaySpec(name, outbox.name, slot.info.worker, folder, transfer.storage, transfer.code, setup)
            inbox = distributed.Queue(name, client)
            self.relays[name] = _Relay(
                slot, spec, inbox, client.submit(run_relay, spec, key=name, workers=[slot.address])
            )

    def _hand_out(self, transfer: Transfer, assignments: deque[Assignment]) -> None:
        free = [relay for relay in self.relays.values() if relay.ready and relay.stack is None]
        room = min(len(assignments), self.limit - len(self._busy()) if self.limit else len(free))
        for relay in sorted(free, key=lambda relay: relay.slot.number)[:room]:  # one for each worker first
            assignment = assignments.popleft()
            item = replace(assignment.item, threads=min(assignment.item.threads, relay.slot.info.threads))
            relay.stack = item.stack
            relay.inbox.put(transfer.message(replace(assignment, item=item), relay.spec.folder))

    def close(self) -> None:
        with suppress(MLgymError), reaching(self.pool.address):
            while self.relays:
                self.relays.popitem()[1].close()
            if self.outbox:
                self.outbox.close()
        # With the network gone, clearing would wait for minutes. The next launch clears what is left.
        if self.transfer and not self.broke_off:
            with suppress(StorageError):
                self.transfer.clear()
        self.transfer = self.outbox = None
        self.pool.close()
