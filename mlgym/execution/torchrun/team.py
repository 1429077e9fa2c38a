"""The processes that torchrun has started. They meet in its store, and form a new process group for each job."""

import atexit
import gc
import io
import math
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import BinaryIO, cast

# Imported later, as DistributedDataParallel does, it would keep the first group alive as a default argument.
import torch.distributed.nn  # noqa: F401
from torch import distributed as dist

from datastack import MissingKey, StorageConnector
from mlgym.backends.torch.distributed import SharedBackend, from_first, in_any
from mlgym.core.errors import InputError, MLgymError
from mlgym.core.events import (
    Message,
    ends_work_item,
)
from mlgym.execution.gym import Assignment
from mlgym.execution.runner import Runner
from mlgym.execution.shipping import Environment
from mlgym.planning.capacity import Capacity, local_capacity

POLL_SECONDS = 0.02
PATIENCE_SECONDS = 600  # after an error, for the other processes to notice it


def process_capacity(device: str | None) -> Capacity:
    """This process's part of its machine."""
    rank, neighbours = int(os.environ["LOCAL_RANK"]), int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    machine = local_capacity(device, max(neighbours, rank + 1))
    if machine.device == "cuda" and len(set(machine.devices)) < machine.slots:
        raise InputError(f"Each of the {machine.slots} processes on this machine needs a GPU of its own.")
    return Capacity([machine.devices[rank]], max(1, machine.cores // machine.slots), int(os.environ["WORLD_SIZE"]))


@dataclass(frozen=True)
class _StorageOfRankZero:
    """The run's storage. Only rank 0 touches it, so the others need no shared disk."""

    url: str
    storage: StorageConnector | None

    def put(self, key: str, data: bytes) -> None:
        if self.storage:
            self.storage.put(key, data)

    def get(self, key: str) -> BinaryIO:
        content = None
        if self.storage:
            with suppress(MissingKey), self.storage.get(key) as file:
                content = file.read()
        if (content := from_first(content)) is None:
            raise MissingKey(key)
        return io.BytesIO(content)


class Team:
    def __init__(self) -> None:
        store, self.rank, self.size = next(dist.rendezvous("env://"))
        self.store = dist.PrefixStore(f"mlgym/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}", store)
        self.round = 0
        self.runner: Runner | None = None
        self.installed: Environment | None = None
        if not self.rank:
            atexit.register(lambda: self.store.set(f"{self.round}/call", ""))

    def follow(self) -> None:
        stop = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        with suppress(dist.DistNetworkError):  # the store has gone with its process
            while self._wait_for([call := f"{self.round}/call"], stop.is_set) and (device := self.store.get(call)):
                self._take_part(device.decode(), None, None, lambda event: None, stop.is_set)

    def lead(
        self,
        device: str,
        environment: Environment,
        assignment: Assignment,
        report: Callable[[Message], None],
        stop: Callable[[], bool],
    ) -> Message:
        """Train one assignment, and give the event that ended it."""
        number = self.round
        self.store.set(f"{number}/call", device)
        ending = self._take_part(device, environment, assignment, report, stop)
        if ending["type"] != "error":
            return ending
        # An error in one process breaks the connections of all. Only the first one says what happened.
        deadline = time.monotonic() + PATIENCE_SECONDS
        ended = [f"{number}/ended/{rank}" for rank in range(self.size)]
        if self._wait_for(ended, lambda: stop() or time.monotonic() > deadline):
            return pickle.loads(self.store.get(f"{number}/error")) | {"stack": assignment.item.stack}
        return {"type": "paused", "stack": assignment.item.stack}  # a process is lost, which is no fault of the job

    def _take_part(
        self,
        device: str,
        environment: Environment | None,
        assignment: Assignment | None,
        report: Callable[[Message], None],
        stop: Callable[[], bool],
    ) -> Message:
        store, self.round = dist.PrefixStore(str(self.round), self.store), self.round + 1
        endings: list[Message] = []

        def emit(event: Message) -> None:
            if event["type"] == "error":
                store.compare_set("error", "", pickle.dumps(event))  # type: ignore[arg-type]
                if device != "cpu":  # NCCL tells the others nothing, so they may time out before this is logged
                    print(f"In process {self.rank}:\n{event['error']}", file=sys.stderr)
            (endings.append if ends_work_item(event) else report)(event)

        backend = "gloo" if device == "cpu" else "cpu:gloo,cuda:nccl"
        dist.init_process_group(backend, store=store, rank=self.rank, world_size=self.size)
        try:
            local_device = process_capacity(device).devices[0]
            if not self.runner or str(self.runner.device) != local_device:
                self.runner = Runner(local_device, SharedBackend)
            self.runner.run(self._receive(self.runner, environment, assignment), emit, lambda: in_any(stop()))
        except (MLgymError, RuntimeError) as error:
            text = f"Process {self.rank} cannot train: {error}"
            emit({"type": "error", "stack": None, "cause": "fatal", "error": text})
        finally:
            dist.destroy_process_group()
            gc.collect()  # the connections close with the group's last user
        store.set(f"ended/{self.rank}", "")
        return endings[0]

    def _receive(self, runner: Runner, environment: Environment | None, assignment: Assignment | None) -> Assignment:
        """Rank 0's assignment, with its code, and with its data unless all hold that already."""
        if (theirs := from_first(environment)) != self.installed and self.rank:
            theirs.install()
            self.installed = theirs
        sent: Assignment = from_first(assignment and replace(assignment, data=replace(assignment.data, data=None)))
        if in_any(not runner.held or runner.held[0] != sent.data.fingerprint):
            sent = replace(sent, data=replace(sent.data, data=from_first(assignment and assignment.data.data)))
        storage = cast(
            StorageConnector, _StorageOfRankZero(sent.item.storage.url, assignment.item.storage if assignment else None)
        )
        # Every process holds the whole state, so rank 0 stores it without waiting for the others.
        seconds = math.inf if self.rank else sent.item.checkpoint_seconds
        return replace(sent, item=replace(sent.item, storage=storage, checkpoint_seconds=seconds))

    def _wait_for(self, keys: list[str], give_up: Callable[[], bool]) -> bool:
        while not self.store.check(keys):
            if give_up():
                return False
            time.sleep(POLL_SECONDS)
        return True


team = cache(Team)
