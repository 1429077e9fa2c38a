"""Groups jobs into stacks. The choice follows from sizes, never from timings, so the same run packs the same way."""

import math
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace

from mlgym.config.schema import NODE_LISTS, NODES
from mlgym.execution.capacity import Capacity
from mlgym.planning.plan import Plan, UserFailure
from mlgym.planning.probe import Cost, small_member, try_alone, why_alone
from mlgym.runs.events import Event
from mlgym.runs.state import Job, RunState, position

CPU_STACK_BYTES = 32 << 20  # past this a stack falls out of the cache, and is slower than its members one by one
GPU_STACK_BYTES = 4 << 30
LARGEST_STACK = {"cpu": 128, "cuda": 1024}
SMALLEST_CPU_STACK = 4
CONVOLUTION_BYTES = 1 << 17  # a grouped convolution is slow on a CPU, and pays only for tiny images
SECONDS_PER_WORKER = 1.5  # less work than this does not repay starting one
SECONDS_PER_THREAD = 1e-3  # of one step

_IN_A_STEP = ["model", *(key for key in (*NODES, *NODE_LISTS) if key != "validation")]


@dataclass(frozen=True)
class Stack:
    jobs: list[Job]
    threads: int = 1
    stackable: bool = False
    reason: str | None = None  # why its one job trains alone


@dataclass(frozen=True)
class _Verdict:
    cost: Cost
    largest: int
    stackable: bool
    reason: str | None


