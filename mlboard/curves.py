"""Curves for charts: chosen, grouped, smoothed and thinned here, so that they cover every job and epoch."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
import orjson

from mlboard.schema import CurveQuery
from mlgym.runs.selection import rank
from mlgym.runs.state import Job, RunState


def curves(state: RunState, query: CurveQuery) -> dict[str, Any]:
    reporting = _reporting(state, query.metric)
    groups = [(place, jobs) for place, jobs in enumerate(_groups(state, query)) if not reporting.isdisjoint(jobs)]
    shown = groups[: query.limit]
    lines = [_summarise([job.history.curve(query.metric) for job in jobs]) for _, jobs in shown]
    table = smooth(_padded([line for group_lines in lines for line in group_lines]), query.smoothing)
    first = query.first or 1
    positions, table = thin(table[:, first - 1 : query.last], query.points)
    rows = iter(np.ascontiguousarray(table))
    series = [
        {"place": place, "jobs": len(jobs), **_identity(state, jobs[0], query.group)}
        | {name: next(rows) for name in ("values", "low", "high")[: len(group_lines)]}
        for (place, jobs), group_lines in zip(shown, lines, strict=True)
    ]
    return {"epochs": positions + first, "series": series, "total": len(groups)}


def _reporting(state: RunState, metric: str) -> set[Job]:
    """Within a stack, only a job's fold decides which metrics it has, so one job answers for many."""
    alike = defaultdict(list)
    for job in state.jobs.values():
        if len(job.history):
            alike[job.stack, state.configs[job.config].experiment, job.fold].append(job)
    return {job for jobs in alike.values() if metric in jobs[0].history.metrics for job in jobs}


def _groups(state: RunState, query: CurveQuery) -> list[list[Job]]:
    """The jobs of each line, best config first. A job that still trains counts with its latest score."""

    def score(job: Job) -> float:
        return (job.result.metrics if job.result else job.history.latest()).get(state.select, math.nan)

    wanted = state.jobs if query.jobs is None else set(query.jobs)
    jobs = [job for job in state.jobs.values() if job.id in wanted and len(job.history)]
    ranked = rank(state, (job for job in jobs if job.role == "trial"), score)
    places = {config: place for place, (config, _) in enumerate(ranked)}
    jobs.sort(key=lambda job: (job.role != "trial", places.get(job.config, len(places))))
    groups: dict[object, list[Job]] = defaultdict(list)
    for job in jobs:
        if query.group in ("job", "config"):
            groups[job.id if query.group == "job" else (job.config, job.role)].append(job)
        else:
            groups[orjson.dumps(_identity(state, job, query.group))].append(job)
    return list(groups.values())


def _identity(state: RunState, job: Job, group: str) -> dict[str, Any]:
    """What the jobs of one line have in common. Outer and refit jobs see other rows, so they never join trials."""
    config = state.configs[job.config]
    experiment = state.experiments[config.experiment]
    params = experiment.params | state.params(job)
    if group == "job":
        fold = job.fold if len(experiment.folds) > 1 else None
        return {"job": job.id, "config": config.id, "role": job.role, "params": params, "fold": fold}
    if group == "config":
        return {"config": config.id, "role": job.role, "params": experiment.params | config.params}
    name = group.removeprefix("param:")
    return {"role": job.role, "params": {name: params.get(name)}}


def _padded(lines: list[np.ndarray]) -> np.ndarray:
    table = np.full((len(lines), max(map(len, lines), default=0)), np.nan)
    for row, line in zip(table, lines, strict=True):
        row[: len(line)] = line
    table[np.isinf(table)] = np.nan
    return table


def _summarise(lines: list[np.ndarray]) -> list[np.ndarray]:
    """Mean, lowest and highest of the jobs that reached each epoch. One that diverged leaves a gap in the mean."""
    if len(lines) == 1:
        return lines
    table = _padded(lines)
    reached = np.arange(table.shape[1]) < np.array([len(line) for line in lines])[:, None]
    return [table.mean(axis=0, where=reached), np.fmin.reduce(table), np.fmax.reduce(table)]


def smooth(table: np.ndarray, weight: float) -> np.ndarray:
    """A moving average of each row, with weights that fall by `weight` an epoch. Gaps stay gaps."""
    if not weight:
        return table
    present = ~np.isnan(table)
    sums = np.stack([np.where(present, table, 0.0), present])
    step = 1
    while step < table.shape[1]:  # a scan by doubling: 14 array steps for 14,000 epochs
        sums[..., step:] += weight**step * sums[..., :-step]
        step *= 2
    return np.divide(sums[0], sums[1], out=np.full_like(table, np.nan), where=present)


def thin(table: np.ndarray, points: int) -> tuple[np.ndarray, np.ndarray]:
    """Column positions and at most `points` columns: each stretch keeps its lowest and highest value, in order."""
    rows, length = table.shape
    if length <= points:
        return np.arange(length), table
    width = math.ceil(length / (points // 2))
    starts = np.arange(0, length, width)
    stretches = np.pad(table, [(0, 0), (0, -length % width)], constant_values=np.nan).reshape(rows, -1, width)
    gaps = np.isnan(stretches)
    extremes = [np.where(gaps, np.inf, stretches).argmin(axis=2), np.where(gaps, -np.inf, stretches).argmax(axis=2)]
    values = np.take_along_axis(stretches, np.sort(np.stack(extremes, axis=2)), axis=2).reshape(rows, -1)
    positions, kept = np.unique(np.stack([starts, np.minimum(starts + width, length) - 1], axis=1), return_index=True)
    return positions, values[:, kept]
