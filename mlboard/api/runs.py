"""Runs and their aggregates, which come from the same code as `mlgym results`."""

import time
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from starlette.responses import Response

from mlboard import schema
from mlboard.analysis import analysis, summaries
from mlboard.api.common import SUFFIXES, At, Format, Opened, Reply, Served, attachment
from mlboard.curves import curves, legend
from mlboard.library import NotFound
from mlboard.overview import detail, overview, unreadable
from mlboard.run import MALFORMED, Run
from mlgym.core.errors import InputError
from mlgym.reports.comparison import comparison
from mlgym.reports.differences import differences
from mlgym.reports.formats import By, render
from mlgym.reports.scores import counted_trials, statistics
from mlgym.reports.so_far import spreads_so_far
from mlgym.reports.tables import by_config, strict
from mlgym.runs.records import Job
from mlgym.runs.state import RunState

IDLE_SECONDS = 300

router = APIRouter(prefix="/runs")


@router.get("", response_model=list[schema.Overview])
def list_runs(reply: Reply, request: Request, library: Served) -> Response:
    """Every run, the latest first."""
    known = request.app.state.overviews
    request.app.state.overviews = found = {key: _overview(run, known.get(key)) for key, run in library.runs().items()}
    return reply(sorted((row for _, row in found.values()), key=lambda row: -row["updated"]))


def _overview(run: Run, known: tuple[str, dict[str, Any]] | None) -> tuple[str, dict[str, Any]]:
    """Overviews are small and are kept. The states behind them stay in memory only while they are of use."""
    try:
        version = run.version
        if known is None or known[0] != version:
            with run.state() as state:
                known = version, overview(run, state)
    except (InputError, OSError, *MALFORMED) as error:
        return "", unreadable(run, error)
    if known[1]["status"] != "running" and time.monotonic() > run.opened + IDLE_SECONDS:
        run.unload()
    return known


@router.get("/{run}", response_model=schema.RunDetail)
def get_run(reply: Reply, run: Opened, at: At = None) -> Response:
    """A run's progress, and the names of its parameters and metrics. `events` counts all, whatever `at` is."""
    with run.state(at) as state:
        return reply(detail(run, state) | {"events": run.extent[0]})


@router.get("/{run}/configs", response_model=list[schema.ConfigRow])
def list_configs(
    reply: Reply, run: Opened, metric: Annotated[list[str] | None, Query()] = None, at: At = None
) -> Response:
    """The configs of the results, with the final scores of each given `metric`, or of all."""
    with run.state(at) as state:
        return reply(strict(by_config(state, metric and dict.fromkeys(metric))))


@router.get("/{run}/configs/{config}", response_model=schema.ConfigDetail)
def get_config(reply: Reply, run: Opened, config: str, at: At = None) -> Response:
    """A config with every default filled in, and all its scores."""
    with run.state(at) as state:
        metrics = strict(statistics(counted_trials(_trials(state, config))))
        return reply({"blueprint": state.configs[config].job_config, "metrics": metrics})


@router.get("/{run}/differences", response_model=schema.ConfigDifferences)
def compare_configs(reply: Reply, run: Opened, config: Annotated[list[str], Query()], at: At = None) -> Response:
    """All settings in which the configs differ, and their scores so far on training and validation rows."""
    with run.state(at) as state:
        names = [name for name in state.curve_metrics | state.trial_metrics if name.startswith(("train/", "val/"))]
        scores = [strict(spreads_so_far(state, _trials(state, one), names)) for one in config]
        return reply({"settings": differences([state.configs[one].job_config for one in config]), "scores": scores})


def _trials(state: RunState, config: str) -> list[Job]:
    if config not in state.configs:
        raise NotFound(f"This run has no config {config}.")
    return [job for job in state.jobs.values() if job.config == config and job.role == "trial"]


@router.get("/{run}/summary", response_model=list[schema.Summary])
def get_summary(reply: Reply, run: Opened, at: At = None) -> Response:
    """What was selected and how it scores, for each experiment and algorithm."""
    with run.state(at) as state:
        return reply(summaries(state))


@router.post("/{run}/analysis", response_model=schema.Analysis)
def get_analysis(reply: Reply, run: Opened, query: schema.AnalysisQuery, at: At = None) -> Response:
    """The leaderboard with provisional scores, the parameters' effects, a heat map, and a search's progress."""
    with run.state(at) as state:
        return reply(analysis(state, query))


@router.get("/{run}/comparison", response_model=list[schema.AlgorithmPair])
def compare_algorithms(reply: Reply, run: Opened, at: At = None) -> Response:
    """Whether each pair of algorithms differs, by a corrected paired t-test over folds."""
    with run.state(at) as state:
        return reply(comparison(state))


@router.post("/{run}/curves", response_model=schema.Curves)
def get_curves(reply: Reply, run: Opened, query: schema.CurveQuery, at: At = None) -> Response:
    """Lines of one metric by epoch. Null stands where a value is missing or not finite."""
    with run.state(at) as state:
        return reply(curves(state, query))


@router.post("/{run}/legend", response_model=schema.Legend)
def get_legend(reply: Reply, run: Opened, query: schema.LegendQuery, at: At = None) -> Response:
    """The lines that the charts of several metrics have between them, best first."""
    with run.state(at) as state:
        return reply(legend(state, query))


@router.get("/{run}/results", response_class=Response)
def export_results(run: Opened, by: By = "job", format: Format = "csv", at: At = None) -> Response:
    """What `mlgym results` prints, never thinned."""
    with run.state(at) as state:
        return Response(render(state, by, format) + "\n", headers=attachment(f"{run.key}-by-{by}.{SUFFIXES[format]}"))
