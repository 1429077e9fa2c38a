"""What to train next. Each stage follows from the results of those before it, so a warm start finds its way back."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from statistics import fmean

import numpy as np

from mlgym.config.schema import first_selectable
from mlgym.core.events import DropEvent
from mlgym.core.job_config import has_epochs
from mlgym.planning.plan import Plan
from mlgym.runs.selection import jobs_by_algorithm, rank, winner
from mlgym.runs.state import Job, RunState
from mlgym.search.contract import Searcher, Wave

Scope = tuple[str, str | None, int | None]
"""An experiment, an algorithm and an outer fold. Each has a searcher."""


def stages(plan: Plan, state: RunState, record: Callable[[DropEvent], None]) -> Iterator[list[Job]]:
    """The waves of all searchers side by side, and then the winners. The caller trains each before the next."""
    searchers = _searchers(plan)
    while searchers:
        waves = {scope: searcher.ask() for scope, searcher in searchers.items()}
        jobs = _jobs_of(plan, waves)
        yield jobs
        searchers = {scope: searcher for scope, searcher in searchers.items() if not waves[scope].last}
        trained = defaultdict(list)
        for job in jobs:
            trained[_scope_of(plan, job)].append(state.jobs[job.id])
        dropped: set[tuple[Scope, str]] = set()
        for scope, searcher in searchers.items():
            ranking = rank(state, trained[scope], partial(_best_score, state, waves[scope].epochs))
            dropped.update((scope, config) for config in searcher.tell(ranking))
        if dropped:
            ids = [job.id for job in state.jobs.values() if (_scope_of(plan, job), job.config) in dropped]
            record({"type": "drop", "jobs": ids})
    yield list(_winners_jobs(plan, state))


def first_stage(plan: Plan) -> list[Job]:
    return _jobs_of(plan, {scope: searcher.ask() for scope, searcher in _searchers(plan).items()})


def search_description(plan: Plan) -> str:
    return plan.search.describe(_most_epochs(plan))


def total_epochs(plan: Plan) -> int:
    """Over all jobs of all stages, if none stops early."""
    total, most = 0, _most_epochs(plan)
    for (experiment, _), configs in _configs_by_algorithm(plan).items():
        epochs = fmean(plan.configs[config].job_config["epochs"] for config in configs)
        per_trial_fold, reached = 0.0, 0
        for count, until in plan.search.forecast(len(configs), most if _have_epochs(plan, configs) else 1):
            per_trial_fold += count * max(0, min(until, epochs) - reached)
            reached = until
        for number, fold in enumerate(plan.experiments[experiment].folds):
            seeds = len(plan.jobs(configs[0], number))
            total += round(seeds * (per_trial_fold if fold["role"] == "trial" else epochs))
    return total


def _most_epochs(plan: Plan) -> int:
    return max(config.job_config["epochs"] for config in plan.configs.values())


def _have_epochs(plan: Plan, configs: list[str]) -> bool:
    return any(has_epochs(plan.configs[config].job_config) for config in configs)


def _configs_by_algorithm(plan: Plan) -> dict[tuple[str, str | None], list[str]]:
    found = defaultdict(list)
    for config in plan.configs.values():
        found[config.experiment, config.algorithm].append(config.id)
    return found


def _searchers(plan: Plan) -> dict[Scope, Searcher]:
    searchers, epochs = {}, _most_epochs(plan)
    for (experiment, algorithm), configs in _configs_by_algorithm(plan).items():
        folds = plan.experiments[experiment].folds
        for outer in dict.fromkeys(fold["outer"] for fold in folds if fold["role"] == "trial"):
            searchers[experiment, algorithm, outer] = plan.search.start(
                configs, epochs if _have_epochs(plan, configs) else 1
            )
    return searchers


def _scope_of(plan: Plan, job: Job) -> Scope:
    config = plan.configs[job.config]
    return config.experiment, config.algorithm, job.outer


def _jobs_of(plan: Plan, waves: dict[Scope, Wave]) -> list[Job]:
    """In the sweep's order, which decides ties."""
    asked = {(config, outer): wave.epochs for (_, _, outer), wave in waves.items() for config in wave.configs}
    jobs = []
    for config in plan.configs.values():
        for number, fold in enumerate(plan.experiments[config.experiment].folds):
            if fold["role"] == "trial" and (epochs := asked.get((config.id, fold["outer"]))):
                jobs += plan.jobs(config.id, number, epochs)
    return jobs


def _best_score(state: RunState, epochs: int, job: Job) -> float:
    """Only up to `epochs`: after a warm start, the history may already go further."""
    values = job.history.curve(state.select)[:epochs]
    values = values[int(min(first_selectable(state.configs[job.config].job_config), len(values))) - 1 :]
    values = values[np.isfinite(values)]
    if not job.result or not len(values):
        return math.nan
    return float(values.max() if state.higher_is_better(state.select) else values.min())


def _winners_jobs(plan: Plan, state: RunState) -> Iterator[Job]:
    for (experiment, _), jobs in jobs_by_algorithm(state).items():
        for number, fold in enumerate(plan.experiments[experiment].folds):
            if fold["role"] != "trial" and (config := winner(state, jobs, fold["outer"])):
                yield from plan.jobs(config, number)
