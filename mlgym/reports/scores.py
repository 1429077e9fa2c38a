"""Scores by job, by epoch and by config."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import partial
from itertools import chain
from statistics import fmean
from typing import Any

from mlgym.runs.log import number
from mlgym.runs.records import Job
from mlgym.runs.selection import in_order, jobs_by_algorithm, rank, winner
from mlgym.runs.state import RunState

Row = dict[str, Any]


def by_job(state: RunState) -> list[Row]:
    """Every job in the sweep's order. Only a finished job has an `epoch` and `metrics`."""
    return [job_row(state, job) for job in state.jobs.values()]


def job_row(state: RunState, job: Job) -> Row:
    config, result = state.configs[job.config], job.result
    experiment = state.experiments[config.experiment]
    return {
        "job": job.id,
        "status": state.status(job),
        "params": experiment.params | state.params(job),
        "fold": job.fold if len(experiment.folds) > 1 else None,
        "epoch": result.epoch if result else None,
        "metrics": final_scores(job),
        "seed": job.seed,
        "role": job.role,
        "outer": job.outer,
        "config": job.config,
        "trained": len(job.history),
        "dropped": job.dropped,
        "error": job.error,
        "seconds": job.history.seconds,
        "fast_paths": result.fast_paths if result else {},
        "inexact": result.inexact if result else None,
    }


def by_epoch(state: RunState) -> list[Row]:
    """Every epoch of every job, finished or not."""
    rows = []
    for job in state.jobs.values():
        names = job.history.metrics
        curves = [job.history.curve(name).tolist() for name in names]
        rows += [
            {"job": job.id, "epoch": epoch, "metrics": dict(zip(names, values, strict=True))}
            for epoch, values in enumerate(zip(*curves, strict=True), 1)
        ]
    return rows


def by_config(state: RunState, metrics: Collection[str] | None = None, top: int | None = None) -> list[Row]:
    """Each config over the folds and seeds of its trials, best first within each experiment and algorithm.

    Only a config whose trials all have a finite score has a `rank`. Dropped ones follow, the last to go first.
    `metrics` keeps the scores to those names, and `top` each algorithm to its best configs. Both are quicker.
    """
    return [row for jobs in jobs_by_algorithm(state).values() for row in standings(state, jobs, metrics, top)]


def standings(
    state: RunState, jobs: list[Job], metrics: Collection[str] | None = None, top: int | None = None
) -> list[Row]:
    """The rows of `by_config` for the jobs of one experiment and algorithm."""
    trials = grouped((job for job in jobs if job.role == "trial"), "config")
    survivors = {config: [job for job in group if not job.dropped] for config, group in trials.items()}
    selected_on = partial(score, metric=state.select)
    ranked = in_order(state, chain(*survivors.values()))
    dropped = rank(state, chain(*(group for config, group in trials.items() if not survivors[config])), selected_on)
    dropped.sort(key=lambda entry: -max(job.epochs for job in trials[entry[0]]))
    places = {config: place for place, (config, _) in enumerate(ranked, 1)}
    best, means = winner(state, jobs), dict(ranked)
    rows = []
    for config in list(dict.fromkeys([*places, *dict(dropped), *trials]))[:top]:
        counted, about = counted_trials(trials[config]), state.configs[config]
        row: Row = {
            "config": config,
            "experiment": about.experiment,
            "algorithm": about.algorithm,
            "params": state.experiments[about.experiment].params | about.params,
            "rank": places.get(config),
            "selected": config == best,
            **tally(state, counted),
            "dropped": len(trials[config]) - len(survivors[config]),
            "metrics": statistics(counted, metrics),
            "seconds": sum(job.history.seconds for job in trials[config]),
        }
        if config in means and state.select in row["metrics"]:  # tied configs show the very same mean
            row["metrics"][state.select]["mean"] = means[config]
        if not survivors[config] and row["status"] == "done":
            row["status"] = "dropped"
        rows.append(row)
    return rows


def counted_trials(trials: list[Job]) -> list[Job]:
    """Those that a config's scores average. A dropped trial stopped short, so it is not mixed with the others."""
    return [job for job in trials if not job.dropped] or trials


def grouped(jobs: Iterable[Job], attribute: str) -> dict[Any, list[Job]]:
    groups = defaultdict(list)
    for job in jobs:
        groups[getattr(job, attribute)].append(job)
    return dict(groups)


def final_scores(job: Job) -> dict[str, float]:
    return job.result.metrics if job.result else {}


def score(job: Job, metric: str) -> float:
    result = job.result
    return result.metrics.get(metric, math.nan) if result else math.nan


def tally(state: RunState, jobs: list[Job]) -> Row:
    """How far a set of jobs has come. It is `done` only when all are, and `failed` as soon as one is."""
    counts: Counter[str] = Counter(map(state.status, jobs))
    status = next((status for status in ("failed", "running", "interrupted", "queued") if counts[status]), "done")
    return {"status": status, "done": counts["done"], "failed": counts["failed"], "expected": len(jobs)}


def statistics(jobs: Iterable[Job], metrics: Collection[str] | None = None) -> dict[str, Row]:
    """Each metric's mean, sample deviation (None for one job) and count. One NaN makes the mean NaN."""
    values = defaultdict(list)
    for job in jobs:
        scores = final_scores(job)
        for name in scores if metrics is None else filter(scores.__contains__, metrics):
            values[name].append(scores[name])
    return {name: spread(column) for name, column in values.items()}


def spread(values: list[float]) -> Row:
    count = len(values)
    mean = fmean(values) if all(map(math.isfinite, values)) else sum(values) / count
    deviation = math.hypot(*(value - mean for value in values)) / math.sqrt(count - 1) if count > 1 else None
    return {"mean": mean, "deviation": deviation, "count": count}


def strict(value: Any) -> Any:
    """The same data with NaN and infinities spelt as in the event log."""
    if isinstance(value, float):
        return value if math.isfinite(value) else number(value)
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    return [strict(item) for item in value] if isinstance(value, list | tuple) else value
