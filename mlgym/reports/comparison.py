"""Whether two algorithms differ, judged on the folds that both ran.

Folds share most of their training rows, so their scores are correlated and a plain paired t-test finds differences that
are not there. This is the corrected resampled t-test of Nadeau and Bengio, which widens the variance to allow for it.
"""

import math
from itertools import combinations
from statistics import fmean, variance

from mlgym.core.errors import InputError, suggest
from mlgym.reports.scores import Row, final_scores, grouped, score
from mlgym.reports.summary import is_scored, tested_jobs, unfinished
from mlgym.runs.records import Experiment, Job
from mlgym.runs.selection import are_tied, jobs_by_algorithm
from mlgym.runs.state import RunState

FEWEST_FOLDS = 3
NO_TEST: Row = dict.fromkeys(("difference", "low", "high", "t", "p", "p_adjusted", "reason"))


def comparison(state: RunState, metric: str | None = None) -> list[Row]:
    """A row for each pair of algorithms in an experiment, and for each split that they are scored on.

    `metric` is a name such as `f1`, by default that of `select`. Where no test can be made, `reason` says why.
    """
    name = (metric or state.select).rpartition("/")[2]
    if metric and name not in (known := _metric_names(state)):
        raise InputError(f"This run has no metric '{name}'. {suggest(name, known)}")
    by_experiment: dict[str, dict[str, list[Job]]] = {}
    for (experiment, algorithm), jobs in jobs_by_algorithm(state).items():
        if algorithm is not None:
            by_experiment.setdefault(experiment, {})[algorithm] = compared_jobs(state, jobs)
    rows = []
    for experiment, tested in by_experiment.items():
        about = state.experiments[experiment]
        for split in compared_splits(about):
            pairs = [
                {"experiment": experiment, "experiment_params": about.params, "metric": f"{split}/{name}"}
                | {"first": first, "second": second}
                | paired_test(about, tested[first], tested[second], f"{split}/{name}")
                for first, second in combinations(tested, 2)
            ]
            rows += with_holm(pairs)
    return rows


def compared_jobs(state: RunState, jobs: list[Job]) -> list[Job]:
    """Of one algorithm's jobs. There are none while its choice of config may still change."""
    return [] if any(unfinished(state, job) for job in jobs if job.role == "trial") else tested_jobs(state, jobs)


def compared_splits(experiment: Experiment) -> list[str]:
    sizes = experiment.folds[_compared_folds(experiment)[0]]["sizes"]  # empty if its data failed to load
    return [split for split in sizes if is_scored(f"{split}/")] or ["val"] * bool(sizes)


def paired_test(experiment: Experiment, first: list[Job], second: list[Job], metric: str) -> Row:
    """Both sets of jobs have the experiment's folds."""
    folds = _compared_folds(experiment)
    differences = _differences(_by_fold(first, folds, metric), _by_fold(second, folds, metric))
    return {"folds": len(folds)} | corrected_t_test(differences, _ratio(experiment, folds))


def _compared_folds(experiment: Experiment) -> list[int]:
    role = "outer" if any(fold["role"] == "outer" for fold in experiment.folds) else "trial"
    return [index for index, fold in enumerate(experiment.folds) if fold["role"] == role]


def corrected_t_test(differences: list[float], held_out_ratio: float) -> Row:
    """The mean difference, its 95% interval and two-sided p. The ratio is of held-out rows to training rows."""
    if not all(map(math.isfinite, differences)):
        return NO_TEST | {"reason": "a fold has no score"}
    count, mean = len(differences), fmean(differences)
    if abs(mean) < 1e-6 * fmean(map(abs, differences)):  # they cancel, but for the rounding of stored scores
        mean = 0.0
    if count < FEWEST_FOLDS:
        return NO_TEST | {"difference": mean, "reason": f"needs {FEWEST_FOLDS} folds; seeds share their test rows"}
    error = math.sqrt((1 / count + held_out_ratio) * variance(differences))
    if error <= 1e-8 * abs(mean):  # scores are stored to ten digits
        return NO_TEST | {"difference": mean, "reason": "every fold gives the same difference"}

    from scipy.special import stdtr, stdtrit

    margin, t = float(stdtrit(count - 1, 0.975)) * error, mean / error
    p = 2 * float(stdtr(count - 1, -abs(t)))
    return NO_TEST | {"difference": mean, "low": mean - margin, "high": mean + margin, "t": t, "p": p}


def _metric_names(state: RunState) -> list[str]:
    scored = {metric.rpartition("/")[2] for job in state.jobs.values() for metric in final_scores(job)}
    return sorted({*scored, *state.plan.get("higher_is_better", ())})


def _by_fold(jobs: list[Job], folds: list[int], metric: str) -> list[float]:
    """Seeds see the same rows, so they are averaged, not counted as more evidence."""
    by_fold = grouped(jobs, "fold")
    scores = [[score(job, metric) for job in by_fold.get(fold, [])] for fold in folds]
    return [sum(seeds) / len(seeds) if seeds else math.nan for seeds in scores]


def _differences(first: list[float], second: list[float]) -> list[float]:
    """By fold. What is only the rounding of the stored scores is no difference."""
    pairs = zip(first, second, strict=True)
    return [0.0 if math.isfinite(a + b) and are_tied([a], [b]) else a - b for a, b in pairs]


def _ratio(experiment: Experiment, folds: list[int]) -> float:
    sizes = [experiment.folds[fold]["sizes"] for fold in folds]
    if all("test" in size for size in sizes):
        return sum(size["test"] for size in sizes) / sum(size["train"] + size["val"] for size in sizes)
    return sum(size["val"] for size in sizes) / sum(size["train"] for size in sizes)


def with_holm(pairs: list[Row]) -> list[Row]:
    """Holm's adjustment for testing several pairs."""
    tested = sorted((pair for pair in pairs if pair["p"] is not None), key=lambda pair: pair["p"])
    highest = 0.0
    for place, pair in enumerate(tested):
        highest = pair["p_adjusted"] = min(1.0, max(highest, (len(tested) - place) * pair["p"]))
    return pairs
