"""All that the analysis page shows of one experiment and algorithm. The numbers come from `mlgym.reports`."""

from typing import Any

from mlboard.library import NotFound
from mlboard.schema import AnalysisQuery
from mlboard.state import diverged
from mlgym.reports.effects import compared_scores, effects, heat_map, trial_factors
from mlgym.reports.factors import Factor, restricted
from mlgym.reports.lead import lead
from mlgym.reports.notes import summary_notes
from mlgym.reports.scores import Row, grouped, strict
from mlgym.reports.so_far import leader, leaderboard, search_progress, spreads_so_far
from mlgym.reports.summary import summary
from mlgym.runs.records import Job
from mlgym.runs.selection import jobs_by_algorithm, selected_job
from mlgym.runs.state import RunState


def summaries(state: RunState) -> list[Row]:
    """The rows of the results' summary, with their notes and, while trials go on, the leader so far."""
    return [
        strict(row | {"notes": summary_notes(state, [row]), "lead": lead(state, jobs)})
        | {"leader": _leader(state, jobs) if row["provisional"] else None}
        | {"members": members(state, job) if jobs[0].members and (job := selected_job(state, jobs)) else []}
        for row, jobs in zip(summary(state), jobs_by_algorithm(state).values(), strict=True)
    ]


def _leader(state: RunState, jobs: list[Job]) -> Row | None:
    if not (best := leader(state, jobs)):
        return None
    config, trials = state.configs[best[0]], [job for job in jobs if job.config == best[0] and job.role == "trial"]
    params = state.experiments[config.experiment].params | config.params
    return {"config": config.id, "params": params, "selection": strict(spreads_so_far(state, trials, [state.select]))}


def members(state: RunState, ensemble: Job) -> list[Row]:
    jobs = [(state.all_jobs[member["job"]], member["weight"]) for member in ensemble.members]
    return [{"job": job.id, "weight": weight, "params": state.params(job)} for job, weight in jobs]


def analysis(state: RunState, query: AnalysisQuery) -> dict[str, Any]:
    subjects = list(jobs_by_algorithm(state).values())
    if not subjects:
        raise NotFound("No jobs yet.")
    jobs = subjects[query.subject if query.subject < len(subjects) else 0]
    metric = query.metric or state.select
    compared, factors = compared_scores(state, jobs, metric, diverged(state)), trial_factors(state, jobs)
    trials = grouped((job for job in jobs if job.role == "trial"), "config")
    kept = set(restricted(trials, factors, query.only))
    scores = {config: score for config, score in compared.scores.items() if config in kept}
    ranked = effects(factors, scores)
    configs = [
        row
        | {"metrics": strict(row["metrics"]), "kept": row["config"] in kept}
        | {"diverged": sum(job in diverged(state) for job in trials[row["config"]])}
        | {"score": compared.scores.get(row["config"])}
        | {"positions": [factor.positions[row["config"]] for factor in factors]}
        | {"levels": [factor.levels[row["config"]] for factor in factors]}
        for row in leaderboard(state, jobs, dict.fromkeys([state.select, metric]))
    ]
    cells = {config: score for config, score in compared.with_far.items() if config in kept}  # shaded by rank
    by_name = {factor.name: factor for factor in factors}
    return {
        "metric": metric,
        "configs": configs,
        "factors": [{"name": factor.name, "labels": factor.labels} for factor in factors],
        "effects": ranked,
        "heat": _heat([by_name[row["param"]] for row in ranked], cells, query, state.higher_is_better(metric)),
        "provisional": compared.provisional,
        "epoch": compared.epoch,
        "note": compared.note,
        "searches": search_progress(state, jobs),
    }


def _heat(factors: list[Factor], scores: dict[str, float], query: AnalysisQuery, higher: bool) -> Row | None:
    """By default of the two strongest factors, which come first."""
    if len(factors) < 2 or len(scores) < 2:
        return None
    across = next((factor for factor in factors if factor.name == query.across), factors[0])
    others = [factor for factor in factors if factor is not across]
    down = next((factor for factor in others if factor.name == query.down), others[0])
    return {"across": across.name, "down": down.name, "cells": heat_map(across, down, scores, higher)}
