"""The runs at or under the served folder."""

import re
import threading
import time
from contextlib import suppress
from pathlib import Path

import orjson

from mlboard.run import Run
from mlgym.core.errors import InputError
from mlgym.remote.launch import run_key
from mlgym.runs.discovery import is_run, run_folders
from mlgym.runs.log import LOG_NAME, MALFORMED

SCAN_SECONDS = 1.0
DEEPEST = 5  # parts of a pushed run's name
RUN_ID = re.compile(r"[\w-]{1,64}", re.ASCII)


class NotFound(InputError):
    pass


class Library:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self._runs: dict[str, Run] = {}
        self._next_scan = 0.0
        self._lock = threading.RLock()

    def runs(self, fresh: bool = False) -> dict[str, Run]:
        with self._lock:
            began = time.monotonic()
            if fresh or began >= self._next_scan:
                folders = {self._key(folder): folder for folder in run_folders(self.root)}
                self._runs = {
                    key: self._runs.get(key) or Run(key, folder, self._path(folder)) for key, folder in folders.items()
                }
                # A large tree is scanned less often.
                self._next_scan = began + max(SCAN_SECONDS, 20 * (time.monotonic() - began))
            return self._runs

    def get(self, key: str) -> Run:
        run = self._runs.get(key)
        if run is None or not is_run(run.folder):
            run = self.runs(fresh=True).get(key)
        if run is None:
            raise NotFound(f"This board has no run named {key}.")
        return run

    def destination(self, run_id: str, name: str) -> Run:
        """The board's copy of a pushed run, made empty if there is none yet."""
        if not RUN_ID.fullmatch(run_id):
            raise InputError("A run's id is 1 to 64 letters, digits, hyphens and underscores.")
        with self._lock:
            for run in self.runs(fresh=True).values():
                if _run_id(run.folder) == run_id:
                    return run
            if is_run(self.root) and len(self._runs) == 1:
                raise InputError("This board serves a single run. Start one on a folder of runs to push others.")
            folder = self._folder_for(name, run_id)
            log = folder / LOG_NAME
            if not folder.exists():
                folder.mkdir(parents=True)
                log.touch()
            if folder.is_symlink() or not is_run(folder) or log.stat().st_size:
                raise InputError(f"The board's folder {folder.name} holds something else.")
            return self.get(self._key(folder))

    def _folder_for(self, name: str, run_id: str) -> Path:
        """The name's folders are kept, unless one of them is a link, a file or a run."""
        words = (re.sub(r"[^\w .,=+()-]+", "-", part)[:50].strip(" .-") for part in name.split("/")[-DEEPEST:])
        *folders, last = [word for word in words if word and word != "node_modules"] or ["run"]
        parents = [self.root.joinpath(*folders[:depth]) for depth in range(1, len(folders) + 1)]
        if any(parent.is_symlink() or parent.is_file() or is_run(parent) for parent in parents):
            folders, last = [], "-".join([*folders, last])[-50:].strip(" .-")
        return self.root.joinpath(*folders, f"{last}-{run_id[:12]}")

    def _path(self, folder: Path) -> Path:
        return folder.relative_to(self.root.parent if folder == self.root else self.root)

    def _key(self, folder: Path) -> str:
        return run_key(self._path(folder))


def _run_id(folder: Path) -> str | None:
    with suppress(OSError, *MALFORMED), (folder / LOG_NAME).open("rb") as log:
        return orjson.loads(log.readline())["run"]
    return None
