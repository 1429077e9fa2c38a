"""What the routes share."""

import time
from typing import Annotated, Any
from urllib.parse import quote

import orjson
from fastapi import Depends, Query
from starlette.requests import HTTPConnection
from starlette.responses import Response

from mlboard.library import Library
from mlboard.run import Run


def _library(request: HTTPConnection) -> Library:
    return request.app.state.library


Served = Annotated[Library, Depends(_library)]


def _opened(library: Served, run: str) -> Run:
    found = library.get(run)
    found.opened = time.monotonic()
    return found


Opened = Annotated[Run, Depends(_opened)]
At = Annotated[int | None, Query(ge=0, description="Answer as the run stood after this many events.")]


def json(content: Any) -> Response:
    """Response models describe the API. Checking each answer against them would cost more than making it."""
    body = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(body, media_type="application/json", headers={"Cache-Control": "no-store"})


def attachment(name: str) -> dict[str, str]:
    """Headers that make a browser save an answer, and never show it as a page."""
    return {
        "Content-Disposition": f"attachment; filename*=utf-8''{quote(name, safe='')}",
        "Content-Type": "application/octet-stream",
    }
