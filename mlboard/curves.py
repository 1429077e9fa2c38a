"""Chooses and groups the jobs of a run's charts. A line has the same `place`, and so colour, in all of them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import orjson

from mlboard.lines import chart
from mlboard.schema import CurveQuery, LegendQuery, LineChoice, LineOptions
from mlboard.state import diverged, until_next_event
from mlgym.reports.so_far import leaderboard, ranking_so_far
from mlgym.runs.records import Job
from mlgym.runs.selection import jobs_by_algorithm
from mlgym.runs.state import RunState


@dataclass(eq=False)
class _Group:
    jobs: list[Job]
    place: int = 0


def curves(state: RunState, query: CurveQuery) -> dict[str, Any]:
    groups, reporting = _by_metric(state, query).get(query.metric, []), _reports(state)
    lines = [
        (about, [job.history.curve(query.metric) for job in jobs if query.metric in reporting[job]])
        for group in groups[: query.limit]
        for about, jobs in _lines(state, group, query.group)
    ]
    return chart([(about | {"jobs": len(found)}, found) for about, found in lines if found], query) | {
        "total": len(groups)
    }


def legend(state: RunState, query: LegendQuery) -> dict[str, Any]:
    """The lines of all these metrics' charts."""
    by_metric = _by_metric(state, query)
    charts = {id(groups): groups for metric in query.metrics if (groups := by_metric.get(metric))}.values()
    shown = sorted({group for groups in charts for group in groups[: query.limit]}, key=lambda group: group.place)
    lines = [about for group in shown[: query.listed] for about, _ in _lines(state, group, query.group)]
    return {"lines": lines, "shown": len(shown), "total": len({group for groups in charts for group in groups})}


def loss_terms(state: RunState, job: Job) -> list[str]:
    """A term is in both splits, unlike a logged number, and has no direction, unlike a metric."""
    names = set(job.history.metrics)
    terms = [name.removeprefix("train/") for name in job.history.metrics if name.startswith("train/")]
    return [term for term in terms if f"val/{term}" in names and term not in {"loss", *state.plan["higher_is_better"]}]


def loss_chart(state: RunState, job: Job, split: str) -> dict[str, Any]:
    names = [f"{split}/{term}" for term in ("loss", *loss_terms(state, job))]
    lines = [(labelled(name, place), [job.history.curve(name)]) for place, name in enumerate(names)]
    return chart(lines, LineOptions()) | {"total": len(lines), "limits": None}  # terms differ in size


def labelled(label: str, place: int) -> dict[str, Any]:
    """A line that is known by a name."""
    about = {"params": {}, "role": "trial", "jobs": 1, "diverged": False, "dropped": 0, "stopped": 0}
    return {"key": label, "label": label, "place": place, **about}


@until_next_event
def config_places(state: RunState) -> dict[str, tuple[int, float]]:
    """Sorts configs as their leaderboards do. Those of several algorithms take turns, the best score first."""
    sign, places = -1 if state.higher_is_better(state.select) else 1, {}
    for jobs in jobs_by_algorithm(state).values():
        scores = dict(ranking_so_far(state, jobs))
        # Only the whole leaderboard, which takes longer, has an order for dropped configs.
        rows = leaderboard(state, jobs, ()) if any(job.dropped for job in jobs) else []
        for place, config in enumerate([row["config"] for row in rows] or scores):
            places[config] = place, sign * scores[config] if config in scores else math.inf
    return places


def best_first(state: RunState, jobs: list[Job]) -> list[Job]:
    places = config_places(state)
    return sorted(jobs, key=lambda job: (job.role != "trial", places.get(job.config, (len(state.configs), 0))))


@until_next_event
def _reports(state: RunState) -> dict[Job, frozenset[str]]:
    """Without callbacks, only a job's stack and fold decide which metrics it has, so one job answers for many."""
    known: dict[object, frozenset[str]] = {}
    found = {}
    for job in state.jobs.values():
        config = state.configs[job.config]
        kind = job.id if config.job_config.get("callbacks") else (job.stack, config.experiment, job.fold)
        if len(job.history):
            found[job] = known[kind] = known.get(kind) or frozenset(job.history.metrics)
    return found


def _by_metric(state: RunState, choice: LineChoice) -> dict[str, list[_Group]]:
    """The groups that have each metric, best first. Metrics that the same jobs have share one list."""
    reports, wanted = _reports(state), state.jobs if choice.jobs is None else set(choice.jobs)
    members = defaultdict(list)
    for job in best_first(state, [job for job in reports if job.id in wanted]):
        members[_key(state, job, choice.group)].append(job)
    groups = {_Group(jobs): {reports[job] for job in jobs} for jobs in members.values()}
    kinds = defaultdict(list)
    for names in set().union(*groups.values()):
        for name in names:
            kinds[name].append(names)
    lists = {
        key: [g for g, has in groups.items() if not has.isdisjoint(key)] for key in set(map(tuple, kinds.values()))
    }
    shown = {group for found in lists.values() for group in islice(found, choice.limit)}
    for place, group in enumerate(group for group in groups if group in shown):
        group.place = place
    return {name: lists[tuple(key)] for name, key in kinds.items()}


def _key(state: RunState, job: Job, group: str) -> str:
    if group in ("job", "config"):
        return job.id if group == "job" else f"{job.config} {job.role}"
    return orjson.dumps(identity(state, job, group)).decode()


def _lines(state: RunState, group: _Group, by: str) -> Iterator[tuple[dict[str, Any], list[Job]]]:
    """Diverged jobs get a line of their own, so that they stay out of the others' mean."""
    for has_diverged in (False, True):
        if jobs := [job for job in group.jobs if (job in diverged(state)) == has_diverged]:
            about = {"key": _key(state, jobs[0], by) + " diverged" * has_diverged, "place": group.place}
            about |= {"jobs": len(jobs), "diverged": has_diverged, "dropped": sum(job.dropped for job in jobs)}
            about["stopped"] = sum(bool(job.result and job.result.stopped_early) for job in jobs)
            yield about | identity(state, jobs[0], by), jobs


def identity(state: RunState, job: Job, group: str) -> dict[str, Any]:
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
