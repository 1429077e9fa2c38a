"""Jobs: their table, and all about one."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from starlette.responses import Response

from mlboard import schema
from mlboard.analysis import members
from mlboard.api.common import At, Opened, Reply, attachment, find_job
from mlboard.card import model_card
from mlboard.curves import loss_chart, loss_terms
from mlboard.overview import board_row
from mlboard.run import MALFORMED, Run
from mlboard.state import BoardState
from mlgym.core.errors import InputError
from mlgym.core.fold import split_sizes
from mlgym.core.job_config import has_epochs, needs_val
from mlgym.core.registry import components
from mlgym.reports.job_yaml import job_yaml
from mlgym.runs.records import Job

router = APIRouter(prefix="/runs/{run}/jobs")


@router.get("", response_model=list[schema.JobRow])
def list_jobs(
    reply: Reply, run: Opened, metric: Annotated[list[str] | None, Query()] = None, at: At = None
) -> Response:
    """Every job, in the sweep's order, with the scores of each given `metric`, or of all."""
    with run.state(at) as state:
        return reply([board_row(state, job, metric) for job in state.jobs.values()])


@router.get("/{job}", response_model=schema.JobDetail)
def get_job(reply: Reply, run: Opened, job: str, at: At = None) -> Response:
    """A job with its config, provenance and files."""
    with run.state(at) as state:
        return reply(_detail(run, state, find_job(state, job)))


@router.get("/{job}/card", response_class=Response)
def get_model_card(run: Opened, job: str, at: At = None) -> Response:
    """A model card, in Markdown."""
    with run.state(at) as state:
        card = model_card(run.name(state), state, _detail(run, state, find_job(state, job)))
    return Response(card, headers=attachment(f"model-card-{job}.md"))


@router.get("/{job}/config.yaml", response_class=Response)
def get_job_config(run: Opened, job: str, at: At = None) -> Response:
    """A config that trains this one job again."""
    with run.state(at) as state:
        return Response(_yaml(run, state, find_job(state, job)), headers=attachment(f"job-{job}.yaml"))


@router.get("/{job}/loss", response_model=schema.Curves)
def get_loss(reply: Reply, run: Opened, job: str, split: Literal["train", "val"] = "train", at: At = None) -> Response:
    """The loss and each of its named terms, by epoch."""
    with run.state(at) as state:
        return reply(loss_chart(state, find_job(state, job), split))


def _yaml(run: Run, state: BoardState, job: Job) -> str:
    # Only format 1 needs the components, for defaults that have changed since, and they take seconds to import.
    known = components() if state.launches[0]["format"] == 1 else {}
    try:
        return job_yaml(None if run.was_pushed(state) else run.folder, state, job, None, known)
    except MALFORMED:
        raise InputError("The run's log does not hold this job's whole config.") from None


def _detail(run: Run, state: BoardState, job: Job) -> dict[str, Any]:
    config = state.configs[job.config]
    experiment = state.experiments[config.experiment]
    launch = state.launches[job.launch - 1 if job.launch > 0 else -1]
    stack = state.stacks[job.stack] if job.stack is not None and has_epochs(config.job_config) else None
    try:
        text = _yaml(run, state, job)
    except InputError:
        text = None
    return board_row(state, job) | {
        "kind": "ensemble" if job.members else "network" if has_epochs(config.job_config) else "estimator",
        "blueprint": config.job_config,
        "yaml": text,
        "has_state_dict": bool(job.result and job.result.weights and has_epochs(config.job_config)),
        "data": experiment.data,
        "sizes": split_sizes(experiment.folds[job.fold], needs_val(config.job_config, experiment.data)),
        "stack_size": stack and len(stack["jobs"]),
        "alone_because": stack and stack["reason"],
        "loss_terms": loss_terms(state, job),
        "members": members(state, job),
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
        when = f" of the selected epoch, {result.epoch}" if len(job.history) > 1 else ""
        holds = {key: text + when for key, text in selected.items() if key} | holds
    return [{"key": key, "holds": text, "bytes": run.file_size(key)} for key, text in holds.items()]
