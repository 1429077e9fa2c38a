"""One launch of a study into a run folder, from the plan to the last event."""

import os
import shlex
import shutil
import signal
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import torch

from datastack import StorageConnector, default_storage, open_storage
from mlgym.config.problems import NOWHERE, refuse
from mlgym.config.schema import directions
from mlgym.config.study import Study
from mlgym.errors import InputError, MLgymError
from mlgym.execution.coordinator import Coordinator
from mlgym.execution.gym import Gym
from mlgym.execution.journal import Journal
from mlgym.execution.options import Options
from mlgym.execution.progress import Display
from mlgym.execution.runner import cpu_settings
from mlgym.planning import overview
from mlgym.planning.packing import Packer
from mlgym.planning.plan import Plan
from mlgym.planning.stages import rungs, total_epochs, trials
from mlgym.remote.links import Board
from mlgym.remote.push import pushing
from mlgym.runs import provenance
from mlgym.runs.events import FORMAT, LOG_NAME, Event, EventLog
from mlgym.runs.state import RunState


class Launch:
    """Making one finds every mistake, and writes nothing."""

    def __init__(self, study: Study, folder: Path, gym: Gym, options: Options, past: RunState, resumed: bool) -> None:
        self.folder, self.gym, self.options, self.past = folder, gym, options, past
        self.notes: list[str] = []
        for url in options.log_to:
            Board.parse(url)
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
            capacity = gym.capacity()
            self.packer = Packer(self.plan, capacity, options.stack and capacity.processes == 1)
            self.keep_stacks = not past.launches or past.launches[-1]["settings"]["stack"] == self.packer.stacking
            first = trials(self.plan, rungs(self.plan)[0])
            self.jobs = [replace(past.all_jobs.get(job.id, job), epochs=job.epochs) for job in first]
            self.stacks, self.failed = self.packer.pack([j for j in self.jobs if not j.result], past, self.keep_stacks)

    def overview(self, detailed: bool) -> str:
        capacity = self.packer.capacity
        lines = [overview.headline(self.plan, self.jobs, self.stacks, capacity.device, capacity.slots)]
        lines += [f"{capacity.processes} processes share each batch."] if capacity.processes > 1 else []
        lines += overview.reasons(self.stacks) if detailed or len(self.jobs) > 1 else []
        return "\n".join(lines + (overview.details(self.plan, self.stacks, self.failed) if detailed else []))

    def run(self, work: Callable[[Coordinator], bool] | None = None) -> None:
        """Train all stages, or do other `work`. When interrupted, it checkpoints and raises KeyboardInterrupt."""
        with ExitStack() as stack:
            log = stack.enter_context(EventLog(self.folder))
            # The plan was made before the folder was locked.
            state = self.past if log.next_seq == self.past.next_seq else RunState(log.past)
            state.live, log.past = True, []
            journal = Journal(self.folder, log, state)
            display = stack.enter_context(Display(state, self.options.quiet))
            journal.listeners.append(display)
            self._copy_code()
            journal.record(self._launch_event(state), self._plan_event())
            journal.record(*({"type": "note", "text": text} for text in self.notes))
            if not work:
                display.say(self.overview(detailed=False))
            if self.options.log_to:
                stack.enter_context(pushing(self.folder, self.options.log_to, display.say))
            stop = stack.enter_context(_stop_on_signals())
            stack.enter_context(cpu_settings(threads=1))
            coordinator = Coordinator(self.plan, self.packer, self.gym, journal, stop.is_set)
            resume = f"To go on: mlgym resume {shlex.quote(str(self.folder))}"
            resume += f" --cluster {shlex.quote(self.options.cluster)}" if isinstance(self.options.cluster, str) else ""
            try:
                finished = work(coordinator) if work else coordinator.run(self.keep_stacks)
            except BaseException as error:
                self.gym.close()
                with suppress(MLgymError):
                    journal.record({"type": "end", "status": "interrupted"})
                if type(error) is MLgymError:
                    raise MLgymError(f"{error}\n{resume}") from None
                raise
            self.gym.close()
            failed = any(job.error for job in state.jobs.values())
            journal.record({"type": "end", "status": "interrupted" if not finished else "failed" if failed else "done"})
            log.sync()
        if not finished:
            raise KeyboardInterrupt(f"Stopped. {resume}")

    def rerun(self, stacks: list[Event]) -> None:
        """Train recorded stacks from the start, into this launch's own folder, and leave the past one as it is."""
        recorded = self.past.all_jobs
        jobs = [[recorded[job] for job in stack["jobs"] if job in self.past.jobs] for stack in stacks]
        self.past, self.storage_url = RunState(), None if self.options.cluster is None else self.storage_url

        def work(coordinator: Coordinator) -> bool:
            coordinator.announce([job for own in jobs for job in own])
            fresh = coordinator.state.jobs
            return coordinator.train(
                [self.packer.as_recorded(s, [fresh[j.id] for j in own]) for s, own in zip(stacks, jobs, strict=True)]
            )

        self.run(work)

    def _code_root(self) -> Path:
        return Path(os.path.commonpath([self.plan.study.base, *self.plan.code.sources]))

    def _copy_code(self) -> None:
        try:
            for file in self.plan.code.sources:
                copy = self.folder / "code" / self.plan.code.digest / file.relative_to(self._code_root())
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
        except OSError as error:
            raise InputError(f"Cannot write to the run folder {self.folder}: {error.strerror}.") from None

    def _launch_event(self, state: RunState) -> Event:
        study, code, capacity = self.plan.study, self.plan.code, self.packer.capacity
        gpus = [
            torch.cuda.get_device_name(name)
            for name in dict.fromkeys(capacity.devices)
            if name != "cpu" and torch.cuda.is_available() and self.options.cluster is None
        ]
        return {
            "type": "launch",
            "format": FORMAT,
            "run": state.launches[0]["run"] if state.launches else uuid.uuid4().hex[:16],
            "name": study.name,
            "config": study.written,
            "base": str(study.base),
            "base_from_here": os.path.relpath(study.base, self.folder.resolve()),
            "storage": self.storage_url,
            "settings": {
                "workers": self.options.workers if self.options.cluster is None else None,  # for this machine
                "device": self.options.device,
                "stack": self.packer.stacking,
                "processes": capacity.processes,
            },
            "code": {
                "digest": code.digest,
                "files": code.hashes,
                "base": str(study.base.relative_to(self._code_root())),
            },
            "provenance": {
                "git": provenance.git(study.base, code.sources),
                "packages": provenance.packages(),
                "hardware": provenance.hardware(capacity.cores, gpus),
            },
        }

    def _plan_event(self) -> Event:
        plan, study = self.plan, self.plan.study
        blueprints = {plan.digests.of(c.blueprint["evaluator"]): c.blueprint for c in plan.configs.values()}
        return {
            "type": "plan",
            "select": study.points[0].blueprint["select"],
            "higher_is_better": {name: up for own in blueprints.values() for name, up in directions(own).items()},
            "seeds": study.seeds,
            "total_epochs": total_epochs(plan),
            "study": {
                "plugins": [os.path.relpath(study.base / name, study.base) for name in study.plugins],
                "inputs": study.inputs,
                "search": study.search,
                "checkpoint_seconds": study.checkpoint_seconds,
            },
            "experiments": [vars(experiment) for experiment in plan.experiments.values()],
            "configs": [vars(config) for config in plan.configs.values()],
        }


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
