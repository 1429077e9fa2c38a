"""What runs on a Dask worker. A relay is one long task that starts a training process and passes on its messages.

Training never runs in Dask's own process. That keeps its heartbeat going, and one run's plugins out of the next.
"""

import os
import pickle
import platform
import shutil
import time
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import distributed

from datastack import MissingKey, StorageConnector
from mlgym.core.errors import MLgymError
from mlgym.core.events import Message
from mlgym.execution.dask.archives import extract
from mlgym.execution.local.process import Worker, WorkerStarter
from mlgym.execution.local.worker import STOP

POLL_SECONDS = 0.1


@dataclass(frozen=True)
class WorkerInfo:
    worker: str  # an id that a restarted worker does not have, even at the same address
    threads: int
    gpus: list[str]  # their UUIDs, in the order of their numbers there
    packages: dict[str, str]
    folder: Path


def worker_info(packages: list[str], with_gpus: bool) -> WorkerInfo:
    worker, gpus = distributed.get_worker(), []
    if with_gpus:
        import torch

        from mlgym.planning.gpus import find_gpus

        here = find_gpus()
        if not here.problem:  # GPUs are known by their position, so none can be left out
            gpus = [str(torch.cuda.get_device_properties(device).uuid) for device in here.usable]
    versions = {name: found.version for name in packages for found in list(metadata.distributions(name=name))[:1]}
    versions["python"] = platform.python_version()
    return WorkerInfo(worker.id, worker.state.nthreads, gpus, versions, Path(worker.local_directory).resolve())


@dataclass(frozen=True)
class RelaySpec:
    """What a relay is told when it opens."""

    name: str  # also of the queue that brings its assignments
    outbox: str
    worker: str
    folder: Path
    storage: StorageConnector
    code: str  # the key of an archive
    setup: bytes  # a training process's first message


def run_relay(spec: RelaySpec) -> None:
    """Ends when the coordinator lets go of the task, or is gone."""
    host = distributed.get_worker()
    if host.id != spec.worker:  # Dask runs a lost task again, but only the coordinator knows where to go on from
        return
    task, client = host.state.tasks[host.get_current_task()], distributed.get_client()
    inbox, outbox = distributed.Queue(spec.name, client), distributed.Queue(spec.outbox, client)
    relay = _Relay(spec)
    try:
        relay.unpack(spec.code)
        outbox.put((spec.name, pickle.dumps([])))  # its first word says that it is ready
        while task.state == "executing" and host.status.name in ("running", "paused"):
            if messages := relay.collect():
                outbox.put((spec.name, pickle.dumps(messages)))
            for message in inbox.get(batch=True):
                relay.take(bytes(message))
    finally:
        relay.close()
        inbox.close()
        outbox.close()


class _Relay:
    def __init__(self, spec: RelaySpec) -> None:
        self.spec = spec
        # Dask makes its workers hand freed memory back at once, which slows every training step.
        variables = {name: value for name, value in os.environ.items() if name != "MALLOC_TRIM_THRESHOLD_"}
        self.starter = WorkerStarter(variables)
        self.process: Worker | None = None
        self.unpacked: set[str] = set()

    def unpack(self, key: str) -> None:
        storage = self.spec.storage
        try:
            with storage.get(key) as file:
                extract(file, self.spec.folder)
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
                self.process = self.starter.start()
                self.process.send(self.spec.setup)
            for key in set(archives) - self.unpacked:
                self.unpack(key)
            self.process.stack = stack
        if self.process:
            self.process.send(message)

    def collect(self) -> list[Message]:
        """Waits a moment, and gives the messages so far."""
        time.sleep(POLL_SECONDS)
        messages, process = [], self.process
        while process and process.stack is not None and (process.connection.poll() or process.has_ended()):
            messages.append(message := process.receive())
            if message["type"] == "error":  # a GPU's context may be unusable
                process.end()
                self.process = None
        return messages

    def close(self) -> None:
        if self.process:
            self.process.end()
        self.starter.close()
        shutil.rmtree(self.spec.folder, ignore_errors=True)
