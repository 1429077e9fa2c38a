"""Frees the files that a run no longer needs.

New files are written first, then one event says what is given up, and only then is anything deleted. So a clean that
is killed leaves at most spare files, which the next one finds.
"""

import io
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import xxhash

from datastack import StorageConnector, open_storage
from datastack.storage.connector import PARTIAL
from mlgym.core.errors import InputError
from mlgym.core.events import CleanEvent
from mlgym.runs.damage import require_whole
from mlgym.runs.folder import checkpoint_keys, file_keys, run_storage
from mlgym.runs.log import EventLog, read_events
from mlgym.runs.member_files import members_in, read_header, with_members
from mlgym.runs.records import Job
from mlgym.runs.selection import jobs_in_use
from mlgym.runs.state import RunState

SUPERSEDED, CHECKPOINTS, LOSERS, LEFT_OVER = "superseded jobs", "checkpoints", "losers' weights", "left-over files"
_FOLDERS = ("weights", "predictions", "checkpoints", "frozen", "logs")
_OURS = re.compile(rf"({'|'.join(_FOLDERS)})/[0-9a-f]{{16}}\.\w+")  # the folder may hold files of the user's too


@dataclass
class Cleaning:
    """What a clean would do. Making it changes nothing."""

    folder: Path
    storage: StorageConnector
    next_seq: int
    event: CleanEvent
    deleted: list[str] = field(default_factory=list)
    shrunk: dict[str, list[str]] = field(default_factory=dict)  # weights files, with the jobs that stay in them
    freed: dict[str, int] = field(default_factory=lambda: defaultdict(int))  # bytes, by what they are

    @property
    def job_counts(self) -> dict[str, int]:
        losers = sum(not key for key in self.event["weights"].values())
        return {SUPERSEDED: len(self.event["superseded"]), CHECKPOINTS: len(self.event["checkpoints"]), LOSERS: losers}


def plan_cleaning(folder: Path, losers: bool = False) -> Cleaning:
    state = RunState.read(folder)
    if state.live:
        raise InputError(f"{folder} is still running, and is left as it is.")
    is_finished = bool(state.ended and state.ended["status"] != "interrupted")
    if losers and not is_finished:
        raise InputError(f"{folder} is unfinished, so it has no losers yet. Resume it, or leave out --losers.")
    # An unfinished run has not yet named the winners' jobs, or the later trials of a search.
    wanted = {*state.configs, *state.added_configs} if not is_finished else set()
    superseded = [job for job in state.all_jobs.values() if job.id not in state.jobs and job.config not in wanted]
    superseded = [job for job in superseded if _files_of([job]) and (is_finished or job.config)]
    spent = [job for job in state.jobs.values() if job.checkpoints and _has_ended(state, job)]
    in_use = jobs_in_use(state)
    beaten = [job for job in state.jobs.values() if losers and job.result and job.result.weights and job not in in_use]
    event = CleanEvent(
        type="clean",
        superseded=[job.id for job in superseded],
        checkpoints=[job.id for job in spent],
        weights={job.id: "" for job in beaten},
    )
    kinds = dict.fromkeys(_files_of(beaten), LOSERS) | dict.fromkeys(_files_of(superseded), SUPERSEDED)
    kinds |= {saved["key"]: CHECKPOINTS for job in spent for saved in job.checkpoints}
    cleaning = Cleaning(folder, _storage(folder, state), state.next_seq, event)
    state.apply({"seq": state.next_seq, "time": state.time, **event})
    _find_files(cleaning, state, kinds)
    return cleaning


def _has_ended(state: RunState, job: Job) -> bool:
    """As opposed to waiting for the next round of a search."""
    result, epochs = job.result, state.configs[job.config].job_config["epochs"]
    return bool(result and (job.dropped or result.stopped_early or result.trained >= epochs))


def _files_of(jobs: Iterable[Job]) -> set[str]:
    keys: set[str] = set()
    for job in jobs:
        logged = [file for files in job.files.values() for file in files]
        if result := job.last_result:
            keys |= {result.weights, result.predictions}
            logged += result.files
        keys |= {*checkpoint_keys([job]), *job.frozen, *(file["key"] for file in logged)}
    return keys - {""}


def _storage(folder: Path, state: RunState) -> StorageConnector:
    """A copy that went through a board has its own files. Those in the run's storage are the original's."""
    local = open_storage(folder)
    return local if any(_OURS.fullmatch(key) for key in local.list("predictions/")) else run_storage(folder, state)


def _find_files(cleaning: Cleaning, state: RunState, kinds: dict[str, str]) -> None:
    """`state` is as it will be after the clean."""
    storage, events = cleaning.storage, read_events(cleaning.folder)[0]
    needed = _files_of(state.all_jobs.values())
    needed |= {event["key"] for event in events if event["type"] == "frozen" and not event["jobs"]}  # `init_from`
    present = [key for name in _FOLDERS for key in storage.list(f"{name}/") if _OURS.fullmatch(key)]
    if storage.url != open_storage(cleaning.folder).url:  # a copy of the folder may have trained on, and stored more
        named = {key for event in events for key in file_keys(event)}
        present = [key for key in present if key in named]
    holders = defaultdict(list)
    for job in state.all_jobs.values():
        holders[job.last_result and job.last_result.weights].append(job.id)
    for key in present:
        if key in needed and not (key in holders and key in kinds):
            continue
        with storage.get(key) as file:
            size = file.seek(0, os.SEEK_END)
            if key in needed:
                require_whole(cleaning.folder, storage, key)
                file.seek(0)
                if len(members_in(header := read_header(file))) == len(holders[key]):
                    continue
                start, ranges = with_members(header, holders[key])
                size -= len(start) + sum(end - start for start, end in ranges)
                cleaning.shrunk[key] = holders[key]
        cleaning.deleted.append(key)
        cleaning.freed[kinds.get(key, LEFT_OVER)] += size


def clean(cleaning: Cleaning) -> None:
    folder, storage = cleaning.folder, cleaning.storage
    with EventLog(folder) as log:
        if log.next_seq != cleaning.next_seq:
            raise InputError(f"{folder} has changed in the meantime, so nothing was deleted. Try again.")
        event = cleaning.event.copy()
        for key, jobs in cleaning.shrunk.items():
            event["weights"] = event["weights"] | dict.fromkeys(jobs, _shrink(storage, key, jobs))
        if event["superseded"] or event["checkpoints"] or event["weights"]:
            log.append(event)
            log.sync()
        written = set(event["weights"].values())  # a killed clean may have left these very files
        for key in set(cleaning.deleted) - written:
            storage.delete(key)
        for name in _FOLDERS:
            for partial in (folder / name).glob(f"{PARTIAL}*"):
                partial.unlink()


def _shrink(storage: StorageConnector, key: str, jobs: list[str]) -> str:
    content = io.BytesIO()
    with storage.get(key) as file:
        start, ranges = with_members(read_header(file), jobs)
        origin = file.tell()
        content.write(start)
        for first, end in ranges:
            file.seek(origin + first)
            content.write(file.read(end - first))
    key = f"weights/{xxhash.xxh3_64_hexdigest(content.getbuffer())}.safetensors"
    storage.put(key, content.getvalue())
    return key
