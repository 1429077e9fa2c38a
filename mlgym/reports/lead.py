"""Says by how much the best config leads, and what that is worth."""

from mlgym.reports.cells import counted
from mlgym.reports.scores import grouped
from mlgym.reports.so_far import begun, ranking_so_far, spreads_so_far
from mlgym.runs.records import Job
from mlgym.runs.selection import counts_folds
from mlgym.runs.state import RunState


def lead(state: RunState, jobs: list[Job]) -> str:
    """For the jobs of one experiment and algorithm. Empty where there is nothing to compare."""
    trials = [job for job in jobs if job.role == "trial"]
    survivors = grouped((job for job in trials if not job.dropped), "config")
    best = ranking_so_far(state, jobs)[:2]
    dropped = sum(job.dropped for job in trials)
    halving = f"Successive halving dropped {dropped:,} of {counted(len(trials), 'trial job')}." if dropped else ""
    if len(best) < 2:
        return halving
    (first, _), (second, _) = best
    folds = [len({job.outer for job in survivors[config]}) for config in (first, second)]
    if dropped and counts_folds(state) and folds[0] > folds[1]:
        total = counted(len({job.outer for job in trials}), "outer fold")
        text = f"The best config survived in more outer folds: {folds[0]} of {total}, and the runner-up in {folds[1]}."
        return f"{text} Means over different folds do not compare. {halving}"
    gap = _gap(state, survivors[first], survivors[second], abs(best[0][1] - best[1][1]))
    return f"{gap} {halving}".strip()


def _gap(state: RunState, first: list[Job], second: list[Job], gap: float) -> str:
    if gap == 0:
        return "The best two are tied; the sweep's order decided."
    ahead = f"The best config is ahead by {float(f'{gap:.2g}'):g}"
    if {job.fold for job in begun(first)} != {job.fold for job in begun(second)}:
        return f"{ahead}, but on other folds than the runner-up, so the means do not compare."
    if not all(job.result for job in first + second):
        return f"{ahead} so far."
    deviations = [spreads_so_far(state, jobs, [state.select])[state.select]["deviation"] for jobs in (first, second)]
    if None in deviations:
        return f"{ahead}, on one job each: seeds or folds would show if that is chance."
    return f"{ahead}, {'within' if gap <= max(deviations) else 'beyond'} the larger standard deviation of the best two."
