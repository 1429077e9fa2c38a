"""Which config wins. Only the validation scores of trials count, averaged over folds and seeds."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from statistics import fmean

import numpy as np

from mlgym.core.errors import InputError
from mlgym.runs.records import Job
from mlgym.runs.state import RunState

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
    means = {config: math.fsum(values) / len(values) for config, values in finite.items()}

    def ties_with(first: str, second: str) -> bool:
        if finite[first] == finite[second]:  # as for many configs under accuracy, and much quicker to tell
            return True
        size = max(map(abs, finite[first])) + max(map(abs, finite[second]))
        is_near = abs(means[first] - means[second]) <= 2 * FLOAT32_ROUNDING * size
        return is_near and are_tied(finite[first], finite[second])

    ties: list[list[str]] = []
    for config in sorted(means, key=means.__getitem__, reverse=state.higher_is_better(state.select)):
        if ties and ties_with(ties[-1][0], config):
            ties[-1].append(config)
        else:
            ties.append([config])
    place = {config: index for index, config in enumerate(finite)}
    sorted_ties = (sorted(tie, key=place.__getitem__) if len(tie) > 1 else tie for tie in ties)
    return [(config, means[tie[0]]) for tie in sorted_ties for config in tie]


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


def final_score(state: RunState, job: Job) -> float:
    result = job.result
    return result.metrics.get(state.select, math.nan) if result else math.nan


def in_order(state: RunState, trials: Iterable[Job]) -> list[tuple[str, float]]:
    """As `rank`, for trials of several outer folds, of which a config may have been in only some."""
    trials = list(trials)
    return most_folds_first(state, rank(state, trials, partial(final_score, state)), trials)


def most_folds_first(state: RunState, ranked: list[tuple[str, float]], trials: list[Job]) -> list[tuple[str, float]]:
    """Successive halving leaves each outer fold its own survivors. Means compare only over equally many folds."""
    if not counts_folds(state) or len(trials) == len(ranked):  # then each has one fold
        return ranked
    folds: dict[str, set[int]] = defaultdict(set)
    for job in trials:
        folds[job.config].add(job.fold)
    return sorted(ranked, key=lambda entry: -len(folds[entry[0]]))


def counts_folds(state: RunState) -> bool:
    """A search of a `space` has only its random first wave in all folds, which is no merit."""
    return not state.plan.get("study", {}).get("space")


def winner(state: RunState, jobs: Iterable[Job], outer: int | None = None) -> str | None:
    """The best config within one outer fold or, without `outer`, over all trials. None when none has a score.

    Among several algorithms, an ensemble wins: a run that asks for one is meant to use it.
    """
    trials = [job for job in jobs if job.role == "trial" and not job.dropped and outer in (None, job.outer)]
    if len(trials) == 1 and trials[0].result and not any(name.startswith("val/") for name in trials[0].result.metrics):
        return trials[0].config  # an estimator's refit that is trained again by itself, and has no validation rows
    if ensembles := in_order(state, [job for job in trials if job.members]):
        return ensembles[0][0]
    if outer is None and state.plan.get("study", {}).get("space"):
        trials = _of_best_algorithm(state, trials)
    return next((config for config, _ in in_order(state, trials)), None)


def _of_best_algorithm(state: RunState, trials: list[Job]) -> list[Job]:
    """By the mean of each outer fold's best score. One fold's best config alone may just have had easy rows."""
    groups: dict[str | None, dict[int | None, list[Job]]] = defaultdict(lambda: defaultdict(list))
    for job in trials:
        groups[state.configs[job.config].algorithm][job.outer].append(job)
    means = {}
    for algorithm, by_outer in groups.items():
        rankings = [rank(state, jobs, partial(final_score, state)) for jobs in by_outer.values()]
        if all(rankings):
            means[algorithm] = fmean(ranking[0][1] for ranking in rankings)
    if not means:
        return trials
    best = (max if state.higher_is_better(state.select) else min)(means, key=means.__getitem__)
    return [job for job in trials if state.configs[job.config].algorithm == best]


def selected_job(state: RunState, jobs: list[Job]) -> Job | None:
    """The job whose model to use: the winner's refit or, where there is none, its first trial."""
    config = winner(state, jobs)
    if config is None:
        return None
    jobs = [job for job in jobs if job.config == config]
    folds = state.experiments[state.configs[config].experiment].folds
    role = "refit" if "refit" in {*(fold["role"] for fold in folds), *(job.role for job in jobs)} else "trial"
    return next((job for job in jobs if job.role == role and job.result), None)


def jobs_in_use(state: RunState) -> set[Job]:
    """Those whose models results may offer: each algorithm's winner, outer and refit jobs, and ensembles' members."""
    by_algorithm = jobs_by_algorithm(state)
    by_experiment: dict[str, list[Job]] = defaultdict(list)
    for (experiment, _), jobs in by_algorithm.items():
        by_experiment[experiment] += jobs
    winners = {winner(state, jobs) for jobs in (*by_algorithm.values(), *by_experiment.values())}
    members = {member["job"] for job in state.jobs.values() for member in job.members}
    return {job for job in state.jobs.values() if job.role != "trial" or job.config in winners or job.id in members}


def require_no_ensemble(job: Job) -> None:
    """For what only a job that was trained has: a module, or a config."""
    if job.members:
        heaviest = ", ".join(f"{member['job']} ({member['weight']:.0%})" for member in job.members[:5])
        raise InputError(
            f"The job {job.id} is an ensemble, and no one module or config. Name one of its jobs: "
            f"{heaviest}{', …' * (len(job.members) > 5)}. In Python, `members()` lists all."
        )


def fold_jobs(state: RunState, refit: Job) -> list[list[Job]]:
    """The jobs that estimate a refit's scores, with its seed: its algorithm's outer folds, and its config's trials."""
    config = state.configs[refit.config]
    alike = [job for job in state.jobs.values() if job.seed == refit.seed and refit.role == "refit"]
    outer = [job for job in alike if job.role == "outer" and state.configs[job.config].algorithm == config.algorithm]
    trials = [job for job in alike if job.role == "trial" and job.config == config.id]
    return [sorted(jobs, key=lambda job: job.fold) for jobs in (outer, trials) if jobs]
