"""Groups jobs into stacks. The choice follows from sizes, never from timings, so the same run packs the same way."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

from mlgym.planning.capacity import Capacity
from mlgym.planning.plan import Plan, UserFailure
from mlgym.planning.stack_policy import StackDecision, StackPolicy
from mlgym.runs.log import Event
from mlgym.runs.state import Job, RunState, position

SECONDS_PER_WORKER = 0.25  # less work than this does not repay starting one
SECONDS_PER_STEP = 2.5e-4  # of Python, for a whole stack
SECONDS_PER_THREAD = 1e-3  # of one step


@dataclass(frozen=True)
class PlannedStack:
    jobs: list[Job]
    threads: int = 1
    stackable: bool = False
    reason: str | None = None  # why its one job trains alone


class Packer:
    def __init__(self, plan: Plan, capacity: Capacity, stacking: bool, plain: bool = False) -> None:
        self.plan, self.capacity, self.stacking, self.plain = plan, capacity, stacking and not plain, plain
        self.policy = StackPolicy(plan, capacity.device, self.stacking)

    def pack(
        self, jobs: list[Job], state: RunState, keep: bool = True
    ) -> tuple[list[PlannedStack], dict[str, list[Job]]]:
        """The stacks, and the jobs that have failed already, by their error. With `keep`, recorded stacks stay."""
        groups, recorded, failed = defaultdict(list), defaultdict(list), defaultdict(list)
        keys = {
            config: self.plan.digests.stack_key(self.plan.configs[config].job_config)
            for config in {j.config for j in jobs}
        }
        for job in jobs:
            try:
                shape = self.plan.spec(job).fitted.shapes[-1]
            except UserFailure as failure:
                failed[str(failure)].append(job)
                continue
            last = None if job.stack is None else state.stacks[job.stack]
            if keep and last and (last["until"] == job.epochs or not self.plan.search.factor):  # halving repacks
                recorded[last["stack"], job.epochs].append(job)
            else:
                start = position(job.checkpoints[-1]) if job.checkpoints else None
                groups[(keys[job.config], shape), job.epochs, start].append(job)
        decisions = {group: self.policy.decision(group[0], own) for group, own in groups.items()}
        self.plan.raise_problems()
        stacks = [self.as_recorded(state.stacks[number], own) for (number, _), own in recorded.items()]
        return stacks + self._divide([(own, decisions[group]) for group, own in groups.items()]), failed

    def as_recorded(self, stack: Event, jobs: list[Job]) -> PlannedStack:
        order = {job: index for index, job in enumerate(stack["jobs"])}
        threads = min(stack["threads"], self.capacity.cores)
        return PlannedStack(sorted(jobs, key=lambda job: order[job.id]), threads, stack["stackable"], stack["reason"])

    def _divide(self, groups: list[tuple[list[Job], StackDecision]]) -> list[PlannedStack]:
        def seconds(jobs: list[Job], decision: StackDecision) -> float:
            steps = sum(job.epochs * self._sizes(job)["train"] for job in jobs) / decision.cost.rows
            return steps * (decision.cost.seconds + SECONDS_PER_STEP / min(len(jobs), decision.largest))

        work = [seconds(jobs, decision) for jobs, decision in groups]
        workers = max(1, min(self.capacity.slots, int(sum(work) / SECONDS_PER_WORKER)))
        sized = []
        for (jobs, decision), own in zip(groups, work, strict=True):
            # Neighbours with the same rows share their batches, and those with equally many share their steps.
            jobs = sorted(jobs, key=lambda j: (-self._sizes(j)["train"], self._sizes(j)["val"], j.fold, j.seed))
            share = max(1, round(workers * own / sum(work)))
            parts = _cut(jobs, share, decision.largest)
            for part in parts:
                reason = decision.reason or ("there is a free worker for it" if len(part) == 1 else None)
                threads = int(len(part) * decision.cost.seconds / SECONDS_PER_THREAD)
                sized.append((own / len(parts), PlannedStack(part, threads, decision.stackable, reason)))
        most = max(1, self.capacity.cores // max(1, min(self.capacity.slots, len(sized))))
        # The longest go first, so that the workers finish together. A worker holds one dataset at a time.
        sized.sort(key=lambda item: (self.plan.configs[item[1].jobs[0].config].experiment, -item[0]))
        return [replace(stack, threads=max(1, min(most, stack.threads))) for _, stack in sized]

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
