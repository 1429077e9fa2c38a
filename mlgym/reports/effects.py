"""How much each parameter matters, among configs that are scored after equally many epochs."""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from statistics import fmean

from mlgym.reports.cells import counted
from mlgym.reports.factors import Factor, factors_of
from mlgym.reports.scores import Row, grouped, spread
from mlgym.reports.so_far import begun, score_so_far
from mlgym.reports.summary import trains_on, unfinished
from mlgym.runs.divergence import diverged_jobs, far_limit
from mlgym.runs.records import Job
from mlgym.runs.selection import jobs_by_algorithm
from mlgym.runs.state import RunState


@dataclass(frozen=True)
class Compared:
    scores: dict[str, float]  # by config
    with_far: dict[str, float]  # also those that would flatten a scale
    epoch: int | None  # that all have reached, unless the scores are final
    provisional: bool
    note: str  # which scores these are, and which configs are left out


def compared_scores(state: RunState, jobs: list[Job], metric: str, diverged: Collection[Job]) -> Compared:
    """For one experiment and algorithm. The survivors of halving alone would say little, so dropped configs count."""
    trials = grouped((job for job in jobs if job.role == "trial"), "config")
    started = {config: found for config, group in trials.items() if (found := begun(group))}
    training = {config for config, group in trials.items() if any(trains_on(state, job) for job in group)}
    if 2 * len(training & started.keys()) < len(started) and not any(job.dropped for job in jobs):
        # A few newcomers must not take all others back to their first epoch.
        started = {config: group for config, group in started.items() if config not in training}
    cut_short = [job for group in started.values() for job in group if job.dropped or trains_on(state, job)]
    epoch = min((len(job.history) for job in cut_short if len(job.history)), default=None)
    means = {
        config: spread([score_so_far(state, job, metric, epoch or math.inf) for job in group])["mean"]
        for config, group in started.items()
    }
    finite = {config: mean for config, mean in means.items() if math.isfinite(mean)}
    healthy = [mean for config, mean in finite.items() if not any(job in diverged for job in trials[config])]
    best = (max if state.higher_is_better(metric) else min)(healthy or finite.values(), default=0.0)
    limit = far_limit(best, [abs(mean - best) for mean in healthy])
    scores = {config: mean for config, mean in finite.items() if abs(mean - best) <= limit}
    left_out = {
        "still to train": len(trials) - len(started),
        f"without a finite {metric}": len(means) - len(finite),
        "far off the others' scale": len(finite) - len(scores),
    }
    notes = [f"Configs are compared after epoch {epoch}, which all have reached."] if epoch else []
    if reasons := [f"{counted(count, 'config')} {why}" for why, count in left_out.items() if count]:
        notes.append(f"Left out: {'; '.join(reasons)}.")
    return Compared(
        scores,
        finite,
        epoch,
        any(unfinished(state, job) for group in trials.values() for job in group),
        " ".join(notes),
    )


def effect(factor: Factor, scores: dict[str, float]) -> Row:
    """The mean score at each level, and the `share` of the scores' variance that those means explain (η²)."""
    groups = defaultdict(list)
    for config, value in scores.items():
        groups[factor.levels[config]].append(value)
    means = [fmean(groups[level]) if level in groups else None for level in range(len(factor.labels))]
    share = 0.0
    if len(set(scores.values())) > 1:
        overall = fmean(scores.values())
        between = math.hypot(*(math.sqrt(len(group)) * (fmean(group) - overall) for group in groups.values()))
        share = (between / math.hypot(*(value - overall for value in scores.values()))) ** 2
    return {"param": factor.name, "share": share, "labels": factor.labels, "means": means}


def effects(factors: list[Factor], scores: dict[str, float]) -> list[Row]:
    """The strongest first."""
    return sorted((effect(factor, scores) for factor in factors), key=lambda row: -row["share"])


def heat_map(across: Factor, down: Factor, scores: dict[str, float], higher_is_better: bool) -> list[list[Row | None]]:
    """For each pair of levels, the `best` and `mean` score of its configs, and their `count`."""
    cells: list[list[list[float]]] = [[[] for _ in across.labels] for _ in down.labels]
    for config, value in scores.items():
        cells[down.levels[config]][across.levels[config]].append(value)
    best = max if higher_is_better else min
    return [
        [{"best": best(cell), "mean": fmean(cell), "count": len(cell)} if cell else None for cell in row]
        for row in cells
    ]


def trial_factors(state: RunState, jobs: list[Job]) -> list[Factor]:
    return factors_of([state.configs[config] for config in grouped(jobs, "config")])


def by_effect(state: RunState, metric: str | None = None) -> list[Row]:
    """A row for each experiment, algorithm and parameter."""
    rows, diverged, metric = [], diverged_jobs(state), metric or state.select
    metric = metric if "/" in metric else f"val/{metric}"
    for (experiment, algorithm), jobs in jobs_by_algorithm(state).items():
        compared = compared_scores(state, jobs, metric, diverged)
        subject = {"experiment_params": state.experiments[experiment].params, "algorithm": algorithm}
        about = {"metric": metric, "configs": len(compared.scores), "epoch": compared.epoch}
        about |= {"provisional": compared.provisional, "note": compared.note}
        if len(compared.scores) > 1:
            rows += [subject | row | about for row in effects(trial_factors(state, jobs), compared.scores)]
    return rows
