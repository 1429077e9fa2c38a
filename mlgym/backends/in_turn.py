"""Trains the jobs of a work item one after another, for backends whose jobs have no epochs.

The item ends early once it has results worth keeping, and the coordinator hands out the rest again. So a kill loses
little, and a job that raises is always the first of its item.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.numpy

from mlgym.backends.torch.tensor_files import save_members, store
from mlgym.backends.work_item import JobSpec, Paused, WorkItem, metric_columns
from mlgym.core.events import TrainingEvent
from mlgym.scoring.evaluation import Scored

SECONDS_PER_ITEM = 1.5


@dataclass(frozen=True)
class Finished:
    state: dict[str, Any]  # for the weights file
    scored: dict[str, Scored]  # by split


def train_in_turn(
    item: WorkItem,
    train: Callable[[JobSpec], Finished],
    emit: Callable[[TrainingEvent], None],
    stop_asked: Callable[[], bool],
) -> None:
    finished: dict[JobSpec, Finished] = {}
    began = time.monotonic()
    for job in item.jobs:
        if stop_asked() or (finished and time.monotonic() - began > SECONDS_PER_ITEM):
            break
        emit(
            {
                "type": "start",
                "stack": item.stack,
                "jobs": [job.id],
                "device": "cpu",
                "epoch": 0,
                "batch": 0,
                "epochs": [0],
            }
        )
        try:
            finished[job] = train(job)
        except (Exception, SystemExit):
            if not finished:
                raise
            break
    if not finished:
        raise Paused
    _report(item, finished, time.monotonic() - began, emit)


def _report(
    item: WorkItem, finished: dict[JobSpec, Finished], seconds: float, emit: Callable[[TrainingEvent], None]
) -> None:
    ids, metrics, tracked = [job.id for job in finished], [], []
    arrays: dict[str, np.ndarray] = {}
    for job, found in finished.items():
        scores = {(split, name): value for split, one in found.scored.items() for name, value in one.metrics.items()}
        metrics.append({f"{split}/{name}": value for (split, name), value in scores.items()})
        shown = ("val", *job.job_config["track"])
        tracked.append({f"{split}/{name}": value for (split, name), value in scores.items() if split in shown})
        for split in found.scored.keys() - {"train"}:
            stored = found.scored[split].arrays(job.fold.splits[split])
            arrays |= {f"{job.id}/{split}/{name}": array for name, array in stored.items()}
    weights = save_members(item.storage, "weights", {job.id: found.state for job, found in finished.items()})
    predictions = store(item.storage, "predictions", safetensors.numpy.save(arrays))
    emit(
        {
            "type": "epoch",
            "stack": item.stack,
            "jobs": ids,
            "epoch": 1,
            "seconds": seconds,
            "metrics": metric_columns(tracked),
        }
    )
    emit(
        {
            "type": "done",
            "stack": item.stack,
            "jobs": ids,
            "epoch": [1] * len(ids),
            "trained": [1] * len(ids),
            "stopped_early": [False] * len(ids),
            "metrics": metric_columns(metrics),
            "weights": weights,
            "predictions": predictions,
        }
    )
