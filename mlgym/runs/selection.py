"""Which config wins. Only the validation scores of trials count, averaged over folds and seeds."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from statistics import fmean

from mlgym.runs.state import Job, RunState


def jobs_by_algorithm(state: RunState) -> dict[tuple[str, str | None], list[Job]]:
    """By experiment and algorithm. Only within one such group do configs compete."""
    found = defaultdict(list)
    for job in state.jobs.values():
        config = state.configs[job.config]
        found[config.experiment, config.algorithm].append(job)
    return dict(found)


contests = jobs_by_algorithm  # until planning uses the new name


def rank(state: RunState, trials: Iterable[Job], score: Callable[[Job], float]) -> list[tuple[str, float]]:
    """Configs with their mean scores, best first, and ties in the sweep's order.

    One job without a finite score rules out its config: a mean over the remaining folds would flatter it.
    """
    scores: dict[str, list[float]] = defaultdict(list)
    for job in trials:
        scores[job.config].append(score(job))
    means = [(config, fmean(values)) for config, values in scores.items() if all(map(math.isfinite, values))]
    return sorted(means, key=lambda entry: entry[1], reverse=state.higher_is_better(state.select))


def winner(state: RunState, jobs: Iterable[Job], outer: int | None = None) -> str | None:
    """The best config within one outer fold or, without `outer`, over all trials. None when none has a score."""
    trials = [job for job in jobs if job.role == "trial" and not job.dropped and outer in (None, job.outer)]
    ranked = rank(state, trials, lambda job: job.result.metrics.get(state.select, math.nan) if job.result else math.nan)
    # Successive halving leaves each outer fold its own survivors. Means compare only over equally many folds.
    folds: dict[str, set[int]] = defaultdict(set)
    for job in trials:
        folds[job.config].add(job.fold)
    return max((config for config, _ in ranked), key=lambda config: len(folds[config]), default=None)


def selected_job(state: RunState, jobs: list[Job]) -> Job | None:
    """The job whose model to use: the winner's refit or, where there is none, its first trial."""
    config = winner(state, jobs)
    if config is None:
        return None
    folds = state.experiments[state.configs[config].experiment].folds
    role = "refit" if any(fold["role"] == "refit" for fold in folds) else "trial"
    return next((job for job in jobs if job.config == config and job.role == role and job.result), None)
