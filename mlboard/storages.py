"""Where the board may read a run's files. A log can come from anyone, so its word for a storage is not enough."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from datastack import StorageConnector
from datastack.storage.file import FileStorage
from mlboard.library import RUN_ID, NotFound
from mlboard.run import Run
from mlgym.core.errors import InputError
from mlgym.remote.files import file_path
from mlgym.runs.folder import run_storage
from mlgym.runs.state import RunState


class Storages:
    """`urls` are those that the board was given. The run in `starter` started the board, and may name any."""

    def __init__(self, urls: Iterable[str] = (), starter: Path | None = None) -> None:
        self._urls = {url.rstrip("/") if "://" in url else str(Path(url).expanduser().resolve()) for url in urls}
        self._starter = starter and starter.resolve()

    def holding(self, run: Run, state: RunState, key: str) -> StorageConnector:
        if file_path(run.folder, key).is_file():
            return FileStorage(run.folder)
        launch = state.launches[-1]
        if not (url := launch["storage"]):
            raise NotFound(f"The run's folder has no {key}.")
        if url.rstrip("/") not in self._urls and run.folder != self._starter:
            raise NotFound(
                f"This run keeps its files in {url}, and the board reads only storages that it was given. "
                f"If you trust that one, start mlboard with --storage {shlex.quote(url)}"
            )
        if not RUN_ID.fullmatch(launch["run"]):
            raise InputError(f"{launch['run']!r} is not a run's id.")
        return run_storage(run.folder, state)
