"""Decides which jobs stack, and how many at a time. Trials and sizes decide, never timings."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice

from mlgym.backends.backend import StackingBackend, TrialStep, open_backend
from mlgym.backends.work_item import JobSpec
from mlgym.config.keys import NODE_LISTS, NODES
from mlgym.core.garbage import Collector
from mlgym.core.job_config import JobConfig, backend_name, dereferenced, entry, location_of
from mlgym.core.problems import Problem
from mlgym.planning.capacity import Capacity
from mlgym.planning.plan import Plan, UserFailure
from mlgym.planning.stack_keys import Numbers, Setting, StackKeys, size_class, with_number
from mlgym.runs.records import Job

CPU_CACHE_BYTES = 32 << 20  # a larger stack falls out of the cache
FEWEST_TO_SHARE = 8  # members; up to so many, sharing each kernel's call gains more than the cache does
CPU_STACK_BYTES = 96 << 20  # even for those
LARGEST_STACK = {"cpu": 128, "cuda": 1024}
LONGEST_STEP = {"cpu": 3e-3, "cuda": 0.2}  # as a trial's seconds; past this, a stack saves too little
# Past these, a CPU is quicker with one job at a time.
MOST_WEIGHT_BYTES = 1 << 20
LONGEST_CONVOLVING_STEP = 1.2e-3
ENOUGH_TO_STACK = 12  # jobs of one size; more of them would not repay padding others to it
PROBED_KINDS = 8  # the worker audits again

_IN_A_STEP = ["model", *(key for key in (*NODES, *NODE_LISTS) if key != "validation")]


@dataclass(frozen=True)
class StackDecision:
    jobs: list[Job]
    trial: TrialStep  # of the largest of them
    largest: int = 1
    stackable: bool = False
    reason: str | None = None  # why they train alone
    error: str | None = None  # of the trial


class StackPolicy:
    def __init__(self, plan: Plan, capacity: Capacity, why_not: str | None) -> None:
        self.plan, self.capacity, self.device, self.why_not = plan, capacity, capacity.device, why_not
        self.keys = StackKeys(plan.digests)
        self.notes: dict[str, None] = {}
        self._numbers: dict[str, Numbers] = {}
        self._backend: Callable[[str], StackingBackend] = cache(lambda name: open_backend(name, "cpu"))
        self._matches_somewhere = cache(self._find_match)
        self._trials: dict[Hashable, TrialStep | str] = {}
        self._reasons: dict[Hashable, str | None] = {}
        self._built: set[tuple[str, ...]] = set()
        self._collector = Collector()

    def key(self, config: str) -> Hashable:
        """Jobs with different keys never share a stack."""
        key, self._numbers[config] = self.keys.of(self.plan.configs[config].job_config)
        return key

    def numbers(self, job: Job) -> tuple[float, ...]:
        """Whole numbers first, so that sorting by this brings jobs of like sizes together."""
        values = self._numbers[job.config].values()
        return *(v for v in values if isinstance(v, int)), *(v for v in values if isinstance(v, float))

    def backend(self, job: Job) -> StackingBackend:
        return self._backend(backend_name(self.plan.configs[job.config].job_config))

    def decisions(self, key: Hashable, jobs: list[Job]) -> Iterator[StackDecision]:
        for numbers, alike in self._by_numbers(key, jobs).items():
            yield self._decision((key, numbers), alike)

    def _by_numbers(self, key: Hashable, jobs: list[Job]) -> dict[Hashable, list[Job]]:
        """A number may differ within a stack if a trial with its least and its greatest value shows so."""
        rows = [self._numbers[config] for config in dict.fromkeys(job.config for job in jobs)]
        values = {path: sorted({row[path] for row in rows if row[path]}) for path in rows[0]}
        varying = [path for path, found in values.items() if len(found) > 1 and not self.why_not]

        def grouped(free: list[Setting], ratio: int = 2) -> dict[Hashable, list[Job]]:
            groups: dict[Hashable, list[Job]] = defaultdict(list)
            for job in jobs:
                numbers = self._numbers[job.config].items()
                groups[tuple((path, size_class(v, ratio), "any") if path in free else v for path, v in numbers)].append(
                    job
                )
            return groups

        def are_large(groups: dict[Hashable, list[Job]], size: int) -> bool:
            return len(jobs) >= size * len(groups)

        if not varying or are_large(groups := grouped([]), self.capacity.slots * ENOUGH_TO_STACK):
            return grouped([])
        free = [path for path in varying if self._may_differ(key, jobs[0], path, values[path])]
        floats = [path for path in free if isinstance(values[path][0], float)]
        for groups in (grouped(floats), grouped(free)):
            if are_large(groups, ENOUGH_TO_STACK):
                return groups
        return groups if are_large(groups, ENOUGH_TO_STACK // 2) else grouped(free, ratio=4)

    def _may_differ(self, key: Hashable, job: Job, path: Setting, values: list[float]) -> bool:
        if (key, path) not in self._reasons:
            spec = self.plan.spec(job)
            ends = [replace(spec, job_config=with_number(spec.job_config, path, values[end])) for end in (0, -1)]
            self._reasons[key, path] = self._why_alone(job, ends)
        return self._reasons[key, path] is None

    def _why_alone(self, job: Job, specs: list[JobSpec]) -> str | None:
        with self._collector.after_work():
            return self.backend(job).why_alone(specs, self.plan.source(job).data, self.plan.study.base)

    def _decision(self, key: Hashable, jobs: list[Job]) -> StackDecision:
        if key not in self._trials:
            with self._collector.after_work():
                self._trials[key] = self._try(jobs)
        if isinstance(trial := self._trials[key], str):  # each of them will fail, or not, on its own
            return StackDecision(jobs, TrialStep(), reason="a trial step raised an error", error=trial)
        if self.why_not:
            return StackDecision(jobs, trial, reason=self.why_not)
        room = _room_on_cpu(trial) if self.device == "cpu" else self.capacity.stack_bytes
        largest = min(room // max(1, trial.memory), LARGEST_STACK[self.device])
        if largest < 2 or trial.seconds > LONGEST_STEP[self.device]:
            return StackDecision(jobs, trial, reason="a model of this size is no faster in a stack")
        if len(jobs) == 1:
            return StackDecision(jobs, trial, reason="no other job has the same architecture, data and settings")
        if key not in self._reasons:
            self._reasons[key] = self._why_alone(jobs[0], list(map(self.plan.spec, self._kinds(jobs))))
        fault = self._reasons[key]
        return StackDecision(jobs, trial, 1 if fault else largest, not fault, fault)

    def _kinds(self, jobs: list[Job]) -> list[Job]:
        """The first job, the one least like it, and some with other settings of the model and the loss."""
        first, digests = jobs[0], self.plan.digests
        unlike = max(reversed(jobs), key=lambda job: (job.seed != first.seed, job.fold != first.fold))
        configs = {job.config: job for job in jobs}
        by_kind = {
            tuple(digests.of(entry(self.plan.configs[config].job_config, key)) for key in ("model", "loss")): job
            for config, job in configs.items()
        }
        others = islice(by_kind.values(), 0, None, max(1, len(by_kind) // PROBED_KINDS + 1)) if len(by_kind) > 1 else ()
        return list(dict.fromkeys([first, *others, unlike]))

    def _try(self, jobs: list[Job]) -> TrialStep | str:
        """One step of the largest job, or its error."""
        job = max(jobs, key=self.numbers)
        plan, spec, trial = self.plan, self.plan.spec(job), TrialStep()
        arguments = spec, plan.source(job).data, plan.study.base
        try:
            with plan.blaming(spec.job_config, *_IN_A_STEP):
                trial = self.backend(job).try_job(*arguments)
                self.notes |= dict.fromkeys(trial.notes)
                self._check_patterns(spec.job_config, trial.unmatched)
                if len(configs := list(dict.fromkeys(other.config for other in jobs))) > 1:
                    self._check_variants(self.backend(job).check_variants(*arguments), configs)
                    self._check_initial_weights(job, jobs)
        except UserFailure as failure:
            return str(failure)
        return "" if plan.problems else trial

    def _check_patterns(self, job_config: JobConfig, unmatched: dict[str, str]) -> None:
        """An optimizer may have nothing to train in some configs. A pattern that matches in none is a mistake."""
        for pattern, hint in unmatched.items():
            if not self._matches_somewhere(pattern):
                at = location_of(job_config["optimizer"][0])
                self.plan.problems.append(Problem(at, f"No parameter matches '{pattern}'. {hint}"))

    def _find_match(self, pattern: str) -> bool:
        plan, by_network = self.plan, {}
        for config in plan.configs.values():
            if any(pattern in (dereferenced(node).get("parameters") or ()) for node in config.job_config["optimizer"]):
                entries = (
                    entry(config.job_config, key) for key in ("data", "preprocess", "model", "post_processors", "loss")
                )
                by_network[tuple(map(plan.digests.of, entries))] = plan.jobs(config.id, 0)[0]
        for job in by_network.values():
            try:
                trial = self.backend(job).try_job(plan.spec(job), plan.source(job).data, plan.study.base)
            except Exception:  # that job's own trial reports it
                return True
            if pattern not in trial.unmatched:
                return True
        return False

    def _check_initial_weights(self, tried: Job, jobs: list[Job]) -> None:
        by_source = {
            self.plan.digests.of(self.plan.configs[job.config].job_config.get("init_from")): job for job in jobs
        }
        for job in by_source.values() if len(by_source) > 1 else ():
            if job is not tried:
                self.backend(job).try_job(self.plan.spec(job), self.plan.source(job).data, self.plan.study.base)

    def _check_variants(self, build: Callable[..., None], configs: list[str]) -> None:
        """What the members of a stack set differently may be wrong in just one of them."""
        for job_config in (self.plan.configs[config].job_config for config in configs):
            for names in (("optimizer", "scheduler"), ("loss",), ("early_stopping",)):
                variant = tuple(self.plan.digests.of(entry(job_config, name)) for name in names)
                if variant not in self._built and entry(job_config, names[0]):
                    self._built.add(variant)
                    with suppress(UserFailure), self.plan.blaming(job_config, *names):
                        build(job_config, names)


def _room_on_cpu(trial: TrialStep) -> int:
    """The bytes that a stack of such jobs should take at most."""
    if trial.weight_bytes > MOST_WEIGHT_BYTES or (trial.convolves and trial.seconds > LONGEST_CONVOLVING_STEP):
        return 0
    return min(max(CPU_CACHE_BYTES, FEWEST_TO_SHARE * trial.memory), CPU_STACK_BYTES)
