"""What runs on a Dask worker. A station is one long task that starts a training process and relays its messages.

Training never runs in Dask's own process. That keeps its heartbeat going, and one run's plugins out of the next.
"""

import os
import pickle
import platform
import shutil
import tarfile
import time
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import distributed

from datastack import MissingKey, StorageConnector
from mlgym.core.errors import MLgymError
from mlgym.execution.gym import ENDINGS
from mlgym.execution.local.fork_server import Nursery
from mlgym.execution.local.gym import Worker
from mlgym.execution.local.worker import STOP

POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Survey:
    worker: str  # an id that a restarted worker does not have, even at the same address
    threads: int
    gpus: list[str]  # their UUIDs, in the order of their numbers there
    packages: dict[str, str]
    folder: Path


def survey(packages: list[str], with_gpus: bool) -> Survey:
    worker, gpus = distributed.get_worker(), []
    if with_gpus:
        import torch

        gpus = [str(torch.cuda.get_device_properties(index).uuid) for index in range(torch.cuda.device_count())]
    versions = {name: found.version for name in packages for found in list(metadata.distributions(name=name))[:1]}
    versions["python"] = platform.python_version()
    return Survey(worker.id, worker.state.nthreads, gpus, versions, Path(worker.local_directory).resolve())


@dataclass(frozen=True)
class Posting:
    """What a station is told when it opens."""

    name: str  # also of the queue that brings its orders
    outbox: str
    worker: str
    folder: Path
    storage: StorageConnector
    code: str  # the key of an archive
    greeting: bytes  # a training process's first message


def attend(posting: Posting) -> None:
    """Ends when the coordinator lets go of the task, or is gone."""
    host = distributed.get_worker()
    if host.id != posting.worker:  # Dask runs a lost task again, but only the coordinator knows where to go on from
        return
    task, client = host.state.tasks[host.get_current_task()], distributed.get_client()
    inbox, outbox = distributed.Queue(posting.name, client), distributed.Queue(posting.outbox, client)
    station = _Station(posting)
    try:
        station.unpack(posting.code)
        outbox.put((posting.name, pickle.dumps([{"type": "ready"}])))
        while task.state == "executing" and host.status.name in ("running", "paused"):
            if events := station.collect():
                outbox.put((posting.name, pickle.dumps(events)))
            for message in inbox.get(batch=True):
                station.take(bytes(message))
    finally:
        station.close()
        inbox.close()
        outbox.close()


class _Station:
    def __init__(self, posting: Posting) -> None:
        self.posting = posting
        self.nursery: Nursery | None = None
        self.process: Worker | None = None
        self.unpacked: set[str] = set()

    def unpack(self, key: str) -> None:
        storage = self.posting.storage
        try:
            with storage.get(key) as file, tarfile.open(fileobj=file, mode="r|") as archive:
                archive.extractall(self.posting.folder, filter="data")
        except MissingKey:
            raise MLgymError(
                f"It does not see what this run has put in {storage.url}. "
                "Set `storage` to a bucket, or to a folder that all machines share."
            ) from None
        self.unpacked.add(key)

    def take(self, message: bytes) -> None:
        if message != STOP:
            stack, archives, message = pickle.loads(message)
            if self.process is None:
                if not (self.nursery and self.nursery.alive):
                    # Dask makes its workers hand freed memory back at once, which slows every training step.
                    self.nursery = Nursery({k: v for k, v in os.environ.items() if k != "MALLOC_TRIM_THRESHOLD_"})
                self.process = Worker(self.nursery)
                self.process.send(self.posting.greeting)
            for key in set(archives) - self.unpacked:
                self.unpack(key)
            self.process.stack = stack
        if self.process:
            self.process.send(message)

    def collect(self) -> list[dict[str, Any]]:
        """Waits a moment, and gives the events so far."""
        time.sleep(POLL_SECONDS)
        events = []
        while (own := self.process) and own.stack is not None and (own.connection.poll() or own.has_ended()):
            events.append(event := own.receive())
            if event["type"] in ENDINGS:
                own.stack = None
            if event["type"] == "error":  # a GPU's context may be unusable
                own.end()
                self.process = None
        return events

    def close(self) -> None:
        if self.process:
            self.process.end()
        if self.nursery:
            self.nursery.close()
        shutil.rmtree(self.posting.folder, ignore_errors=True)
