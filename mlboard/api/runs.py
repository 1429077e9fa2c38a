"""Runs and their aggregates, which come from the same code as `mlgym results`."""

import time
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request
from starlette.responses import Response

from mlboard import schema
from mlboard.api.common import At, Opened, Served, attachment, json
from mlboard.curves import curves
from mlboard.library import NotFound
from mlboard.overview import detail, overview, unreadable
from mlboard.run import MALFORMED, Run
from mlgym.core.errors import InputError
from mlgym.reports.comparison import comparison
from mlgym.reports.formats import By, render
from mlgym.reports.notes import summary_notes
from mlgym.reports.scores import counted_trials, statistics
from mlgym.reports.tables import by_config, strict, summary

IDLE_SECONDS = 300

router = APIRouter(prefix="/runs")


@router.get("", response_model=list[schema.Overview])
def list_runs(request: Request, library: Served) -> Response:
    """Every run, the latest first."""
    known = request.app.state.overviews
    request.app.state.overviews = found = {key: _overview(run, known.get(key)) for key, run in library.runs().items()}
    return json(sorted((row for _, row in found.values()), key=lambda row: -row["updated"]))


def _overview(run: Run, known: tuple[str, dict[str, Any]] | None) -> tuple[str, dict[str, Any]]:
    """Overviews are small and are kept. The states behind them stay in memory only while they are of use."""
    try:
        version = run.version
        if known is None or known[0] != version:
            with run.state() as state:
                known = version, overview(run.key, state)
    except (InputError, OSError, *MALFORMED) as error:
        return "", unreadable(run.key, error)
    if known[1]["status"] != "running" and time.monotonic() > run.opened + IDLE_SECONDS:
        run.unload()
    return known


@router.get("/{run}", response_model=schema.RunDetail)
def get_run(run: Opened, at: At = None) -> Response:
    """A run's progress, and the names of its parameters and metrics. `events` counts all, whatever `at` is."""
    with run.state(at) as state:
        return json(detail(run.key, state) | {"events": run.extent[0]})


@router.get("/{run}/configs", response_model=list[schema.ConfigRow])
def list_configs(run: Opened, metric: Annotated[list[str] | None, Query()] = None, at: At = None) -> Response:
    """The leaderboard, with the scores of each given `metric`, or of all."""
    with run.state(at) as state:
        return json(strict(by_config(state, metric and dict.fromkeys(metric))))


@router.get("/{run}/configs/{config}", response_model=schema.ConfigDetail)
def get_config(run: Opened, config: str, at: At = None) -> Response:
    """A config with every default filled in, and all its scores."""
    with run.state(at) as state:
        if config not in state.configs:
            raise NotFound(f"This run has no config {config}.")
        trials = counted_trials([job for job in state.jobs.values() if job.config == config and job.role == "trial"])
        return json({"blueprint": state.configs[config].job_config, "metrics": strict(statistics(trials))})


@router.get("/{run}/summary", response_model=list[schema.Summary])
def get_summary(run: Opened, at: At = None) -> Response:
    """What was selected and how it scores, for each experiment and algorithm."""
    with run.state(at) as state:
        return json([strict(row) | {"notes": summary_notes(state, [row])} for row in summary(state)])


@router.get("/{run}/comparison", response_model=list[schema.AlgorithmPair])
def compare_algorithms(run: Opened, at: At = None) -> Response:
    """Whether each pair of algorithms differs, by a corrected paired t-test over folds."""
    with run.state(at) as state:
        return json(comparison(state))


@router.post("/{run}/curves", response_model=schema.Curves)
def get_curves(run: Opened, query: schema.CurveQuery, at: At = None) -> Response:
    """Lines of one metric by epoch. Null stands where a value is missing or not finite."""
    with run.state(at) as state:
        return json(curves(state, query))


@router.get("/{run}/results", response_class=Response)
def export_results(
    run: Opened,
    by: By = "job",
    format: Literal["csv", "json", "markdown", "latex"] = "csv",
    at: At = None,
) -> Response:
    """What `mlgym results` prints, never thinned."""
    suffix = {"markdown": "md", "latex": "tex"}.get(format, format)
    with run.state(at) as state:
        return Response(render(state, by, format) + "\n", headers=attachment(f"{run.key}-by-{by}.{suffix}"))
