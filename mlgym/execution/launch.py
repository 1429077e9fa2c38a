"""One launch of a study into a run folder, from the plan to the last event."""

import shlex
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from datastack import StorageConnector, default_storage, open_storage
from mlgym.backends.torch.compatibility import why_no_fast_paths
from mlgym.backends.torch.settings import cpu_settings
from mlgym.config.given import remember_given
from mlgym.config.study import Study
from mlgym.core.errors import InputError, MLgymError
from mlgym.core.events import (
    NoteEvent,
    Settings,
)
from mlgym.core.job_config import has_epochs
from mlgym.core.problems import NOWHERE, refuse
from mlgym.execution import rerun
from mlgym.execution.coordinator import Coordinator
from mlgym.execution.discards import discards
from mlgym.execution.gym import Gym
from mlgym.execution.journal import Journal
from mlgym.execution.launch_events import copy_code, launch_event, plan_event
from mlgym.execution.options import Options
from mlgym.execution.progress import Display
from mlgym.planning import overview
from mlgym.planning.capacity import Capacity
from mlgym.planning.packing import Packer
from mlgym.planning.plan import Plan
from mlgym.planning.stages import first_stage
from mlgym.runs.damage import damage_of
from mlgym.runs.folder import refuse_url
from mlgym.runs.log import LOG_NAME, EventLog
from mlgym.runs.records import Job
from mlgym.runs.state import RunState

Publisher = Callable[[Path, Callable[[str], None]], AbstractContextManager[list[str]]]
"""Follows a run folder while it trains, and gives the addresses of its boards.

It is given the folder, and a function that tells the user something.
"""


class Launch:
    """The constructor plans the run and raises for any mistake in it. Only `run` writes."""

    def __init__(
        self,
        study: Study,
        folder: Path,
        gym: Gym,
        options: Options,
        past: RunState,
        resumed: bool,
        publish: Publisher | None = None,
        reuses: bool = True,
    ) -> None:
        self.publish = publish
        self.folder, self.gym, self.options, self.past = folder, gym, options, past
        self.notes: list[str] = []
        refuse_url(folder)
        self.storage_url, storage = _storage(study, past)
        if options.cluster is not None and not self.storage_url:
            raise InputError(
                "A run on a cluster needs `storage` in its config, from its start: a place that all workers reach, "
                "such as s3://bucket/prefix, minio://host:9000/bucket or a shared folder."
            )
        with cpu_settings(threads=1):  # what is fitted must not depend on the number of cores
            self.plan = Plan(study, storage, past)
            if resumed:
                self.plan.keep_identities(past)
            capacity = _capacity(gym, past)
            self.notes += [capacity.note] if capacity.note else []
            if unsupported := why_no_fast_paths():
                self.notes.append(f"Training plainly, and more slowly: {unsupported}. `mlgym doctor` says more.")
            stacking = options.stack and capacity.processes == 1 and not unsupported
            self.packer = Packer(self.plan, capacity, stacking, options.plain, is_local=options.cluster is None)
            configs = {*self.plan.configs, *(past.added_configs if study.tree or study.ensemble else ())}
            self.discards = discards(folder, past, configs, options.plain, resumed) if reuses else []
            for event in self.discards:
                if event["type"] == "discard":
                    past.discard(event)
            self.keep_stacks = _keeps_stacks(past, self.packer.stacking)
            first = first_stage(self.plan)
            self.jobs = [replace(past.all_jobs.get(job.id, job), epochs=job.epochs) for job in first]
            self.stacks, self.failed = self.packer.pack([j for j in self.jobs if not j.result], past, self.keep_stacks)

    def overview(self, detailed: bool) -> str:
        capacity = self.packer.capacity
        lines = [overview.headline(self.plan, self.jobs, self.stacks, capacity.device, capacity.slots)]
        lines += [f"{capacity.processes} processes share each batch."] if capacity.processes > 1 else []
        lines += overview.reasons(self.stacks) if detailed or len(self.jobs) > 1 else []
        lines += self.packer.policy.notes
        if detailed:
            lines += [event["text"] for event in self.discards if event["type"] == "note"]
        return "\n".join(lines + (overview.details(self.packer, self.stacks, self.failed) if detailed else []))

    def run(self, work: Callable[[Coordinator], bool] | None = None) -> None:
        """Train all stages, or do other `work`. When interrupted, it checkpoints and raises KeyboardInterrupt."""
        with ExitStack() as stack:
            log = stack.enter_context(EventLog(self.folder))
            # The plan was made before the folder was locked.
            state = self.past if log.next_seq == self.past.next_seq else RunState.read(self.folder)
            state.live = True
            journal = Journal(self.folder, log, state)
            display = stack.enter_context(Display(state, self.options.quiet))
            journal.listeners.append(display)
            copy_code(self.plan, self.folder)
            settings, cores = self._settings(), self.packer.capacity.cores
            journal.record(
                launch_event(self.plan, self.folder, state, self.storage_url, settings, cores), plan_event(self.plan)
            )
            remember_given(state.launches[-1]["run"], self.plan.code.components)
            journal.record(*(NoteEvent(type="note", text=text) for text in self.notes), *self.discards)
            if not work:
                display.say(self.overview(detailed=False))
            boards = stack.enter_context(self.publish(self.folder, display.say)) if self.publish else []
            stop = stack.enter_context(_stop_on_signals())
            stack.enter_context(cpu_settings(threads=1))
            coordinator = Coordinator(self.plan, self.packer, self.gym, journal, stop.is_set)
            resume = f"To go on: mlgym resume {shlex.quote(str(self.folder))}"
            resume += f" --cluster {shlex.quote(self.options.cluster)}" if isinstance(self.options.cluster, str) else ""
            resume += "".join(f" --log-to {shlex.quote(url)}" for url in boards)
            try:
                journal.storage.has(LOG_NAME)  # workers wait out an outage only of a storage that has once answered
                self._copy_initial_weights(journal)
                finished = work(coordinator) if work else coordinator.run(self.keep_stacks)
            except BaseException as error:
                self.gym.close()
                with suppress(MLgymError):
                    journal.record({"type": "end", "status": "interrupted"})
                if type(error) is MLgymError:
                    raise MLgymError(f"{error}\n{resume}") from None
                raise
            self.gym.close()
            if not finished:
                journal.record({"type": "end", "status": "interrupted"})
            else:
                failed = any(job.error for job in state.jobs.values())
                journal.record({"type": "end", "status": "failed" if failed else "done"})
            log.sync()
        if not finished:
            raise KeyboardInterrupt(f"Stopped. {resume}")

    def _copy_initial_weights(self, journal: Journal) -> None:
        """From here on, the run does not need what `init_from` names."""
        for key, content in self.plan.study.initial_weights.items():
            if damage_of(journal.storage, key):
                journal.storage.put(key, content)
            journal.record({"type": "frozen", "jobs": [], "key": key})

    def rerun(self, chosen: list[Job]) -> None:
        """Train these jobs from the start into this launch's folder: in their old stacks or, if plain, alone."""
        past, self.past = self.past, RunState()
        self.storage_url = None if self.options.cluster is None else self.storage_url

        self.run(partial(rerun.alone if self.options.plain else rerun.in_their_stacks, past, chosen))

    def _settings(self) -> Settings:
        """What a warm start on this machine keeps."""
        settings: Settings = {
            "workers": self.options.workers if self.options.cluster is None else None,
            "device": self.options.device,
            "stack": self.packer.stacking,
            "plain": self.options.plain,
            "processes": self.packer.capacity.processes,
        }
        if self.packer.capacity.device == "cuda":
            settings["stack_bytes"] = self.packer.capacity.stack_bytes
        return settings


