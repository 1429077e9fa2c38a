"""The gym on a Dask cluster: a station for each GPU or, without any, for each of the workers' threads."""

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
from mlgym.execution.dask.relay import Posting, attend
from mlgym.execution.dask.transfer import Cargo
from mlgym.execution.dask.worker_pool import Roster, Slot, reaching
from mlgym.execution.gym import ENDINGS, Assignment
from mlgym.execution.local.gym import GRACE_SECONDS
from mlgym.execution.local.worker import STOP
from mlgym.execution.shipping import Environment
from mlgym.planning.capacity import Capacity
from mlgym.runs.log import Event

POLL_SECONDS = 0.05


@dataclass
class _Station:
    slot: Slot
    posting: Posting
    inbox: distributed.Queue
    future: distributed.Future
    ready: bool = False
    stack: int | None = None

    def close(self) -> None:
        self.future.release()
        self.inbox.close()


class ClusterGym:
    def __init__(self, cluster: Any, device: str | None, workers: int | None, quiet: bool) -> None:
        self.roster, self.limit = Roster(cluster, device, quiet), workers
        self.stations: dict[str, _Station] = {}
        self.cargo: Cargo | None = None
        self.outbox: distributed.Queue | None = None

    def capacity(self) -> Capacity:
        with reaching(self.roster.address):
            slots = self.roster.wait_for_slots()
        # A stack's threads must fit on whichever worker gets it.
        return Capacity([slots[0].device] * (self.limit or len(slots)), min(slot.survey.threads for slot in slots))

    def train(
        self,
        environment: Environment,
        assignments: deque[Assignment],
        report: Callable[[Event], None],
        stop_asked: Callable[[], bool],
    ) -> None:
        self.cargo = cargo = self.cargo or Cargo(environment, assignments)
        deadline = None
        with reaching(self.roster.address):
            self.outbox = outbox = self.outbox or distributed.Queue(client=self.roster.client)
            while True:
                slots = self.roster.slots()
                lost = [own for own in self.stations.values() if own.future.done() or own.slot not in slots]
                self._collect(outbox, report)  # what a lost station said before still counts
                for station in lost:
                    self._bury(station, report)
                while self.roster.notes:
                    report({"type": "note", "text": self.roster.notes.pop(0)})
                if deadline is None and stop_asked():
                    deadline = time.monotonic() + GRACE_SECONDS
                    for station in self._busy():
                        station.inbox.put(STOP)
                if deadline is None and assignments:
                    self._open_stations(cargo, outbox)
                    self._hand_out(cargo, assignments)
                elif not self._busy() or (deadline and time.monotonic() > deadline):
                    return
                time.sleep(POLL_SECONDS)

    def _busy(self) -> list[_Station]:
        return [station for station in self.stations.values() if station.stack is not None]

    def _collect(self, outbox: distributed.Queue, report: Callable[[Event], None]) -> None:
        for name, events in outbox.get(batch=True):
            # A station that was given up may still be alive. Its files count for nothing without its events.
            for event in pickle.loads(events) if (station := self.stations.get(name)) else ():
                assert station
                station.ready = True
                if event["type"] in ENDINGS:
                    station.stack = None
                if event["type"] != "ready":
                    report(event)

    def _bury(self, station: _Station, report: Callable[[Event], None]) -> None:
        del self.stations[station.posting.name]
        self.roster.retire(station.slot, station.future)
        station.close()
        if station.stack is not None:
            error = f"The worker {station.slot.address} is lost."
            report({"type": "error", "stack": station.stack, "cause": "died", "error": error})

    def _open_stations(self, cargo: Cargo, outbox: distributed.Queue) -> None:
        taken, client = {station.slot for station in self.stations.values()}, self.roster.client
        for slot in [slot for slot in self.roster.slots(needed=True) if slot not in taken]:
            name = f"mlgym-{uuid.uuid4().hex}"
            folder = slot.survey.folder / name
            greeting = pickle.dumps((cargo.environment_in(folder), slot.device))
            posting = Posting(name, outbox.name, slot.survey.worker, folder, cargo.storage, cargo.code, greeting)
            inbox = distributed.Queue(name, client)
            self.stations[name] = _Station(
                slot, posting, inbox, client.submit(attend, posting, key=name, workers=[slot.address])
            )

    def _hand_out(self, cargo: Cargo, assignments: deque[Assignment]) -> None:
        free = [station for station in self.stations.values() if station.ready and station.stack is None]
        room = min(len(assignments), self.limit - len(self._busy()) if self.limit else len(free))
        for station in sorted(free, key=lambda station: station.slot.number)[:room]:  # one for each worker first
            assignment = assignments.popleft()
            item = replace(assignment.item, threads=min(assignment.item.threads, station.slot.survey.threads))
            station.stack = item.stack
            station.inbox.put(cargo.message(replace(assignment, item=item), station.posting.folder))

    def close(self) -> None:
        with suppress(MLgymError), reaching(self.roster.address):
            while self.stations:
                self.stations.popitem()[1].close()
            if self.outbox:
                self.outbox.close()
        with suppress(StorageError):  # the next launch clears what is left
            if self.cargo:
                self.cargo.clear()
        self.cargo = self.outbox = None
        self.roster.close()
