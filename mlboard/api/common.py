"""What the routes share."""

import time
from collections.abc import Callable
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import Depends, Query
from starlette.requests import HTTPConnection
from starlette.responses import Response

from mlboard.changes import encode
from mlboard.library import Library, NotFound
from mlboard.run import Run
from mlgym.runs.records import Job
from mlgym.runs.state import RunState


def _library(request: HTTPConnection) -> Library:
    return request.app.state.library


Served = Annotated[Library, Depends(_library)]


def opened(library: Served, run: str) -> Run:
    found = library.get(run)
    found.opened = time.monotonic()
    return found


Opened = Annotated[Run, Depends(opened)]
At = Annotated[int | None, Query(ge=0, description="Answer as the run stood after this many events.")]


def _reply(request: HTTPConnection) -> Callable[[Any], Response]:
    def reply(content: Any) -> Response:
        headers = {"Cache-Control": "no-store"}
        if (since := request.headers.get("MLboard-Since")) is None:
            return Response(encode(content), media_type="application/json", headers=headers)
        body, headers["MLboard-Answer"], is_patch = request.app.state.answers.give(content, since)
        headers |= {"MLboard-Patches": since} if is_patch else {}
        return Response(body, media_type="application/json", headers=headers)

    return reply


Reply = Annotated[Callable[[Any], Response], Depends(_reply)]
"""Sends JSON, or a patch. Response models only describe the API: a check would cost more than making the answer."""

Format = Literal["csv", "json", "markdown", "latex"]
SUFFIXES = {"csv": "csv", "json": "json", "markdown": "md", "latex": "tex"}


def find_job(state: RunState, job: str) -> Job:
    if job not in state.jobs:
        raise NotFound(f"This run has no job {job}, or not yet.")
    return state.jobs[job]


def attachment(name: str) -> dict[str, str]:
    """Headers that make a browser save an answer, and never show it as a page."""
    return {
        "Content-Disposition": f"attachment; filename*=utf-8''{quote(name, safe='')}",
        "Content-Type": "application/octet-stream",
    }
