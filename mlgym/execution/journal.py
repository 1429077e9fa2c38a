"""Appends events to the log, applies them to the state, and deletes the checkpoints that no job needs any more."""

import re
from collections.abc import Callable
from pathlib import Path

from datastack import StorageConnector
from mlgym.core.events import (
    Event,
)
from mlgym.runs.folder import checkpoint_keys, run_storage
from mlgym.runs.log import EventLog
from mlgym.runs.records import Job
from mlgym.runs.state import RunState


class Journal:
    def __init__(self, folder: Path, log: EventLog, state: RunState) -> None:
        self.folder, self.log, self.state = folder, log, state
        self.listeners: list[Callable[[Event], None]] = []
        self._uses = checkpoint_keys(state.all_jobs.values())
        self._storage: StorageConnector | None = None

    @property
    def storage(self) -> StorageConnector:
        self._storage = self._storage or run_storage(self.folder.resolve(), self.state)
        return self._storage

    def record(self, *events: Event) -> None:
        for event in self.log.append(*events):
            jobs = [self.state.all_jobs[job] for job in _jobs_with_changed_files(event)]
            before = checkpoint_keys(jobs)
            self.state.apply(event)
            if jobs:
                self._uses.update(checkpoint_keys(jobs))
                self._uses.subtract(before)
                if event["type"] != "start":  # its worker may by now have written those very files again
                    self._delete([key for key in before if not self._uses[key]])
            if event["type"] == "done" and self.state.launches[-1]["storage"]:
                # A pulled run's copy of these files would be read first, and may be the damage that was just mended.
                for key in (event["weights"], event["predictions"]):
                    (self.folder / key).unlink(missing_ok=True)
            for listener in self.listeners:
                listener(event)

    def tidy(self, spent: Callable[[Job], bool]) -> None:
        """With no stack training: delete the last states of `spent` jobs, and any file whose event was never logged."""
        needed = set(checkpoint_keys(job for job in self.state.all_jobs.values() if not spent(job)))
        needed |= {key for job in self.state.all_jobs.values() for key in job.kept.values()}
        self._delete([key for key in self.storage.list("checkpoints/") if key not in needed and is_ours(key)])

    def _delete(self, keys: list[str]) -> None:
        if keys:
            self.log.sync()  # the event that replaces a file must be on disk before the file goes
        for key in keys:
            self.storage.delete(key)


def _jobs_with_changed_files(event: Event) -> set[str]:
    if event["type"] == "keep":
        return {*event["jobs"], *(job for job, _ in event["released"])}
    if event["type"] == "start" or event["type"] == "checkpoint" or event["type"] == "done":
        return set(event["jobs"])
    return set()


def is_ours(key: str) -> bool:
    """The folder may have been in use for something else, with checkpoints of its own."""
    return re.fullmatch(r"checkpoints/[0-9a-f]{16}\.safetensors", key) is not None
