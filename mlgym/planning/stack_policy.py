"""Decides for a group of like jobs whether they stack, and how many at a time. Sizes decide, never timings."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass

from mlgym.backends.torch.member import Member
from mlgym.backends.torch.probe import Cost, small_member, try_alone, why_alone
from mlgym.config.schema import NODE_LISTS, NODES
from mlgym.planning.plan import Plan, UserFailure
from mlgym.runs.state import Job

STACK_BYTES = {"cpu": 20 << 20, "cuda": 4 << 30}  # on a CPU, a larger stack falls out of the cache
LARGEST_STACK = {"cpu": 128, "cuda": 1024}
LONGEST_CPU_STEP = 7e-4  # seconds; stacking saves Python's share of a step, which past this is too little

_IN_A_STEP = ["model", *(key for key in (*NODES, *NODE_LISTS) if key != "validation")]


@dataclass(frozen=True)
class StackDecision:
    cost: Cost
    largest: int = 1
    stackable: bool = False
    reason: str | None = None  # why they train alone


class StackPolicy:
    def __init__(self, plan: Plan, device: str, stacking: bool) -> None:
        self.plan, self.device, self.stacking = plan, device, stacking
        self._costs: dict[Hashable, Cost | None] = {}
        self._reasons: dict[Hashable, str | None] = {}
        self._built: set[tuple[str, ...]] = set()

    def decision(self, key: Hashable, jobs: list[Job]) -> StackDecision:
        if key not in self._costs:
            self._costs[key] = self._try(jobs)
        if (cost := self._costs[key]) is None:  # each of them will fail, or not, on its own
            return StackDecision(Cost(0, 0, 1, False), reason="a trial step raised an error")
        if not self.stacking:
            return StackDecision(cost, reason="stacking is turned off")
        largest = min(STACK_BYTES[self.device] // max(1, cost.memory), LARGEST_STACK[self.device])
        reason = None
        if len(jobs) == 1:
            reason = "no other job has the same architecture, data and settings"
        elif largest < 2 or (self.device == "cpu" and cost.seconds > LONGEST_CPU_STEP):
            reason = "a model of this size is no faster in a stack"
        if reason and self.device == "cpu":  # on a GPU, a stack of one still has its CUDA graph
            return StackDecision(cost, reason=reason)
        fault = self._fault(key, jobs)
        return StackDecision(cost, 1 if fault or reason else largest, not fault, fault or reason)

    def _fault(self, key: Hashable, jobs: list[Job]) -> str | None:
        if (key, len(jobs) > 1) not in self._reasons:
            first = jobs[0]
            unlike = max(reversed(jobs), key=lambda job: (job.seed != first.seed, job.fold != first.fold))
            specs = [self.plan.spec(job) for job in [first, unlike][: len(jobs)]]
            self._reasons[key, len(jobs) > 1] = why_alone(specs, self.plan.batch_source(first), self.plan.study.base)
        return self._reasons[key, len(jobs) > 1]

    def _try(self, jobs: list[Job]) -> Cost | None:
        """One step of one job. None when it fails."""
        plan, spec, cost = self.plan, self.plan.spec(jobs[0]), None
        with suppress(UserFailure), plan.blaming(spec.job_config, *_IN_A_STEP):
            member = small_member(spec, plan.batch_source(jobs[0]), plan.study.base)
            cost = try_alone(member)
            for config in dict.fromkeys(job.config for job in jobs):
                self._build_own_parts(member, config)
        return cost

    def _build_own_parts(self, member: Member, config: str) -> None:
        """What the members of a stack set differently may be wrong in just one of them."""
        job_config = self.plan.configs[config].job_config
        for names in (("optimizer", "scheduler"), ("loss",), ("early_stopping",)):
            variant = tuple(self.plan.digests.of(job_config[name]) for name in names)
            if variant in self._built or not job_config[names[0]]:
                continue
            self._built.add(variant)
            with suppress(UserFailure), self.plan.blaming(job_config, *names):
                if names[0] == "optimizer":
                    member.build_optimizers(job_config, member.builder)
                else:
                    member.builder.build(job_config[names[0]])
