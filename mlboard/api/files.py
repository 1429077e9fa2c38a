"""A run's log and files. Only the run's own folder is read, whatever `storage` its launch names."""

from fastapi import APIRouter
from starlette.responses import FileResponse, Response, StreamingResponse

from mlboard import schema
from mlboard.api.common import Opened, Reply, attachment
from mlboard.library import NotFound
from mlgym.remote.files import file_path, log_chunks, stored_keys
from mlgym.runs.log import LOG_NAME

router = APIRouter(prefix="/runs/{run}")


@router.get("/log", response_class=Response)
def download_log(run: Opened) -> Response:
    """The event log, byte for byte, up to its last whole event."""
    _, size = run.extent
    return StreamingResponse(log_chunks(run.folder, size), headers=attachment(LOG_NAME) | {"Content-Length": str(size)})


@router.get("/files", response_model=list[schema.StoredFile])
def list_files(reply: Reply, run: Opened) -> Response:
    """The run's weights, predictions, checkpoints and code."""
    sizes = {key: run.file_size(key) for key in stored_keys(run.folder)}
    return reply([{"key": key, "bytes": size} for key, size in sizes.items() if size is not None])


@router.get("/files/{key:path}", response_class=Response)
def download_file(run: Opened, key: str) -> Response:
    path = file_path(run.folder, key)
    if not path.is_file():
        raise NotFound(f"The run's folder has no {key}.")
    return FileResponse(path, headers=attachment(path.name))
