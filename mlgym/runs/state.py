"""A run as its events tell it. Results, the board and warm starts all read this."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, cast

from mlgym.core.errors import InputError
from mlgym.core.events import (
    CheckpointEvent,
    CleanEvent,
    ConfigsEvent,
    DiscardEvent,
    DoneEvent,
    DropEvent,
    EndEvent,
    EpochEvent,
    Event,
    FailedEvent,
    FrozenEvent,
    JobsEvent,
    KeepEvent,
    LaunchEvent,
    NoteEvent,
    PlanEvent,
    ProgressEvent,
    ReadsEvent,
    ScoresEvent,
    StackEvent,
    StartEvent,
)
from mlgym.core.garbage import collector_paused
from mlgym.runs.history import Block, column_of
from mlgym.runs.log import FORMAT, MALFORMED, damaged_log, has_writer, read_events
from mlgym.runs.measures import EpochMeasures, Measures, changed, without
from mlgym.runs.records import Config, Experiment, Job, Result

Status = Literal["done", "failed", "running", "interrupted", "queued"]


def position(event: StartEvent | CheckpointEvent) -> tuple[int, int]:
    """The completed epochs, and the completed batches after them, of a start or a checkpoint."""
    return event["epoch"], event.get("batch", 0)


class RunState:
    def __init__(self, events: Iterable[Event] = (), live: bool = False) -> None:
        self.live = live  # whether its writer is still at work
        self.launches: list[LaunchEvent] = []
        self.ended: EndEvent | None = None
        self.plan = cast(PlanEvent, {})  # empty until the first plan event
        self.experiments: dict[str, Experiment] = {}
        self.configs: dict[str, Config] = {}
        self.added_configs: set[str] = set()  # in any launch
        self.may_add_configs = False  # so no winner is final, even while all jobs are done
        self.jobs: dict[str, Job] = {}  # those of the current plan
        self.all_jobs: dict[str, Job] = {}  # with those that an earlier config asked for
        self.reads: list[tuple[dict[str, Config], dict[str, str]]] = []  # by user code, with the configs of that time
        self.stacks: dict[int, StackEvent] = {}
        self.progress: dict[int, ProgressEvent] = {}  # by stack, within a long epoch
        self.notes: list[NoteEvent] = []  # since the sweep was last replaced by a wholly different one
        self.seconds = 0.0  # wall time, over all launches
        self.time = 0.0
        self.training_since: float | None = None  # the first start of this launch
        self.launch_epochs = 0  # trained in this launch, over all jobs
        self.next_seq = 0
        self._blocks: dict[int, Block] = {}
        for event in events:
            self.apply(event)

    @classmethod
    def read(cls, folder: Path) -> "RunState":
        with collector_paused():
            events, state = read_events(folder)[0], cls(live=has_writer(folder))
            for line, event in enumerate(events):
                try:
                    if event["seq"] != line:
                        raise ValueError("a line is missing")
                    state.apply(event)
                except MALFORMED:
                    raise damaged_log(folder, f"at line {line + 1}") from None
        return state

    @property
    def select(self) -> str:
        return self.plan.get("select", "val/loss")

    def higher_is_better(self, metric: str) -> bool:
        return self.plan.get("higher_is_better", {}).get(metric.rpartition("/")[2], False)

    def params(self, job: Job) -> dict[str, Any]:
        """The swept values that set the job apart."""
        params = self.configs[job.config].params
        return {"seed": job.seed, **params} if len(self.plan["seeds"]) > 1 else params

    def status(self, job: Job) -> Status:
        if job.result:
            return "done"
        if job.error:
            return "failed"
        if not job.started:
            return "queued"
        if self.live and not self.ended:
            return "running" if job.launch == len(self.launches) else "queued"
        return "interrupted"

    def apply(self, event: Event) -> None:
        if event["type"] not in ("launch", "clean"):
            self.seconds += max(0.0, event["time"] - self.time)
        self.time, self.next_seq = event["time"], event["seq"] + 1
        getattr(self, f"_on_{event['type']}")(event)

    def discard(self, event: DiscardEvent) -> None:
        """A launch calls this as it plans, before it logs the event. Applying it twice changes nothing."""
        for job in self._named(event["jobs"]):
            job.last_result = None
            if event["restart"]:
                job.history.rewind(0)
                job.checkpoints, job.kept, job.files, job.stack = [], {}, {}, None
                job.frozen = set()

    def _named(self, jobs: list[str]) -> list[Job]:
        return [self.all_jobs[job] for job in jobs]

    def _on_launch(self, event: LaunchEvent) -> None:
        if event["format"] > FORMAT:
            raise InputError(
                f"This run folder has format {event['format']}, and this MLgym reads {FORMAT}. Upgrade it."
            )
        self.launches.append(event)
        self.ended, self.training_since, self.launch_epochs = None, None, 0
        self.progress.clear()

    def _on_plan(self, event: PlanEvent) -> None:
        self.plan = event
        if self.configs and not any(item["id"] in self.configs for item in event["configs"]):
            self.notes = []
        self.experiments = {item["id"]: Experiment(**item) for item in event["experiments"]}
        self.configs = {item["id"]: Config.from_record(item) for item in event["configs"]}
        self.jobs = {}
        self.may_add_configs = any(event.get("study", {}).get(key) for key in ("space", "ensemble"))

    def _on_configs(self, event: ConfigsEvent) -> None:
        # In place, so that the reads that were logged earlier in this launch count for these too.
        self.configs.update({item["id"]: Config.from_record(item, added=True) for item in event["configs"]})
        self.added_configs.update(item["id"] for item in event["configs"])

    def _on_jobs(self, event: JobsEvent) -> None:
        for item in event["jobs"]:
            job = self.all_jobs.get(item["id"]) or Job(item["id"])
            if item.get("members", []) != job.members:
                job.last_result = None
            vars(job).update(item, dropped=False, error=None)
            self.all_jobs[job.id] = job
            self.may_add_configs &= job.role == "trial" and not job.members
            if job.config in self.configs:  # after a repair, it may be unknown
                self.jobs[job.id] = job
                self._hide_changed_metrics(job, self.configs[job.config].measures)

    def _hide_changed_metrics(self, job: Job, now: Measures) -> None:
        job.history.hidden = changed(job.epoch_measures.used, now)
        if (result := job.last_result) and (stale := changed(result.measures, now)):
            measures = {name: found for name, found in result.measures.items() if name not in stale}
            job.last_result = replace(result, metrics=without(result.metrics, stale), measures=measures)

    def _on_drop(self, event: DropEvent) -> None:
        for job in self._named(event["jobs"]):
            job.dropped = True

    def _on_stack(self, event: StackEvent) -> None:
        self.stacks[event["stack"]] = event
        for job in self._named(event["jobs"]):
            job.stack = event["stack"]

    def _on_start(self, event: StartEvent) -> None:
        self._blocks.pop(event["stack"], None)
        self.training_since = self.training_since or self.time
        plain = bool(self.launches) and self.launches[-1].get("settings", {}).get("plain", False)
        for job, epoch in zip(self._named(event["jobs"]), event["epochs"], strict=True):
            job.plain = plain and (job.plain or position(event) == (0, 0))
            job.started, job.launch, job.device = True, len(self.launches), event["device"]
            job.history.rewind(epoch)
            measures = self.configs[job.config].measures if job.config in self.configs else {}
            if position(event) == (0, 0):
                job.epoch_measures, job.history.hidden = EpochMeasures(measures), set()
            else:
                job.epoch_measures.go_on_with(measures)
            job.checkpoints = [saved for saved in job.checkpoints if position(saved) <= position(event)]
            if job.last_result and job.last_result.trained > epoch:
                job.last_result = None
            job.kept = {kept: key for kept, key in job.kept.items() if kept <= epoch}
            job.files = {logged: files for logged, files in job.files.items() if logged <= epoch}

    def _on_progress(self, event: ProgressEvent) -> None:
        self.progress[event["stack"]] = event

    def _on_epoch(self, event: EpochEvent) -> None:
        block = self._blocks.get(event["stack"])
        if block is None or block.jobs != event["jobs"] or block.next_epoch != event["epoch"]:
            block = self._blocks[event["stack"]] = Block(event["jobs"], event["epoch"])
            for column, job in enumerate(self._named(event["jobs"])):
                job.history.follow(block, column)
        block.add(event)
        for file in event.get("files", ()):
            self.all_jobs[file["job"]].files.setdefault(event["epoch"], []).append(file)
        self.launch_epochs += len(event["jobs"])
        self.progress.pop(event["stack"], None)

    def _on_checkpoint(self, event: CheckpointEvent) -> None:
        for job in self._named(event["jobs"]):
            job.checkpoints = [*job.checkpoints[-1:], event]

    def _on_keep(self, event: KeepEvent) -> None:
        if key := event["key"]:
            for job in self._named(event["jobs"]):
                job.kept[event["epoch"]] = key
        for job_id, epoch in event["released"]:
            self.all_jobs[job_id].kept.pop(epoch, None)

    def _on_frozen(self, event: FrozenEvent) -> None:
        for job in self._named(event["jobs"]):
            job.frozen.add(event["key"])

    def _on_done(self, event: DoneEvent) -> None:
        self.progress.pop(event["stack"], None)
        for column, job in enumerate(self._named(event["jobs"])):
            job.started, job.checkpoints = False, job.checkpoints[-1:]
            job.last_result = Result(
                epoch=event["epoch"][column],
                trained=event["trained"][column],
                stopped_early=event["stopped_early"][column],
                metrics=without(column_of(event["metrics"], column), job.epoch_measures.incomplete),
                measures=job.epoch_measures.complete,
                weights=event["weights"],
                predictions=event["predictions"],
                fast_paths=event.get("fast_paths", {}),
                inexact=event.get("inexact"),
                files=[file for file in event.get("files", ()) if file["job"] == job.id],
            )

    def _on_scores(self, event: ScoresEvent) -> None:
        for column, job in enumerate(self._named(event["jobs"])):
            if (result := job.last_result) and job.config in self.configs:
                measures = {name: self.configs[job.config].measures[name] for name in event["names"]}
                scores = result.metrics | column_of(event["metrics"], column)
                job.last_result = replace(result, metrics=scores, measures=result.measures | measures)

    def _on_clean(self, event: CleanEvent) -> None:
        self.discard({"type": "discard", "jobs": event["superseded"], "restart": True})
        for job in self._named(event["checkpoints"]):
            job.checkpoints = []
        for job in self.all_jobs.values():
            if job.id in event["weights"] and job.last_result:
                job.last_result = replace(job.last_result, weights=event["weights"][job.id])
                job.kept = job.kept if job.last_result.weights else {}
            job.members = [
                member | {"weights": event["weights"].get(member["job"], member["weights"])} for member in job.members
            ]

    def _on_failed(self, event: FailedEvent) -> None:
        if event["stack"] is not None:
            self.progress.pop(event["stack"], None)
        for job in self._named(event["jobs"]):
            job.error = event["error"]

    def _on_discard(self, event: DiscardEvent) -> None:
        self.discard(event)

    def _on_reads(self, event: ReadsEvent) -> None:
        self.reads.append((self.configs, event["reads"]))

    def _on_note(self, event: NoteEvent) -> None:
        self.notes.append(event)

    def _on_end(self, event: EndEvent) -> None:
        self.ended = event
        self.may_add_configs &= event["status"] == "interrupted"
        self.progress.clear()
