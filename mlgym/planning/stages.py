"""What to train next. Each stage follows from the results of those before it, so a warm start finds its way back."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from statistics import fmean

import numpy as np

from datastack import StorageConnector
from mlgym.config.schema import first_selectable
from mlgym.core.events import Event
from mlgym.planning.ensembles import ensemble_jobs
from mlgym.planning.plan import Plan
from mlgym.planning.search_space import Scope, first_configs, search_spaces
from mlgym.runs.records import Job
from mlgym.runs.selection import jobs_by_algorithm, rank, winner
from mlgym.runs.state import RunState
from mlgym.search.contract import Searcher, Wave


def stages(
    plan: Plan, state: RunState, record: Callable[[Event], None], storage: StorageConnector
) -> Iterator[list[Job]]:
    """The waves of all searchers side by side, then winners and ensembles. The caller trains each before the next."""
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
    yield [*_winners_jobs(plan, state), *ensemble_jobs(plan, state, storage, record)]


def first_stage(plan: Plan) -> list[Job]:
    return _jobs_of(plan, {scope: searcher.ask() for scope, searcher in _searchers(plan).items()})


def search_description(plan: Plan) -> str:
    return plan.search.describe(plan.most_epochs)


def total_epochs(plan: Plan) -> int:
    """Over all jobs of all stages, if none stops early."""
    total = 0
    for (experiment, _), chosen in first_configs(plan).items():
        configs = list(chosen)
        epochs = fmean(plan.configs[config].job_config["epochs"] for config in configs)
        per_trial_fold, reached = 0.0, 0
        for count, until in plan.search.forecast(len(configs), plan.most_epochs if epochs > 1 else 1):
            per_trial_fold += count * max(0, min(until, epochs) - reached)
            reached = until
        for number, fold in enumerate(plan.experiments[experiment].folds):
            seeds = len(plan.jobs(configs[0], number))
            total += round(seeds * (per_trial_fold if fold["role"] == "trial" else epochs))
    return total


def _searchers(plan: Plan) -> dict[Scope, Searcher]:
    return {scope: plan.search.start(space) for scope, space in search_spaces(plan)}


def _scope_of(plan: Plan, job: Job) -> Scope:
    config = plan.configs[job.config]
    return config.experiment, config.algorithm, job.outer


def _jobs_of(plan: Plan, waves: dict[Scope, Wave]) -> list[Job]:
    """Their order decides ties. It is the sweep's or, for proposals, that of each wave: no other fold has a say."""
    if plan.search.proposes:
        return [
            job
            for (experiment, _, outer), wave in waves.items()
            for config in dict.fromkeys(wave.configs)
            for number, fold in enumerate(plan.experiments[experiment].folds)
            if (fold["role"], fold["outer"]) == ("trial", outer)
            for job in plan.jobs(config, number, wave.epochs)
        ]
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
