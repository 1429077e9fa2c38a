"""What is read from a job's stored files: its predictions, its weights, and what its callbacks have logged."""

from copy import copy
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query, Request
from starlette.responses import Response

from datastack import StorageConnector
from mlboard import schema
from mlboard.api.common import At, Opened, Reply, attachment, find_job
from mlboard.curves import best_first, identity
from mlboard.library import NotFound
from mlboard.run import MALFORMED, Run
from mlgym.core.data_record import DataRecord
from mlgym.core.errors import InputError
from mlgym.core.job_config import has_epochs
from mlgym.runs.damage import damage_of
from mlgym.runs.logged import logged_files
from mlgym.runs.mistakes import calibration, cell_rows, fits, label_scores
from mlgym.runs.predictions import Rows, confusion, label_counts, read_predictions, roc
from mlgym.runs.records import Job
from mlgym.runs.state import RunState
from mlgym.runs.state_dict import state_dict_file

MAX_CLASSES = 100
ROC_POINTS = 400
Count = Annotated[int, Query(ge=0)]
SHOWN_AS = {"image": "image/png", "text": "text/plain; charset=utf-8"}

router = APIRouter(prefix="/runs/{run}")


def _storage(request: Request, run: Run, key: str) -> StorageConnector:
    """One in which the file is whole. The run is not held up while that is checked."""
    with run.state() as state:
        storage = request.app.state.storages.holding(run, state, key)
    if damage := damage_of(storage, key):
        raise NotFound(f"{damage} `mlgym resume` makes it again.")
    return storage


def _read(request: Request, run: Run, key: str) -> bytes:
    with _storage(request, run, key).get(key) as file:
        return file.read()


def _predictions(request: Request, run: Run, job: str, at: int | None) -> tuple[dict[str, Rows], DataRecord]:
    with run.state(at) as state:
        found = copy(find_job(state, job))  # it is read once the state may move on
        data = state.experiments[state.configs[found.config].experiment].data
    if not found.result:
        raise NotFound(f"Job {job} has not finished, so it has no predictions.")
    return read_predictions(_storage(request, run, found.result.predictions), found), data


@router.get("/jobs/{job}/predictions", response_model=list[schema.SplitReport])
def get_predictions(reply: Reply, request: Request, run: Opened, job: str, at: At = None) -> Response:
    """For each split: the confusion matrix, ROC and calibration, or predicted against true values."""
    splits, data = _predictions(request, run, job, at)
    return reply([_report(split, rows, data) for split, rows in splits.items()])


@router.get("/jobs/{job}/rows", response_model=schema.CellRows)
def get_rows(
    reply: Reply,
    request: Request,
    run: Opened,
    job: str,
    split: str,
    actual: Count,
    predicted: Count,
    limit: Count = 200,
    at: At = None,
) -> Response:
    """The rows in one cell of the confusion matrix, most confident first. Classes count from 0."""
    splits, data = _predictions(request, run, job, at)
    if split not in splits:
        raise NotFound(f"Job {job} has no predictions for '{split}'.")
    found = cell_rows(splits[split], data, actual, predicted)
    return reply({"total": len(found["row"])} | {name: values[:limit] for name, values in found.items()})


def _report(split: str, rows: Rows, data: DataRecord) -> dict[str, Any]:
    has_counts = "label" in rows and len(data["classes"]) <= MAX_CLASSES
    is_multilabel = data["task"] == "multilabel"
    matrix = confusion(rows, data) if has_counts and not is_multilabel else None
    by_label = has_counts and is_multilabel
    labels = [str(label) for label in data["classes"]] if by_label else []
    curves = []
    for curve in roc(rows, data):
        # Even steps along the curve keep its corners.
        kept = np.unique(np.searchsorted(curve.x + curve.y, np.linspace(0, 2, ROC_POINTS)))
        curves.append({"label": curve.label, "x": curve.x[kept], "y": curve.y[kept], "area": curve.area})
    return {
        "split": split,
        "rows": len(rows["row"]),
        "labels": matrix.labels if matrix else labels,
        "label_counts": label_counts(rows) if by_label else None,
        "label_scores": label_scores(rows) if by_label else None,
        "confusion": matrix.counts if matrix else None,
        "roc": curves,
        "rounded": "probabilities" in rows and rows["probabilities"].dtype == np.float16,
        "calibration": calibration(rows, data),
        "fits": fits(rows, data),
    }


@router.get("/jobs/{job}/weights.safetensors", response_class=Response)
def get_weights(request: Request, run: Opened, job: str, at: At = None) -> Response:
    """The `state_dict` of this job's model, at its selected epoch."""
    with run.state(at) as state:
        found = find_job(state, job)
        result, is_network = found.result, has_epochs(state.configs[found.config].job_config)
    if not result or not is_network:
        raise NotFound(f"Job {job} has no state_dict: it {'has not finished' if is_network else 'is no network'}.")
    if not result.weights:
        raise NotFound(f"`mlgym clean` has deleted the weights of job {job}.")
    try:
        content = state_dict_file(lambda key: _read(request, run, key), result.weights, job)
    except MALFORMED:
        raise InputError(f"{result.weights} does not hold the weights of job {job}.") from None
    return Response(content, headers=attachment(f"job-{job}.safetensors"))


@router.post("/logged", response_model=schema.Logged)
def list_logged(reply: Reply, run: Opened, query: schema.LoggedQuery, at: At = None) -> Response:
    """The names that jobs have logged images, text or files under and, for one name, each job's entries."""
    with run.state(at) as state:
        wanted = state.jobs if query.jobs is None else set(query.jobs)
        jobs = [job for job in state.jobs.values() if job.id in wanted]
        names = {job: dict.fromkeys(file["name"] for _, file in logged_files(job)) for job in jobs}
        known = list({name: None for found in names.values() for name in found})
        name = query.name if query.name in known else next(iter(known), None)
        jobs = best_first(state, [job for job in jobs if name in names[job]])
        shown = [_entries(state, job, name) for job in jobs[: query.limit]]
        return reply({"names": known, "name": name, "total": len(jobs), "jobs": shown})


def _entries(state: RunState, job: Job, name: str | None) -> dict[str, Any]:
    files = [(epoch, file) for epoch, file in logged_files(job) if file["name"] == name]
    entries = [{"epoch": epoch, "kind": file["kind"], "key": file["key"]} for epoch, file in files]
    return identity(state, job, "job") | {"entries": entries}


@router.get("/jobs/{job}/logged/{key:path}", response_class=Response)
def get_logged(request: Request, run: Opened, job: str, key: str) -> Response:
    """One logged image, text or file. A key names its content, so the answer never changes."""
    with run.state() as state:
        file = next((file for _, file in logged_files(find_job(state, job)) if file["key"] == key), None)
    if file is None:
        raise NotFound(f"Job {job} has not logged {key}.")
    suffix = "." + key.rpartition(".")[2]
    headers = attachment(file["name"].removesuffix(suffix) + suffix) | {"Cache-Control": "private, max-age=86400"}
    headers["Content-Type"] = SHOWN_AS.get(file["kind"], headers["Content-Type"])
    return Response(_read(request, run, key), headers=headers)
