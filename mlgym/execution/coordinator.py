"""Trains a plan's stages on a gym. After a fault it retries or splits the stack, or fails the job."""

import sys
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from datastack import ArrayDataset
from mlgym.backends.work_item import JobSpec, MemberSpec, Position, WorkItem
from mlgym.core.errors import MLgymError
from mlgym.core.events import (
    Message,
    StackEvent,
)
from mlgym.core.job_config import component_of
from mlgym.execution.gym import Assignment, Gym
from mlgym.execution.journal import Journal
from mlgym.execution.rescoring import Rescoring
from mlgym.execution.shipping import Environment, ShippedData, pack_components, reporting_reads
from mlgym.planning.packing import Packer, PlannedStack
from mlgym.planning.plan import Plan
from mlgym.planning.queues import cut
from mlgym.planning.stages import stages
from mlgym.runs.failures import headline
from mlgym.runs.records import Job
from mlgym.runs.selection import jobs_in_use
from mlgym.runs.state import position

MAX_DEATHS = 3  # of one stack's worker, with no checkpoint in between

_SPLIT = "its stack failed"


class Coordinator:
    def __init__(self, plan: Plan, packer: Packer, gym: Gym, journal: Journal, stop_asked: Callable[[], bool]) -> None:
        self.plan, self.packer, self.gym, self.journal, self.state = plan, packer, gym, journal, journal.state
        self.stop_asked = lambda: stop_asked() or self.fatal is not None
        self.plain_jobs: set[str] = set()  # to be trained plainly, though the launch as a whole is not
        self.fatal: str | None = None
        self.assignments: deque[Assignment] = deque()
        self.stacks: dict[int, PlannedStack] = {}
        self.deaths: dict[int, int] = {}
        self.errors: dict[int | None, str] = {}
        self.other_half: dict[int, int] = {}
        study, code = plan.study, plan.code
        self.environment = Environment(study.base, study.plugins, code.hashes, sys.path, pack_components(code))

    def run(self, keep_stacks: bool) -> bool:
        """False when it was interrupted."""
        self.plan.training = True
        rescoring = Rescoring(self.plan, self.journal)
        for jobs in stages(self.plan, self.state, self.journal.record, self.journal.storage):
            members = {member["job"] for job in jobs for member in job.members}
            if not self._restore_weights([job for job in self.state.jobs.values() if job.id in members]):
                return False
            for job in jobs:
                job.members = [member | {"weights": self._weights_of(member["job"])} for member in job.members]
            self.announce(jobs)
            jobs = [self.state.jobs[job.id] for job in jobs]
            if not (
                self._restore_weights(list(filter(rescoring.needs_weights, jobs))) and self._finish(jobs, keep_stacks)
            ):
                return False
            if not rescoring.run(jobs, self.stop_asked):
                return False
        in_use = jobs_in_use(self.state)
        if not self._restore_weights([job for job in self.state.jobs.values() if job in in_use]):
            return False
        self.journal.tidy(self._is_spent)
        return True

    def _finish(self, jobs: list[Job], keep_stacks: bool) -> bool:
        stacks, failed = self.packer.pack([job for job in jobs if not job.result], self.state, keep_stacks)
        for error, failed_jobs in failed.items():
            self._fail(None, failed_jobs, error)
        return self.train(stacks)

    def _restore_weights(self, needed: list[Job]) -> bool:
        """Trains those again whose weights `mlgym clean` has deleted."""
        if not (jobs := [job for job in needed if job.result and not job.result.weights]):
            return True
        self.journal.record({"type": "discard", "jobs": [job.id for job in jobs], "restart": True})
        self._note(f"The weights that `mlgym clean` deleted are now needed for {len(jobs):,} jobs, which train again.")
        return self._finish(jobs, keep_stacks=False)

    def _weights_of(self, job: str) -> str:
        result = self.state.jobs[job].result
        return result.weights if result else ""

    def announce(self, jobs: list[Job]) -> None:
        if added := [
            config for config in dict.fromkeys(job.config for job in jobs) if config not in self.state.configs
        ]:
            self.journal.record(
                {"type": "configs", "configs": [self.plan.configs[config].record() for config in added]}
            )
        if jobs:
            self.journal.record({"type": "jobs", "jobs": [job.record() for job in jobs]})

    def train(self, stacks: list[PlannedStack]) -> bool:
        self.assignments.extend(self._assignments(stacks))
        if self.assignments:
            report = reporting_reads(self._report, self.plan.study.base)
            self.gym.train(self.environment, self.assignments, report, self.stop_asked)
        if self.fatal:
            raise MLgymError(self.fatal)
        return all(job.result or job.error for stack in stacks for job in stack.jobs)

    def _assignments(self, stacks: list[PlannedStack], unstacked: bool = False) -> list[Assignment]:
        """A warm start is exact only with the same stacks, so they are all logged before any trains."""
        numbered = dict(enumerate(stacks, max(self.state.stacks, default=-1) + 1))
        self.stacks |= numbered
        events: list[StackEvent] = [
            {
                "type": "stack",
                "stack": number,
                "until": max(job.epochs for job in stack.jobs),
                "jobs": [job.id for job in stack.jobs],
                "threads": stack.threads,
                "stackable": stack.stackable,
                "reason": stack.reason,
            }
            for number, stack in numbered.items()
        ]
        for event in events:
            if unstacked or self._goes_on_unstacked(event):
                event["unstacked"] = True
        self.journal.record(*events)
        return [self._assignment(number) for number in numbered]

    def _goes_on_unstacked(self, stack: StackEvent) -> bool:
        last = self.state.jobs[stack["jobs"][0]].stack
        before = None if last is None else self.state.stacks[last]
        return bool(before and before.get("unstacked") and before["until"] == stack["until"])

    def _assignment(self, number: int) -> Assignment:
        stack, study = self.stacks[number], self.plan.study
        keys: dict[Position, dict[str, str]] = {}
        for job in stack.jobs:
            for saved in job.checkpoints:
                keys.setdefault(position(saved), {})[job.id] = saved["key"]
        item = WorkItem(
            stack=number,
            jobs=[self._spec(job) for job in stack.jobs],
            until=max(job.epochs for job in stack.jobs),
            stackable=stack.stackable,
            threads=stack.threads,
            base=study.base,
            storage=self.journal.storage,
            checkpoints={at: by_job for at, by_job in keys.items() if len(by_job) == len(stack.jobs)},
            checkpoint_seconds=study.checkpoint_seconds,
            why_alone=stack.reason,
            plain=self.packer.plain or stack.jobs[0].id in self.plain_jobs,
        )
        source = self.plan.source(stack.jobs[0])
        rows = source.data.rows
        resident = source.data if isinstance(rows, ArrayDataset) and rows.in_memory and rows.x.dtype != object else None
        return Assignment(
            item, ShippedData(source.description["fingerprint"], source.node, self.plan.storage, resident)
        )

    def _spec(self, job: Job) -> JobSpec:
        members = []
        for member in job.members:
            trial = self.state.jobs[member["job"]]
            assert trial.result
            members.append(
                MemberSpec(self.plan.spec(trial), member["weight"], member["weights"], trial.result.predictions)
            )
        return replace(self.plan.spec(job), members=members)

    def _report(self, event: Message) -> None:
        if event["type"] == "paused":
            # It goes on later, unless the whole run is stopping.
            self.assignments.appendleft(self._assignment(event["stack"]))
        elif event["type"] == "error":
            if event["cause"] == "fatal" or event["stack"] is None:
                self.fatal = self.fatal or event["error"]
            elif not self.stop_asked():
                self._recover(event["stack"], event["cause"], event["error"])
        else:
            self.journal.record(event)
            if event["type"] == "checkpoint":
                self.deaths.pop(event["stack"], None)
            elif event["type"] == "done" and self.stacks[event["stack"]].in_turn:
                self._queue_rest(self.stacks[event["stack"]])

    def _queue_rest(self, stack: PlannedStack) -> None:
        """When little else is left, the rest is divided, so that the workers finish together."""
        if rest := [job for job in stack.jobs if not job.result and not job.error]:
            queues = cut(rest, self.packer.capacity.slots + 1 - len(self.assignments))
            self._retry([replace(stack, jobs=jobs) for jobs in queues], deaths=0)

    def _recover(self, number: int, cause: str, error: str) -> None:
        stack = self.stacks[number]
        deaths = self.deaths.get(number, 0) + (cause == "died")
        self.deaths[number] = deaths
        if cause == "died" and deaths < MAX_DEATHS:
            self._note(f"{error} Stack {number} goes on in a new one.")
            self.assignments.appendleft(self._assignment(number))
        elif stack.in_turn and cause == "died" and len(stack.jobs) > 1:
            self._retry([replace(stack, jobs=[job]) for job in stack.jobs], deaths)
        elif stack.in_turn:
            self._fail(number, stack.jobs[:1], f"Out of memory.\n{error}" if cause == "memory" else error)
            self._queue_rest(stack)
        elif cause == "unstackable" and (stack.stackable or len(stack.jobs) > 1):
            self._note(f"The jobs of stack {number} go on alone, because {error}.")
            self._retry(
                [PlannedStack([job], stack.threads, reason=error) for job in stack.jobs], deaths, unstacked=True
            )
        elif len(stack.jobs) > 1:
            self.errors[number] = summary = headline(error)
            # Halve until the jobs at fault stand alone, or fit in memory. If both halves raised the same error,
            # splitting further will not isolate it.
            if cause == "raised" and self.errors.get(self.other_half.get(number)) == summary:
                self._note(f"The jobs of stack {number} go on alone after this: {summary}")
                self._retry([PlannedStack([job], stack.threads, reason=_SPLIT) for job in stack.jobs], deaths)
            else:
                self._note(f"Stack {number} is split in two after this: {summary}")
                halves = stack.jobs[: len(stack.jobs) // 2], stack.jobs[len(stack.jobs) // 2 :]
                parts = [replace(stack, jobs=jobs, reason=_SPLIT if len(jobs) == 1 else None) for jobs in halves]
                first, second = self._retry(parts, deaths)
                self.other_half |= {first: second, second: first}
        else:
            self._fail(number, stack.jobs, f"Out of memory.\n{error}" if cause == "memory" else error)

    def _retry(self, stacks: list[PlannedStack], deaths: int, unstacked: bool = False) -> list[int]:
        assignments = self._assignments(stacks, unstacked)
        self.assignments.extendleft(reversed(assignments))
        self.deaths |= {assignment.item.stack: deaths for assignment in assignments}
        return [assignment.item.stack for assignment in assignments]

    def _fail(self, stack: int | None, jobs: list[Job], error: str) -> None:
        self.journal.record({"type": "failed", "stack": stack, "jobs": [job.id for job in jobs], "error": error})

    def _note(self, text: str) -> None:
        self.journal.record({"type": "note", "text": text})

    def _is_spent(self, job: Job) -> bool:
        if job.id not in self.state.jobs or not job.result:
            return False
        strategy = component_of(self.plan.configs[job.config].job_config["checkpointing"])
        return not strategy.trait("keeps_last_state", True)
