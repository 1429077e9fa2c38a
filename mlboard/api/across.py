"""Comparing runs."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from starlette.responses import Response

from mlboard import schema
from mlboard.across import States, overlay, side_by_side
from mlboard.api.common import SUFFIXES, Format, Reply, Served, attachment, opened
from mlboard.library import Library
from mlgym.reports.formats import render_runs

MOST_RUNS = 50
Keys = Annotated[list[str], Query(min_length=1, max_length=MOST_RUNS)]

router = APIRouter(prefix="/compare")


@contextmanager
def _states(library: Library, keys: list[str]) -> Iterator[tuple[States, dict[str, Path]]]:
    """By the runs' names or, where two have the same, by their ids."""
    runs = {key: opened(library, key) for key in keys}
    with ExitStack() as stack:
        states = {key: stack.enter_context(runs[key].state()) for key in sorted(runs)}  # one order, so no deadlock
        names = {key: run.name(states[key]) for key, run in runs.items()}
        names = names if len(set(names.values())) == len(names) else {key: key for key in runs}
        yield {names[key]: states[key] for key in runs}, {names[key]: run.folder for key, run in runs.items()}


@router.get("", response_model=schema.SideBySide)
def compare_runs(reply: Reply, library: Served, run: Keys) -> Response:
    """The runs' winners, the tests between them, and how their configs and code differ."""
    with _states(library, run) as (states, folders):
        return reply(side_by_side(states, folders))


@router.post("/curves", response_model=schema.Curves)
def overlay_curves(reply: Reply, library: Served, run: Keys, query: schema.OverlayQuery) -> Response:
    """A line for each run's best config."""
    with _states(library, run) as (states, _):
        return reply(overlay(states, query))


@router.get("/results", response_class=Response)
def export_comparison(
    library: Served, run: Keys, by: Literal["summary", "comparison"] = "summary", format: Format = "csv"
) -> Response:
    """What `mlgym results` prints for several runs."""
    with _states(library, run) as (states, _):
        return Response(render_runs(states, by, format) + "\n", headers=attachment(f"runs.{SUFFIXES[format]}"))
