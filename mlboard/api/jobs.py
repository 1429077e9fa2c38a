"""Jobs: their table, and all about one."""

from copy import copy
from typing import Any

import numpy as np
from fastapi import APIRouter, Request
from starlette.responses import Response

from mlboard import schema
from mlboard.api.common import At, Opened, attachment, json
from mlboard.card import model_card
from mlboard.library import NotFound
from mlboard.overview import board_row
from mlboard.run import Run
from mlgym.core.data_record import DataRecord
from mlgym.core.fold import split_sizes
from mlgym.core.job_config import has_epochs
from mlgym.runs.damage import damage_of
from mlgym.runs.predictions import Rows, confusion, label_counts, read_predictions, roc
from mlgym.runs.state import Job, RunState

MAX_CLASSES = 100
ROC_POINTS = 400

router = APIRouter(prefix="/runs/{run}/jobs")


@router.get("", response_model=list[schema.JobRow])
def list_jobs(run: Opened, at: At = None) -> Response:
    """Every job, in the sweep's order."""
    with run.state(at) as state:
        return json([board_row(state, job) for job in state.jobs.values()])


@router.get("/{job}", response_model=schema.JobDetail)
def get_job(run: Opened, job: str, at: At = None) -> Response:
    """A job with its config, provenance and files."""
    with run.state(at) as state:
        return json(_detail(run, state, _find(state, job)))


@router.get("/{job}/card", response_class=Response)
def get_model_card(run: Opened, job: str, at: At = None) -> Response:
    """A model card, in Markdown."""
    with run.state(at) as state:
        card = model_card(state, _detail(run, state, _find(state, job)))
    return Response(card, headers=attachment(f"model-card-{job}.md"))


@router.get("/{job}/predictions", response_model=list[schema.SplitReport])
def get_predictions(request: Request, run: Opened, job: str, at: At = None) -> Response:
    """The confusion matrix and ROC curves of each split."""
    with run.state(at) as state:
        found = copy(_find(state, job))  # it is read once the state may move on
        data = state.experiments[state.configs[found.config].experiment].data
        if not found.result:
            raise NotFound(f"Job {job} has not finished, so it has no predictions.")
        storage = request.app.state.storages.holding(run, state, found.result.predictions)
    if damage := damage_of(storage, found.result.predictions):
        raise NotFound(f"{damage} `mlgym resume` makes it again.")
    splits = read_predictions(storage, found)
    return json([_report(split, rows, data) for split, rows in splits.items()])


def _find(state: RunState, job: str) -> Job:
    if job not in state.jobs:
        raise NotFound(f"This run has no job {job}, or not yet.")
    return state.jobs[job]


def _detail(run: Run, state: RunState, job: Job) -> dict[str, Any]:
    config = state.configs[job.config]
    experiment = state.experiments[config.experiment]
    launch = state.launches[job.launch - 1 if job.launch > 0 else -1]
    stack = state.stacks[job.stack] if job.stack is not None and has_epochs(config.job_config) else None
    return board_row(state, job) | {
        "blueprint": config.job_config,
        "data": experiment.data,
        "sizes": split_sizes(experiment.folds[job.fold], has_epochs(config.job_config)),
        "stack_size": stack and len(stack["jobs"]),
        "alone_because": stack and stack["reason"],
        "provenance": launch["provenance"],
        "code": launch["code"]["files"],
        "storage": launch["storage"],
        "files": _files(run, job),
    }


def _files(run: Run, job: Job) -> list[dict[str, Any]]:
    holds = {saved["key"]: f"Warm-start state after epoch {saved['epoch']}" for saved in job.checkpoints}
    holds = {key: text for key, text in holds.items() if run.file_size(key) is not None}  # older ones get deleted
    holds |= {key: f"Weights kept at epoch {epoch}" for epoch, key in sorted(job.kept.items())}
    if result := job.result:
        selected = {result.weights: "Weights", result.predictions: "Predictions"}
        holds = {key: f"{text} of the selected epoch, {result.epoch}" for key, text in selected.items() if key} | holds
    return [{"key": key, "holds": text, "bytes": run.file_size(key)} for key, text in holds.items()]


def _report(split: str, rows: Rows, data: DataRecord) -> dict[str, Any]:
    has_counts = "label" in rows and len(data["classes"]) <= MAX_CLASSES
    is_multilabel = data["task"] == "multilabel"
    matrix = confusion(rows, data) if has_counts and not is_multilabel else None
    by_label = label_counts(rows) if has_counts and is_multilabel else None
    labels = [] if by_label is None else [str(label) for label in data["classes"]]
    curves = []
    for curve in roc(rows, data):
        # Even steps along the curve keep its corners.
        kept = np.unique(np.searchsorted(curve.x + curve.y, np.linspace(0, 2, ROC_POINTS)))
        curves.append({"label": curve.label, "x": curve.x[kept], "y": curve.y[kept], "area": curve.area})
    return {
        "split": split,
        "rows": len(rows["row"]),
        "labels": matrix.labels if matrix else labels,
        "label_counts": by_label,
        "confusion": matrix.counts if matrix else None,
        "roc": curves,
    }
