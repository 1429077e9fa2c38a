"""Groups jobs into stacks. The choice follows from sizes, never from timings, so the same run packs the same way."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

from mlgym.backends.work_item import WorkItem
from mlgym.core.events import StackEvent
from mlgym.core.job_config import has_epochs
from mlgym.planning.capacity import Capacity
from mlgym.planning.plan import Plan, UserFailure
from mlgym.planning.queues import QueuePlanner
from mlgym.planning.stack_policy import StackDecision, StackPolicy
from mlgym.runs.records import Job
from mlgym.runs.state import RunState, position

SECONDS_PER_WORKER = 0.25  # less work than this does not repay starting one
SECONDS_PER_STEP = 2.5e-4  # of Python, for a whole stack
SECONDS_PER_THREAD = 1e-3  # of one step


@dataclass(frozen=True)
class PlannedStack:
    jobs: list[Job]
    threads: int = 1
    stackable: bool = False
    reason: str | None = None  # why its one job trains alone
    in_turn: bool = False  # its jobs have no epochs, and train one after another


class Packer:
    def __init__(
        self, plan: Plan, capacity: Capacity, stacking: bool, plain: bool = False, is_local: bool = True
    ) -> None:
        self.plan, self.capacity, self.stacking, self.plain = plan, capacity, stacking and not plain, plain
        why_not = "--plain was given" if plain else None if stacking else "stacking is turned off"
        # Other stacks round otherwise, and a search may then propose other trials. So it packs for the machine.
        for_cores = plan.search.proposes and capacity.device == "cpu" and capacity.processes == 1 and is_local
        self.slots = capacity.cores if for_cores else capacity.slots
        self.policy = StackPolicy(
            plan, replace(capacity, devices=["cpu"] * self.slots) if for_cores else capacity, why_not
        )
        self.queues = QueuePlanner(plan, capacity.slots)
        self.trial_errors: dict[str, list[Job]] = {}

    def pack(
        self, jobs: list[Job], state: RunState, keep: bool = True
    ) -> tuple[list[PlannedStack], dict[str, list[Job]]]:
        """The stacks, and the jobs that have failed already, by their error. With `keep`, recorded stacks stay."""
        groups, recorded, failed = defaultdict(list), defaultdict(list), defaultdict(list)
        keys = {config: self.policy.key(config) for config in {job.config for job in jobs if self._has_epochs(job)}}
        in_turn = []
        for job in jobs:
            try:
                layout = self.plan.spec(job).fitted.layout
            except UserFailure as failure:
                failed[str(failure)].append(job)
                continue
            if job.config not in keys:
                in_turn.append(job)
                continue
            last = None if job.stack is None else state.stacks[job.stack]
            # A search that drops trials packs the survivors anew, so that its stacks stay full.
            if keep and last and (last["until"] >= job.epochs or not self.plan.search.drops_trials):
                recorded[last["stack"]].append(job)
            else:
                start = position(job.checkpoints[-1]) if job.checkpoints else None
                # A member stops by itself at its config's last epoch, but not at a rung.
                rung = job.epochs if job.epochs < self.plan.configs[job.config].job_config["epochs"] else None
                groups[(keys[job.config], layout), rung, start].append(job)
        decisions = [found for (key, *_), alike in groups.items() for found in self.policy.decisions(key, alike)]
        queues = self.queues.queues(in_turn)
        self.plan.raise_problems()
        for decision in decisions:
            if decision.error:
                self.trial_errors.setdefault(decision.error, []).extend(decision.jobs)
        stacks = [self.as_recorded(state.stacks[number], members) for number, members in recorded.items()]
        stacks += self._divide(decisions)
        threads = self.capacity.threads(min(self.capacity.slots, len(stacks) + len(queues)))
        return stacks + [PlannedStack(queue, threads, in_turn=True) for queue in queues], failed

    def _has_epochs(self, job: Job) -> bool:
        return has_epochs(self.plan.configs[job.config].job_config)

    def as_recorded(self, stack: StackEvent, jobs: list[Job]) -> PlannedStack:
        order = {job: index for index, job in enumerate(stack["jobs"])}
        threads = min(stack["threads"], self.capacity.cores)
        jobs = sorted(jobs, key=lambda job: order[job.id])
        return PlannedStack(jobs, threads, stack["stackable"], stack["reason"], not self._has_epochs(jobs[0]))

    def fast_paths(self, stack: PlannedStack) -> dict[str, str]:
        """Those that a stack can expect, from a few steps of two of its jobs."""
        jobs, plan = list(dict.fromkeys([stack.jobs[0], stack.jobs[-1]])), self.plan
        specs = list(map(plan.spec, jobs))
        item = WorkItem(0, specs, 0, False, 1, plan.study.base, plan.storage, {}, None, self.plain, stack.reason)
        return self.policy.backend(jobs[0]).fast_paths(item, plan.source(jobs[0]).data)

    def _divide(self, decisions: list[StackDecision]) -> list[PlannedStack]:
        work = list(map(self._seconds, decisions))
        workers = max(1, min(self.slots, int(sum(work) / SECONDS_PER_WORKER)))
        sized = []
        for decision, seconds in zip(decisions, work, strict=True):
            share = max(1, round(workers * seconds / sum(work)))
            parts = _cut(sorted(decision.jobs, key=self._place), share, decision.largest)
            for part in parts:
                reason = decision.reason or ("there is a free worker for it" if len(part) == 1 else None)
                threads = int(len(part) * decision.trial.seconds / SECONDS_PER_THREAD)
                sized.append((seconds / len(parts), PlannedStack(part, threads, decision.stackable, reason)))
        most = self.capacity.threads(min(self.slots, len(sized)))
        # The longest go first, so that the workers finish together. A worker holds one dataset at a time.
        sized.sort(key=lambda item: (self.plan.configs[item[1].jobs[0].config].experiment, -item[0]))
        return [replace(stack, threads=max(1, min(most, stack.threads))) for _, stack in sized]

    def _seconds(self, decision: StackDecision) -> float:
        steps = sum(job.epochs * self._sizes(job)["train"] for job in decision.jobs) / decision.trial.rows
        return steps * (decision.trial.seconds + SECONDS_PER_STEP / min(len(decision.jobs), decision.largest))

    def _place(self, job: Job) -> tuple[float, ...]:
        """Neighbours with the same rows share their batches, and those with equally many share their steps."""
        sizes = self._sizes(job)
        return -sizes["train"], sizes["val"], job.fold, job.seed, job.epochs, *self.policy.numbers(job)

    def _sizes(self, job: Job) -> dict[str, int]:
        return self.plan.experiments[self.plan.configs[job.config].experiment].folds[job.fold]["sizes"]


def _cut(jobs: list[Job], workers: int, largest: int) -> list[list[Job]]:
    """Equal parts, as many for each worker. Somewhat smaller ones are worth it if then each shares one batch."""
    fewest = min(len(jobs), workers * math.ceil(len(jobs) / largest / workers))
    cuts = (
        [jobs[index * len(jobs) // count : (index + 1) * len(jobs) // count] for index in range(count)]
        for count in range(fewest, min(len(jobs), fewest * 3 // 2, fewest + 8 * workers) + 1, workers)
    )
    return max(cuts, key=lambda parts: all(len({(job.fold, job.seed) for job in part}) == 1 for part in parts))
