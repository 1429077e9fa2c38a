"""How far runs and jobs have come."""

import math
from collections import Counter
from itertools import chain
from typing import Any

from mlboard.state import BoardState
from mlgym.reports.scores import job_row, score
from mlgym.reports.tables import Row, strict
from mlgym.runs.progress import seconds_left, share_done
from mlgym.runs.selection import jobs_by_algorithm, rank, winner
from mlgym.runs.state import Job, RunState


def overview(key: str, state: BoardState) -> dict[str, Any]:
    status = _status(state)
    return {
        "id": key,
        "name": str(state.launches[-1]["name"]) if state.launches else key,
        "status": status,
        "error": None,
        "counts": Counter(map(state.status, state.jobs.values())),
        "progress": 1.0 if status in ("done", "failed") and not _open(state) else share_done(state),
        "seconds": state.seconds,
        "seconds_left": seconds_left(state) if status == "running" else None,
        "updated": state.time,
        "select": state.select,
        "best": _best(state),
    }


def unreadable(key: str, error: Exception) -> dict[str, Any]:
    return overview(key, BoardState()) | {"status": "unreadable", "error": str(error)}


def detail(key: str, state: BoardState) -> dict[str, Any]:
    swept = [experiment.params for experiment in state.experiments.values()]
    swept += [config.params for config in state.configs.values()]
    params = dict.fromkeys(chain(*swept))
    return overview(key, state) | {
        "configs": len(state.configs),
        "curve_metrics": list(state.curve_metrics),
        "trial_metrics": list(state.trial_metrics),
        "higher_is_better": state.plan.get("higher_is_better", {}),
        "params": [*params, "seed"] if len(state.plan.get("seeds", ())) > 1 else list(params),
        "notes": [{"time": note["time"], "text": str(note["text"])} for note in state.notes],
    }


def board_row(state: RunState, job: Job) -> Row:
    """The job's row of `mlgym results`, with its progress and, until it is done, its latest epoch's metrics."""
    row = job_row(state, job)
    row["device"], row["epochs"], row["progress"] = job.device, job.epochs, 1.0
    if not job.result:
        within = state.progress.get(job.stack) if row["status"] == "running" and job.stack is not None else None
        row["progress"] = (row["trained"] + (within["batch"] / within["batches"] if within else 0)) / max(1, job.epochs)
        row["latest"] = strict(job.history.latest())
    elif not math.isfinite(sum(row["metrics"].values())):
        row["metrics"] = strict(row["metrics"])
    return row


def _status(state: RunState) -> str:
    if state.ended:
        return state.ended["status"]
    return "running" if state.live else "interrupted" if state.launches else "queued"


def _open(state: RunState) -> bool:
    return any(not (job.result or job.error or job.dropped) for job in state.jobs.values())


def _best(state: RunState) -> float | None:
    """The selected config's score. A run with several experiments or algorithms has no single one."""
    found = list(jobs_by_algorithm(state).values())
    best = winner(state, found[0]) if len(found) == 1 else None
    trials = [job for job in state.jobs.values() if job.config == best and job.role == "trial" and not job.dropped]
    return next((mean for _, mean in rank(state, trials, lambda job: score(job, state.select))), None)
