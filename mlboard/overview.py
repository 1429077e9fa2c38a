"""How far runs and jobs have come."""

import math
from collections import Counter
from itertools import chain
from typing import Any

from mlboard.run import Run
from mlboard.state import BoardState, diverged, until_next_event
from mlgym.reports.cells import settings
from mlgym.reports.scores import job_row
from mlgym.reports.so_far import leader
from mlgym.reports.summary import unfinished
from mlgym.reports.tables import Row, strict
from mlgym.runs.failures import headline
from mlgym.runs.progress import seconds_left, share_done
from mlgym.runs.records import Job
from mlgym.runs.selection import jobs_by_algorithm
from mlgym.runs.state import RunState


def overview(run: Run, state: BoardState) -> dict[str, Any]:
    status, lost = _status(state), diverged(state)
    statuses = {job: state.status(job) for job in state.jobs.values()}
    return {
        "id": run.key,
        "name": run.name(state),
        "config_name": str(state.launches[-1]["name"]) if state.launches else None,
        "status": status,
        "error": None,
        "counts": Counter(statuses.values()),
        "outcomes": Counter(outcome(job, found, job in lost) for job, found in statuses.items()),
        "progress": 1.0 if status in ("done", "failed") and not _open(state) else share_done(state),
        "seconds": state.seconds,
        "seconds_left": seconds_left(state) if status == "running" else None,
        "updated": state.time,
        "select": state.select,
        **best_score(state),
    }


def unreadable(run: Run, error: Exception) -> dict[str, Any]:
    return overview(run, BoardState()) | {"status": "unreadable", "error": str(error)}


def detail(run: Run, state: BoardState) -> dict[str, Any]:
    swept = [experiment.params for experiment in state.experiments.values()]
    swept += [config.params for config in state.configs.values()]
    params = dict.fromkeys(chain(*swept))
    return overview(run, state) | {
        "configs": len(state.configs),
        "curve_metrics": list(state.curve_metrics),
        "trial_metrics": list(state.trial_metrics),
        "final_metrics": list(state.final_metrics),
        "has_logged_files": state.has_logged_files,
        "higher_is_better": state.plan.get("higher_is_better", {}),
        "params": [*params, "seed"] if len(state.plan.get("seeds", ())) > 1 else list(params),
        "notes": [{"time": note["time"], "text": str(note["text"])} for note in state.notes],
    }


def outcome(job: Job, status: str, has_diverged: bool) -> str:
    """The job's status or, where there is more to say, that."""
    if status == "failed":
        return status
    if has_diverged:
        return "diverged"
    return "dropped" if job.dropped else "stopped early" if job.result and job.result.stopped_early else status


def board_row(state: RunState, job: Job, metrics: list[str] | None = None) -> Row:
    """The job's row of `mlgym results`, with its progress and, until it is done, its latest epoch's metrics."""
    row = job_row(state, job)
    row["outcome"] = outcome(job, row["status"], job in diverged(state))
    row["device"], row["epochs"], row["progress"] = job.device, job.epochs, 1.0
    row["headline"] = headline(job.error) if job.error else None
    row["metrics"] = _scores(row["metrics"], metrics)
    if not job.result:
        within = state.progress.get(job.stack) if row["status"] == "running" and job.stack is not None else None
        row["progress"] = (row["trained"] + (within["batch"] / within["batches"] if within else 0)) / max(1, job.epochs)
        row["latest"] = _scores(job.history.latest(), metrics)
    return row


def _scores(scores: dict[str, float], wanted: list[str] | None) -> Row:
    scores = scores if wanted is None else {name: scores[name] for name in wanted if name in scores}
    return scores if math.isfinite(sum(scores.values())) else strict(scores)


def _status(state: RunState) -> str:
    if state.ended:
        return state.ended["status"]
    return "running" if state.live else "interrupted" if state.launches else "queued"


def _open(state: RunState) -> bool:
    return any(not (job.result or job.error or job.dropped) for job in state.jobs.values())


@until_next_event
def best_score(state: RunState) -> dict[str, Any]:
    """The best score of any algorithm. Experiments never compete, so of several the first one stands for the run."""
    subjects = jobs_by_algorithm(state)
    first = next((experiment for experiment, _ in subjects), None)
    leaders = [
        best for (experiment, _), jobs in subjects.items() if experiment == first and (best := leader(state, jobs))
    ]
    is_provisional = any(unfinished(state, job) for job in state.jobs.values() if job.role == "trial")
    if not leaders:
        return {"best": None, "best_of": "", "provisional": is_provisional}
    leading, score = (max if state.higher_is_better(state.select) else min)(leaders, key=lambda entry: entry[1])
    config = state.configs[leading]
    subject = ", ".join(filter(None, [settings(state.experiments[config.experiment].params), config.algorithm]))
    return {"best": score, "best_of": subject, "provisional": is_provisional}
