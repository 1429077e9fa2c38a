"""Which earlier work in the run folder a launch must not reuse."""

from collections.abc import Collection
from functools import cache
from pathlib import Path

from mlgym.core.events import DiscardEvent, NoteEvent
from mlgym.runs.damage import damage_of
from mlgym.runs.folder import storage_with
from mlgym.runs.records import Job
from mlgym.runs.state import RunState

Events = list[DiscardEvent | NoteEvent]


def discards(folder: Path, past: RunState, configs: Collection[str], plain: bool, resumed: bool) -> Events:
    """The events that set such work aside and tell the user why. `configs` are those of the new plan."""
    jobs = [job for job in past.all_jobs.values() if job.config in configs]
    events: Events = []
    fast = [job for job in jobs if (len(job.history) or job.checkpoints) and not job.plain]
    if plain and fast and resumed:
        text = f"What {_count(fast)} trained without --plain is kept. `mlgym run --plain` trains it again."
        events.append({"type": "note", "text": text})
    elif plain and fast:
        events += _discard(fast, f"Training {_count(fast)} again, which ran without --plain.", restart=True)
        jobs = [job for job in jobs if job.plain]
    return events + _with_damaged_files(folder, past, jobs)


def _with_damaged_files(folder: Path, past: RunState, jobs: list[Job]) -> Events:
    """Weights and predictions follow from the last checkpoint. Kept epochs and frozen weights need training."""
    damage_in = cache(lambda key: key and damage_of(storage_with(folder, past, key), key))  # a stack shares its files
    damaged: dict[tuple[str, bool], list[Job]] = {}
    for job in jobs:
        result = job.last_result
        if damage := next(filter(None, map(damage_in, [*job.kept.values(), *sorted(job.frozen)])), None):
            damaged.setdefault((damage, True), []).append(job)
        elif result and (damage := damage_in(result.weights) or damage_in(result.predictions)):
            damaged.setdefault((damage, False), []).append(job)
    events: Events = []
    for (damage, restart), group in damaged.items():
        events += _discard(group, f"{damage} It is made again for {_count(group)}.", restart)
    return events


def _discard(jobs: list[Job], why: str, restart: bool) -> Events:
    return [{"type": "discard", "jobs": [job.id for job in jobs], "restart": restart}, {"type": "note", "text": why}]


def _count(jobs: list[Job]) -> str:
    return f"{len(jobs):,} job{'' if len(jobs) == 1 else 's'}"
