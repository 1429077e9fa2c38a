"""What a job's training gave, and how two trainings of one job differ."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from mlgym.backends.torch.tensor_files import load_members
from mlgym.runs.damage import require_whole
from mlgym.runs.failures import headline
from mlgym.runs.folder import storage_of
from mlgym.runs.records import Result
from mlgym.runs.state import RunState


@dataclass(frozen=True)
class Outcome:
    result: Result
    scores: dict[str, float]  # each epoch's, and then the final ones, by a name for people
    weights: dict[str, torch.Tensor]


def read_outcome(folder: Path, state: RunState, job_id: str) -> Outcome | str:
    """A job that has no result gives the reason."""
    job = state.jobs.get(job_id)
    if job is None or job.result is None:
        return headline(job.error) if job and job.error else "it did not run"
    names = [name for name in job.history.metrics if name.rpartition("/")[2] not in job.epoch_measures.incomplete]
    curves = {name: job.history.curve(name) for name in names}
    scores = {
        f"{name} in epoch {epoch + 1}": float(curve[epoch])
        for epoch in job.history.reported_epochs()
        for name, curve in curves.items()
    }
    storage, stored = storage_of(folder, state, job), {}
    if job.result.weights:
        require_whole(folder, storage, job.result.weights)
        stored = load_members(storage, job.result.weights, {job_id})[job_id]["weights"]
    weights = {name: value for name, value in stored.items() if isinstance(value, torch.Tensor)}
    return Outcome(job.result, scores | job.result.metrics, weights)


def score_difference(old: Outcome, new: Outcome, tolerance: float) -> str | None:
    """The first score that differs by more than this share of its size, or else the chosen epoch if that does."""
    for name, was in old.scores.items():
        now = new.scores.get(name, np.nan)
        if not np.isclose(was, now, rtol=tolerance, atol=tolerance / 100, equal_nan=True):
            return f"{name} is {was:.9g} against {now:.9g}"
    first, second = old.result, new.result
    if (first.epoch, first.trained) != (second.epoch, second.trained):
        return f"the best epoch is {first.epoch} of {first.trained} against {second.epoch} of {second.trained}"
    return None


def weight_difference(old: Outcome, new: Outcome, tolerance: float) -> str | None:
    """The first tensor that differs by more than this share of its largest value, or of 1 if that is more."""
    if not old.result.weights:  # `mlgym clean` has left only its scores
        return None
    if old.weights.keys() != new.weights.keys():
        return f"only one of them has {min(old.weights.keys() ^ new.weights.keys())}"
    for name, was in old.weights.items():
        now = new.weights[name]
        if was.shape != now.shape:
            return f"{name} has the shape {tuple(was.shape)} against {tuple(now.shape)}"
        if was.numel():
            was, now = (tensor.to(torch.complex128 if tensor.is_complex() else torch.float64) for tensor in (was, now))
            scale = max(1.0, float(was.abs().nan_to_num(0, 0).max()))
            if not torch.allclose(was, now, rtol=0, atol=tolerance * scale, equal_nan=True):
                return f"{name} is up to {float((was - now).abs().max()):.2g} apart"
    return None


def difference(old: Outcome, new: Outcome, tolerance: float) -> str | None:
    return score_difference(old, new, tolerance) or weight_difference(old, new, tolerance)
