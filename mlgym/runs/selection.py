"""Which config wins. Only the validation scores of trials count, averaged over folds and seeds."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean

import numpy as np

from mlgym.runs.state import Job, RunState

LOG_ROUNDING = 5e-10  # the log keeps ten significant digits
FLOAT32_ROUNDING = 2**-24


def jobs_by_algorithm(state: RunState) -> dict[tuple[str, str | None], list[Job]]:
    """By experiment and algorithm. Only within one such group do configs compete."""
    found = defaultdict(list)
    for job in state.jobs.values():
        config = state.configs[job.config]
        found[config.experiment, config.algorithm].append(job)
    return dict(found)


def rank(state: RunState, trials: Iterable[Job], score: Callable[[Job], float]) -> list[tuple[str, float]]:
    """Configs with their mean scores, best first. Tied ones are in the sweep's order, and share the first one's mean.

    One job without a finite score rules out its config: a mean over the remaining folds would flatter it.
    """
    scores: dict[str, list[float]] = defaultdict(list)
    for job in trials:
        scores[job.config].append(score(job))
    finite = {config: values for config, values in scores.items() if all(map(math.isfinite, values))}
    means = {config: fmean(values) for config, values in finite.items()}
    ties: list[list[str]] = []
    for config in sorted(means, key=means.__getitem__, reverse=state.higher_is_better(state.select)):
        if ties and are_tied(finite[ties[-1][0]], finite[config]):
            ties[-1].append(config)
        else:
            ties.append([config])
    place = {config: index for index, config in enumerate(finite)}
    in_order = (sorted(tie, key=place.__getitem__) for tie in ties)
    return [(config, means[tie[0]]) for tie in in_order for config in tie]


def are_tied(first: Sequence[float], second: Sequence[float]) -> bool:
    """Whether two means differ by no more than the rounding of the scores that they average."""
    gap = abs(fmean(first) - fmean(second))
    size = fmean(map(abs, first)) + fmean(map(abs, second))
    if gap <= LOG_ROUNDING * size:
        return True
    # A user's metric may have been computed in float32. One score against one was rounded alike, if it is equal.
    scores = [*first, *second]
    return gap <= FLOAT32_ROUNDING * size and len(scores) > 2 and all(map(_is_float32, scores))


def _is_float32(score: float) -> bool:
    return abs(score) < 1e38 and math.isclose(float(np.float32(score)), score, rel_tol=2 * LOG_ROUNDING)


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
