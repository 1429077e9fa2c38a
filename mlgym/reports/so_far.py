"""Provisional scores: what jobs would score if they ended now, and who leads by that. They never select anything."""

import math
from collections.abc import Collection, Iterable
from itertools import chain

import numpy as np

from mlgym.reports.scores import Row, counted_trials, grouped, score, spread, standings
from mlgym.runs.divergence import far_limit
from mlgym.runs.records import Job
from mlgym.runs.selection import most_folds_first, rank
from mlgym.runs.state import RunState


def score_so_far(state: RunState, job: Job, metric: str, until: float = math.inf) -> float:
    """At the epoch that `select` would choose among the first `until`. NaN for a job that failed or has none."""
    if job.result and (until == math.inf or len(job.history) <= until):
        return score(job, metric)
    selecting = job.history.curve(state.select)[: None if until == math.inf else int(until)]
    if job.error or not len(selecting):
        return math.nan
    start = state.configs[job.config].job_config.get("select_from") or 1
    skipped = len(selecting) - 1 if start == "last" else min(start, len(selecting)) - 1
    gains = selecting[skipped:] if state.higher_is_better(state.select) else -selecting[skipped:]
    epoch = skipped + int(np.where(np.isfinite(gains), gains, -np.inf).argmax())
    return float((selecting if metric == state.select else job.history.curve(metric))[epoch])


def begun(jobs: Iterable[Job]) -> list[Job]:
    """Those that have a score so far, or never will."""
    return [job for job in jobs if job.result or job.error or len(job.history)]


def ranking_so_far(state: RunState, jobs: list[Job]) -> list[tuple[str, float]]:
    """The configs that can still win, best first. Once all trials have ended, this is the order of the results."""
    survivors = [job for job in jobs if job.role == "trial" and not job.dropped]
    ranked = rank(state, begun(survivors), lambda job: score_so_far(state, job, state.select))
    return most_folds_first(state, ranked, survivors)


def leader(state: RunState, jobs: list[Job]) -> tuple[str, float] | None:
    """The winner and its score or, while trials go on, the config that leads."""
    return next(iter(ranking_so_far(state, jobs)), None)


def spreads_so_far(state: RunState, trials: list[Job], metrics: Iterable[str]) -> dict[str, Row]:
    """Over the trials that have begun. A score that only finished jobs get, such as a test score, is left out."""
    jobs = begun(counted_trials(trials))
    known = [name for name in metrics if all(_has(job, name) for job in jobs)]
    return {name: spread([score_so_far(state, job, name) for job in jobs]) for name in known if jobs}


def _has(job: Job, metric: str) -> bool:
    return metric in job.result.metrics if job.result else job.history.ends(metric) is not None


def leaderboard(state: RunState, jobs: list[Job], metrics: Collection[str]) -> list[Row]:
    """The rows of `standings`, in which a config that still trains is `provisional`, with its scores so far."""
    rows = {row["config"]: row | {"provisional": False} for row in standings(state, jobs, metrics)}
    trials = grouped((job for job in jobs if job.role == "trial"), "config")
    unfinished = [row for row in rows.values() if row["status"] in ("running", "interrupted", "queued")]
    if not unfinished:
        return list(rows.values())
    for row in unfinished:
        row["metrics"] = spreads_so_far(state, trials[row["config"]], metrics)
        row["provisional"] = bool(row["metrics"])
    places = {config: place for place, (config, _) in enumerate(ranking_so_far(state, jobs), 1)}
    for config, row in rows.items():
        row["rank"], row["selected"] = places.get(config), places.get(config) == 1
    return [rows[config] for config in dict.fromkeys(chain(places, rows))]


def search_progress(state: RunState, jobs: list[Job]) -> list[Row]:
    """For each outer fold's search: its finished trials' `scores` in the order drawn, and the `best` after each.

    A score that is missing, or far off the others' scale, is NaN.
    """
    search = state.plan.get("study", {}).get("search") or {}
    is_drawn_in_turn = search.get("use") not in (None, "search/grid", "search/halving")
    if not is_drawn_in_turn or any(job.dropped or job.members for job in jobs):
        return []
    better = np.fmax if state.higher_is_better(state.select) else np.fmin
    searches = []
    for outer, trials in grouped((job for job in jobs if job.role == "trial"), "outer").items():
        ended = [group for group in grouped(trials, "config").values() if all(j.result or j.error for j in group)]
        scores = np.array([spread([score(job, state.select) for job in group])["mean"] for group in ended])
        scores[np.isinf(scores)] = np.nan
        if len(finite := scores[~np.isnan(scores)]) > 1:
            best = better.reduce(finite)
            scores[abs(scores - best) > far_limit(best, abs(finite - best))] = np.nan
            searches.append({"outer": outer, "scores": scores, "best": better.accumulate(scores)})
    return searches
