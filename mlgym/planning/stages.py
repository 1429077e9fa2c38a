"""What to train next. Each stage follows from the results of those before it, so a warm start finds its way back."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from mlgym.core.events import DropEvent
from mlgym.planning.plan import Plan
from mlgym.runs.selection import jobs_by_algorithm, rank, winner
from mlgym.runs.state import Job, RunState


def trials(plan: Plan, epochs: int | None = None) -> list[Job]:
    return [
        job
        for config in plan.configs.values()
        for fold, about in enumerate(plan.experiments[config.experiment].folds)
        if about["role"] == "trial"
        for job in plan.jobs(config.id, fold, epochs)
    ]


def rungs(plan: Plan) -> list[int]:
    return plan.search.rungs(max(config.job_config["epochs"] for config in plan.configs.values()))


def stages(plan: Plan, state: RunState, record: Callable[[DropEvent], None]) -> Iterator[list[Job]]:
    """The caller trains each stage's jobs before it asks for the next."""
    *early, last = rungs(plan)
    alive = trials(plan)
    for rung in early:
        yield [replace(job, epochs=min(rung, job.epochs)) for job in alive]
        survivors = _survivors(state, [state.jobs[job.id] for job in alive], rung, plan.search.factor or 1)
        if dropped := [job.id for job in alive if job.id not in survivors]:
            record({"type": "drop", "jobs": dropped})
        alive = [job for job in alive if job.id in survivors]
    yield [replace(job, epochs=min(last, job.epochs)) for job in alive]
    yield [
        job
        for (experiment, _), jobs in jobs_by_algorithm(state).items()
        for fold, about in enumerate(plan.experiments[experiment].folds)
        if about["role"] != "trial" and (config := winner(state, jobs, about["outer"]))
        for job in plan.jobs(config, fold)
    ]


def _survivors(state: RunState, jobs: list[Job], rung: int, factor: int) -> set[str]:
    def best_so_far(job: Job) -> float:
        """Only up to the rung: after a warm start, the history may already go further."""
        values = job.history.curve(state.select)[:rung]
        values = values[np.isfinite(values)]
        if not job.result or not len(values):
            return math.nan
        return float(values.max() if state.higher_is_better(state.select) else values.min())

    races = defaultdict(list)
    for job in jobs:
        config = state.configs[job.config]
        races[config.experiment, config.algorithm, job.outer].append(job)
    survivors = set()
    for race in races.values():
        places = math.ceil(len({job.config for job in race}) / factor)
        ahead = {config for config, _ in rank(state, race, best_so_far)[:places]}
        survivors |= {job.id for job in race if job.config in ahead}
    return survivors


def total_epochs(plan: Plan) -> int:
    """Over all jobs of all stages, if none stops early."""
    steps, total = rungs(plan), 0
    sizes = Counter((config.experiment, config.algorithm) for config in plan.configs.values())
    epochs = {(config.experiment, config.algorithm): 0.0 for config in plan.configs.values()}
    example = {}
    for config in plan.configs.values():
        contest = config.experiment, config.algorithm
        epochs[contest] += config.job_config["epochs"] / sizes[contest]
        example[contest] = config.id
    for contest, alive in sizes.items():
        per_trial_fold = 0.0
        for before, rung in zip([0, *steps], steps, strict=False):
            per_trial_fold += alive * max(0, min(rung, epochs[contest]) - before)
            alive = math.ceil(alive / (plan.search.factor or 1))
        for fold, about in enumerate(plan.experiments[contest[0]].folds):
            repeats = len(plan.jobs(example[contest], fold))
            total += round(repeats * (per_trial_fold if about["role"] == "trial" else epochs[contest]))
    return total
