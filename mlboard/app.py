"""The web application: the API under /api, and the compiled frontend."""

from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.requests import ClientDisconnect
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.staticfiles import StaticFiles

from datastack.errors import DatastackError
from mlboard.api import across, files, ingest, jobs, runs, stored, streams
from mlboard.changes import Answers
from mlboard.guard import Access, Guard
from mlboard.library import Library, NotFound
from mlboard.storages import Storages
from mlgym.core.errors import InputError

FRONTEND = Path(__file__).with_name("static")
NO_FRONTEND = (
    "The pages are missing, since npm did not build them at install time; the API works. Install Node.js 20.19 or "
    "later and install MLgym again, or run `npm ci && npm run build` in mlboard/frontend of a clone."
)


def create_app(root: Path, access: Access, storages: Storages) -> FastAPI:
    # FastAPI's own documentation pages would load scripts from other hosts.
    app = FastAPI(title="MLboard", version="1", openapi_url="/api/openapi.json", docs_url=None, redoc_url=None)
    app.state.library = Library(root)
    app.state.storages = storages
    app.state.sessions = {}
    app.state.watchers = 0
    app.state.answers = Answers()
    app.state.overviews = {}
    app.add_middleware(Guard, access=access)
    for module in (runs, jobs, stored, across, files, streams, ingest):
        app.include_router(module.router, prefix="/api")
    for kind in (InputError, DatastackError, ClientDisconnect):
        app.add_exception_handler(kind, _explain)
    app.add_exception_handler(RequestValidationError, _explain_request)
    app.add_api_route("/", _index, include_in_schema=False)
    if FRONTEND.is_dir():
        app.mount("/assets", StaticFiles(directory=FRONTEND / "assets"))
    return app


def _explain(_: Request, error: Exception) -> Response:
    return JSONResponse({"detail": str(error)}, 404 if isinstance(error, NotFound) else 400)


def _explain_request(_: Request, error: Exception) -> Response:
    assert isinstance(error, RequestValidationError)
    first = error.errors()[0]
    name, rule = first["loc"][-1], first["msg"].removeprefix("Input ").partition(",")[0]
    if first["type"].startswith("int_"):
        rule = "should be a whole number"
    text = f"`{name}` {rule}, not {first['input']!r:.80}." if rule.startswith("should") else f"`{name}`: {rule}."
    return JSONResponse({"detail": text}, 422)


def _index() -> Response:
    if not FRONTEND.is_dir():
        return PlainTextResponse(NO_FRONTEND, 503)
    return FileResponse(FRONTEND / "index.html", headers={"Cache-Control": "no-cache"})
