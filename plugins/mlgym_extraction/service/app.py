"""The HTTP interface."""

import json
import tempfile
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from typing import Any, BinaryIO, cast

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

import datastack
import mlgym
from mlboard.guard import Access, Guard, Program
from mlgym_extraction.batch import check_fields
from mlgym_extraction.service.callbacks import CallbackRules
from mlgym_extraction.service.queues import JobQueue
from mlgym_extraction.service.store import Job, Store
from mlgym_extraction.settings import Settings

TOKEN_VARIABLE = "MLGYM_EXTRACT_TOKEN"
_FORM_OVERHEAD = 1 << 16


class Options(BaseModel):
    """Of a submission, from its query or its form."""

    model_config = ConfigDict(extra="forbid")

    name: str | None = Field(None, max_length=1000)
    callback: str | None = Field(None, max_length=2000)
    fields: str | None = None
    blocks: bool = False


def create_app(
    store: Store, queue: JobQueue, settings: Settings, fields: Collection[str], rules: CallbackRules, access: Access
) -> ASGIApp:
    app = FastAPI(title="MLgym extraction", docs_url=None, redoc_url=None)
    for kind, status in [(mlgym.InputError, 422), (ClientDisconnect, 400), (datastack.StorageError, 503)]:
        app.add_exception_handler(kind, _answering(status))

    def accept(file: BinaryIO, options: Options) -> str:
        job = Job(options.name, options.fields.split(",") if options.fields else None, options.blocks, options.callback)
        check_fields(job.fields, fields)
        if job.callback is not None:
            rules.checked(job.callback)
        size = file.seek(0, 2)
        file.seek(0)
        try:
            settings.check_file(file.read(1024), size)
        except mlgym.InputError as error:
            raise HTTPException(413 if size > settings.max_bytes else 422, str(error)) from None
        file.seek(0)
        job_id = store.accept(job, file)
        with suppress(Exception):  # it is stored, and will be queued again
            queue.add([job_id])
        return job_id

    def existing(job_id: str) -> Job:
        if not (job_id.isascii() and job_id.isalnum() and len(job_id) == 32 and (job := store.job(job_id))):
            raise HTTPException(404, "There is no such document.")
        return job

    @app.post("/documents", status_code=202)
    async def submit(request: Request, response: Response) -> dict[str, str]:
        """Submit a PDF as the body, or as the form field `file`. Options: name, callback, fields and blocks."""
        async with _upload(request) as (file, options):
            job_id = await run_in_threadpool(accept, file, options)
        response.headers["Location"] = f"/documents/{job_id}"
        return {"id": job_id, "status": "pending"}

    @app.get("/documents/{job_id}")
    def status_of(job_id: str) -> dict[str, Any]:
        """The status is pending, done or failed."""
        job, result = existing(job_id), store.result(job_id)
        answer: dict[str, Any] = {"id": job_id, "file": job.name, "status": "pending" if result is None else "done"}
        if result and (error := json.loads(result).get("error")):
            answer |= {"status": "failed", "error": error}
        if job.callback and (delivery := store.delivery(job_id)):
            answer["callback"] = {"status": delivery.status, "attempts": delivery.attempts, "error": delivery.error}
        return answer

    @app.get("/documents/{job_id}/result")
    def result_of(job_id: str) -> Response:
        existing(job_id)
        if (result := store.result(job_id)) is None:
            raise HTTPException(409, "The document has not been read yet.", {"Retry-After": "1"})
        return Response(result, media_type="application/json")

    @app.delete("/documents/{job_id}", status_code=204)
    @app.delete("/documents/{job_id}/result", status_code=204)
    def delete(job_id: str) -> None:
        """Delete the document and its result, or withdraw it while it waits."""
        existing(job_id)
        store.delete(job_id)

    without_token = "This service needs its token, as `Authorization: Bearer TOKEN`."
    return Guard(app, access, Program("mlgym-extract serve", without_token, settings.max_bytes + _FORM_OVERHEAD))


def _answering(status: int) -> Any:
    return lambda request, error: JSONResponse({"detail": str(error)}, status)


@asynccontextmanager
async def _upload(request: Request) -> AsyncIterator[tuple[BinaryIO, Options]]:
    given = {key: value for key, value in request.query_params.items() if key != "token"}
    if request.headers.get("content-type", "").startswith("multipart/form-data"):
        async with request.form(max_files=1) as form:
            if not isinstance(upload := form.get("file"), UploadFile):
                raise mlgym.InputError("The form needs the PDF in its field `file`.")
            others = {key: value for key, value in form.items() if key != "file"}
            yield upload.file, _options({"name": upload.filename, **others, **given})
        return
    options = _options(given)
    with tempfile.SpooledTemporaryFile(4 << 20) as file:
        async for chunk in request.stream():
            file.write(chunk)
        yield cast(BinaryIO, file), options


def _options(given: dict[str, Any]) -> Options:
    try:
        return Options(**given)
    except ValidationError as error:
        problems = " ".join(f"{problem['loc'][0]}: {problem['msg']}." for problem in error.errors())
        raise mlgym.InputError(f"{problems} The options are {', '.join(Options.model_fields)}.") from None
