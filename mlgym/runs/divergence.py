"""Tells the jobs whose training has diverged, and the values that would flatten a scale."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from mlgym.core.job_config import dereferenced
from mlgym.runs.records import Job
from mlgym.runs.state import RunState

EXPLODED = 1e4  # times the smallest loss after one epoch, among jobs with the same data and kind of loss


def diverged_jobs(state: RunState) -> set[Job]:
    """Those whose latest loss is not finite, or has exploded. An earlier epoch may still give them a good score."""
    kinds = {
        config.id: (config.experiment, dereferenced(config.job_config.get("loss") or {}).get("use"))
        for config in state.configs.values()
    }
    alike = defaultdict(list)
    for job in state.jobs.values():
        alike[kinds[job.config]].append(job)
    return {job for jobs in alike.values() for split in ("train", "val") for job in _diverged(jobs, split)}


def _diverged(jobs: list[Job], split: str) -> list[Job]:
    losses = {job: ends for job in jobs if (ends := job.history.ends(f"{split}/loss"))}
    firsts = [abs(first) for first, _ in losses.values() if math.isfinite(first)]
    if not firsts and split == "val":  # this loss cannot be computed on those rows
        return []
    limit = EXPLODED * max(1, min(firsts, default=1))
    return [job for job, (_, last) in losses.items() if not -math.inf < last <= limit]


def far_limit(reference: float, distances: Sequence[float] | np.ndarray) -> float:
    """How far from `reference` a value may be without flattening the healthy ones, which are at `distances`."""
    usual = sorted(distances)[(len(distances) - 1) // 2] if len(distances) else 0
    return max(4 * max(1, abs(reference)), 10 * float(usual))
