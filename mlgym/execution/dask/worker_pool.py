"""The connection to a Dask scheduler, and what its workers offer as they come and go."""

import sys
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import distributed

from mlgym.core.errors import InputError, MLgymError
from mlgym.execution.dask.relay import WorkerInfo, worker_info
from mlgym.runs.provenance import packages

CONNECT_SECONDS = 10
REFRESH_SECONDS = 0.5
BUSY_SECONDS = 10  # how long the plan waits for workers that are there, but have other work


@dataclass(frozen=True)
class Slot:
    """Room for one stack."""

    worker: str
    number: int
    address: str = field(compare=False)
    device: str = field(compare=False)
    info: WorkerInfo = field(compare=False)


@contextmanager
def reaching(address: str) -> Iterator[None]:
    try:
        yield
    except (OSError, CancelledError, distributed.client.ClosedClientError) as error:
        raise MLgymError(
            f"The connection to the Dask scheduler at {address} is lost ({type(error).__name__})."
        ) from None


class WorkerPool:
    def __init__(self, cluster: Any, device: str | None, quiet: bool) -> None:
        if device not in (None, "auto", "cpu", "cuda"):
            raise InputError(
                "On a cluster the device is cpu or cuda. Give each worker its GPUs by CUDA_VISIBLE_DEVICES."
            )
        self.device, self.quiet = None if device == "auto" else device, quiet
        self.connected_here = not isinstance(cluster, distributed.Client)
        try:
            self.client = (
                distributed.Client(cluster, set_as_default=False, timeout=CONNECT_SECONDS)
                if self.connected_here
                else cluster
            )
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {cluster}: {error}") from None
        if self.client.asynchronous or self.client.status != "running":
            raise InputError("`cluster` needs a Dask client that is open and not asynchronous.")
        self.address = self.client.scheduler.address
        self.notes: list[str] = []
        self._asked: dict[str, distributed.Future] = {}  # by address, as are the next two
        self._infos: dict[str, WorkerInfo] = {}
        self._unfit: dict[str, str] = {}
        self._slots: dict[str, Slot] = {}  # by GPU, since workers on one machine may see the same
        self._said: set[str] = set()
        self._refresh_at = 0.0

    @cached_property
    def _packages(self) -> dict[str, str]:
        return packages()

    def wait_for_slots(self) -> list[Slot]:
        patience = time.monotonic() + BUSY_SECONDS
        while not (slots := self.slots(needed=True)) or (self._asked and time.monotonic() < patience):
            if self._asked and time.monotonic() > patience:
                self._note(f"Waiting for a worker of {self.address} to finish its other work.")
            while self.notes and not slots and not self.quiet:
                print(self.notes.pop(0), file=sys.stderr)
            time.sleep(0.05)
        return slots

    def slots(self, needed: bool = False) -> list[Slot]:
        if self.client.status == "closed":  # it gave up while the coordinator was busy, as in waiting for the storage
            raise ConnectionError
        if time.monotonic() >= self._refresh_at:
            self._refresh()
        for address in [address for address, future in self._asked.items() if future.done()]:
            self._add_worker(address, self._asked.pop(address))
        if needed and not self._slots and not self._asked:
            if self._unfit:
                address, why = next(iter(self._unfit.items()))
                raise MLgymError(f"No worker of the cluster can train. For {address}: {why}")
            self._note(f"Waiting for a worker to join {self.address}.")
        return list(self._slots.values())

    def retire(self, slot: Slot, future: distributed.Future) -> None:
        """Its relay has ended. Unless that raised an error, whatever is at its address is looked at anew."""
        if self._infos.get(slot.address) is slot.info:
            self._forget(slot.address)
            self._refresh_at = 0.0
            self._is_unfit(slot.address, future)

    def _refresh(self) -> None:
        present = self.client.nthreads()
        for address in {*self._asked, *self._infos, *self._unfit} - present.keys():
            self._forget(address)
        for address in present.keys() - {*self._asked, *self._infos, *self._unfit}:
            arguments = list(self._packages), self.device != "cpu"
            self._asked[address] = self.client.submit(worker_info, *arguments, workers=[address], pure=False)
        self._refresh_at = time.monotonic() + REFRESH_SECONDS

    def _forget(self, address: str) -> None:
        for known in (self._asked, self._infos, self._unfit):
            known.pop(address, None)
        self._slots = {key: slot for key, slot in self._slots.items() if slot.address != address}
        for other, found in self._infos.items():  # one of them may see a GPU that is free now
            self._claim(other, found)

    def _is_unfit(self, address: str, future: distributed.Future) -> bool:
        if future.status == "error" and not isinstance(error := future.exception(), distributed.KilledWorker):
            self._refuse(address, str(error) if isinstance(error, MLgymError) else f"{type(error).__name__}: {error}")
        return address in self._unfit

    def _refuse(self, address: str, why: str) -> None:
        self._unfit[address] = why
        self._note(f"The worker {address} is left out. {why}")

    def _add_worker(self, address: str, future: distributed.Future) -> None:
        if self._is_unfit(address, future) or future.status != "finished":
            return
        found: WorkerInfo = future.result()
        self.device = self.device or ("cuda" if found.gpus else "cpu")
        if self.device == "cuda" and not found.gpus:
            self._refuse(address, "It has no GPU.")
            return
        for name, version in self._packages.items():
            if found.packages.get(name, version) != version:
                self._note(f"{name} is {version} here, and {found.packages[name]} on a worker.")
        self._infos[address] = found
        self._claim(address, found)

    def _claim(self, address: str, found: WorkerInfo) -> None:
        """A relay holds one of the worker's threads, so a worker has no more slots than threads."""
        offered = found.gpus if self.device == "cuda" else [f"{found.worker}/{n}" for n in range(found.threads)]
        room = found.threads - sum(slot.address == address for slot in self._slots.values())
        for number, key in [item for item in enumerate(offered) if item[1] not in self._slots][:room]:
            device = f"cuda:{number}" if self.device == "cuda" else "cpu"
            self._slots[key] = Slot(found.worker, number, address, device, found)

    def _note(self, text: str) -> None:
        self.notes += [] if text in self._said else [text]
        self._said.add(text)

    def close(self) -> None:
        self._asked.clear()
        if self.connected_here:
            self.client.close()