def _capacity(gym: Gym, past: RunState) -> Capacity:
    """However much memory is free now, a warm start packs its later stages as the unbroken run would have."""
    capacity = gym.capacity()
    recorded = past.launches[-1]["settings"].get("stack_bytes") if past.launches else None
    return replace(capacity, stack_bytes=recorded) if recorded else capacity


def _keeps_stacks(past: RunState, stacking: bool) -> bool:
    """Whether unfinished jobs stay in the stacks that they had, which an exact warm start needs."""
    if stacking:
        return not past.launches or past.launches[-1]["settings"]["stack"]
    jobs = [job for job in past.all_jobs.values() if job.config not in past.configs or _has_epochs(past, job)]
    stacks = (past.stacks[job.stack] for job in jobs if job.stack is not None)
    return not any(stack["stackable"] or len(stack["jobs"]) > 1 for stack in stacks)


def _has_epochs(state: RunState, job: Job) -> bool:
    return has_epochs(state.configs[job.config].job_config)


def read_past(folder: Path) -> RunState:
    return RunState.read(folder) if (folder / LOG_NAME).is_file() else RunState()


def _storage(study: Study, past: RunState) -> tuple[str | None, StorageConnector]:
    url, at = study.storage, study.where.get("storage", NOWHERE)
    if url and "://" not in url:
        url = str((study.base / Path(url).expanduser()).resolve())
    if url and url.lower().startswith("memory:"):
        raise refuse(at, "Results in memory would be lost with their process. Name a folder or a bucket.")
    storage = open_storage(url) if url else default_storage()  # first, since it refuses a URL with credentials
    if past.launches and past.launches[-1]["storage"] != url:
        before = past.launches[-1]["storage"] or "the run folder itself"
        raise refuse(at, f"This run keeps its files in {before}. To use another storage, choose another run folder.")
    return url, storage


@contextmanager
def _stop_on_signals() -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM asks for a checkpoint. A second Ctrl-C does not wait for it."""
    stop = threading.Event()

    def ask(number: int, _: object) -> None:
        if stop.is_set() and number == signal.SIGINT:
            raise KeyboardInterrupt
        stop.set()

    caught = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, ask) for number in caught}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