class Packer:
    def __init__(self, plan: Plan, capacity: Capacity, stacking: bool) -> None:
        self.plan, self.capacity, self.stacking = plan, capacity, stacking
        self._costs: dict[Hashable, Cost | None] = {}
        self._reasons: dict[Hashable, str | None] = {}
        self._checked: set[tuple[str, ...]] = set()

    def pack(self, jobs: list[Job], state: RunState, keep: bool = True) -> tuple[list[Stack], dict[str, list[Job]]]:
        """The stacks, and the jobs that have failed already, by their error. With `keep`, recorded stacks stay."""
        groups, recorded, failed = defaultdict(list), defaultdict(list), defaultdict(list)
        keys = {
            config: self.plan.digests.stack_key(self.plan.configs[config].blueprint)
            for config in {j.config for j in jobs}
        }
        for job in jobs:
            try:
                shape = self.plan.spec(job).fitted.shapes[-1]
            except UserFailure as failure:
                failed[str(failure)].append(job)
                continue
            repacks = (
                self.plan.search.factor and job.stack is not None and state.stacks[job.stack]["until"] != job.epochs
            )
            if keep and job.stack is not None and not repacks:
                recorded[job.stack, job.epochs].append(job)
            else:
                start = position(job.checkpoints[-1]) if job.checkpoints else None
                groups[(keys[job.config], shape), job.epochs, start].append(job)
        verdicts = {group: self._judge(group[0], own) for group, own in groups.items()}
        self.plan.raise_problems()
        stacks = [self.as_recorded(state.stacks[number], own) for (number, _), own in recorded.items()]
        return stacks + self._divide([(own, verdicts[group]) for group, own in groups.items()]), failed

    def as_recorded(self, stack: Event, jobs: list[Job]) -> Stack:
        order = {job: index for index, job in enumerate(stack["jobs"])}
        threads = min(stack["threads"], self.capacity.cores)
        return Stack(sorted(jobs, key=lambda job: order[job.id]), threads, stack["stackable"], stack["reason"])

    def _judge(self, key: Hashable, jobs: list[Job]) -> _Verdict:
        cost = self._try(key, jobs)
        if cost is None:  # each of them will fail, or not, on its own
            return _Verdict(Cost(0, 0, 1, False), 1, False, "a trial step raised an error")
        on_cpu = self.capacity.device == "cpu"
        largest = (CPU_STACK_BYTES if on_cpu else GPU_STACK_BYTES) // max(1, cost.memory)
        if on_cpu and (largest < SMALLEST_CPU_STACK or (cost.convolves and cost.activations > CONVOLUTION_BYTES)):
            largest = 1
        reason = None
        if not self.stacking:
            reason = "stacking is turned off"
        elif len(jobs) == 1:
            reason = "no other job has the same architecture, data and settings"
        elif largest < 2:
            reason = "a model of this size is no faster in a stack"
        if on_cpu and reason:
            return _Verdict(cost, 1, False, reason)
        if key not in self._reasons:
            # The members should differ in all that they can.
            different = [
                jobs[0],
                max(reversed(jobs), key=lambda job: (job.seed != jobs[0].seed, job.fold != jobs[0].fold)),
            ]
            specs = [self.plan.spec(job) for job in different[: len(jobs)]]
            self._reasons[key] = why_alone(specs, self.plan.feed(jobs[0]), self.plan.study.base)
        reason = self._reasons[key] or reason
        return _Verdict(
            cost, 1 if reason else min(largest, LARGEST_STACK[self.capacity.device]), not self._reasons[key], reason
        )

    def _try(self, key: Hashable, jobs: list[Job]) -> Cost | None:
        """One step of one job, and the building of each part that the others set differently."""
        if key in self._costs:
            return self._costs[key]
        plan, self._costs[key] = self.plan, None
        spec = plan.spec(jobs[0])
        try:
            with plan.blaming(spec.blueprint, *_IN_A_STEP):
                member = small_member(spec, plan.feed(jobs[0]), plan.study.base)
                self._costs[key] = try_alone(member)
        except UserFailure:
            pass
        if self._costs[key] is None:
            return None
        for config in dict.fromkeys(job.config for job in jobs):
            blueprint = plan.configs[config].blueprint
            for names in (("optimizer", "scheduler"), ("loss",), ("early_stopping",)):
                variant = tuple(plan.digests.of(blueprint[name]) for name in names)
                if variant not in self._checked and blueprint[names[0]]:
                    self._checked.add(variant)
                    try:
                        with plan.blaming(blueprint, *names):
                            if names[0] == "optimizer":
                                member.build_optimizers(blueprint, member.builder)
                            else:
                                member.builder.build(blueprint[names[0]])
                    except UserFailure:
                        pass
        return self._costs[key]

    def _divide(self, groups: list[tuple[list[Job], _Verdict]]) -> list[Stack]:
        def seconds(jobs: list[Job], verdict: _Verdict) -> float:
            steps = sum(job.epochs * self._sizes(job)["train"] for job in jobs) / verdict.cost.rows
            return steps * (verdict.cost.seconds + 5e-4 / min(len(jobs), verdict.largest))

        work = [seconds(jobs, verdict) for jobs, verdict in groups]
        workers = max(1, min(self.capacity.slots, int(sum(work) / SECONDS_PER_WORKER)))
        sized = []
        for (jobs, verdict), own in zip(groups, work, strict=True):
            # Neighbours with the same rows share their batches, and those with equally many share their steps.
            jobs = sorted(jobs, key=lambda j: (-self._sizes(j)["train"], self._sizes(j)["val"], j.fold, j.seed))
            share = max(1, round(workers * own / sum(work)))
            count = min(len(jobs), share * math.ceil(len(jobs) / verdict.largest / share))
            for index in range(count):
                part = jobs[index * len(jobs) // count : (index + 1) * len(jobs) // count]
                reason = verdict.reason or ("there is a free worker for it" if len(part) == 1 else None)
                threads = int(len(part) * verdict.cost.seconds / SECONDS_PER_THREAD)
                sized.append((own / count, Stack(part, threads, verdict.stackable, reason)))
        most = max(1, self.capacity.cores // max(1, min(self.capacity.slots, len(sized))))
        # The longest go first, so that the workers finish together. A worker holds one dataset at a time.
        sized.sort(key=lambda item: (self.plan.configs[item[1].jobs[0].config].experiment, -item[0]))
        return [replace(stack, threads=max(1, min(most, stack.threads))) for _, stack in sized]

    def _sizes(self, job: Job) -> dict[str, int]:
        return self.plan.experiments[self.plan.configs[job.config].experiment].folds[job.fold]["sizes"]
