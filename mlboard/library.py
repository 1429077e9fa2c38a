"""The runs at or under the served folder."""

import os
import re
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import orjson

from mlboard.run import Run
from mlgym.core.errors import InputError
from mlgym.remote.launch import run_key
from mlgym.runs.log import LOG_NAME, MALFORMED

MAX_FOLDERS = 50_000
SCAN_SECONDS = 1.0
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
                folders = {self._key(folder): folder for folder in _run_folders(self.root)}
                self._runs = {key: self._runs.get(key) or Run(key, folder) for key, folder in folders.items()}
                # A large tree is scanned less often.
                self._next_scan = began + max(SCAN_SECONDS, 20 * (time.monotonic() - began))
            return self._runs

    def get(self, key: str) -> Run:
        run = self._runs.get(key)
        if run is None or not _is_run(run.folder):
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
            if _is_run(self.root):
                raise InputError("This board serves a single run. Start one on a folder of runs to push others.")
            slug = re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII)[:80].strip(".-") or "run"
            folder = self.root / f"{slug}-{run_id[:12]}"
            log = folder / LOG_NAME
            if not folder.exists():
                folder.mkdir()
                log.touch()
            if folder.is_symlink() or not _is_run(folder) or log.stat().st_size:
                raise InputError(f"The board's folder {folder.name} holds something else.")
            return self.get(self._key(folder))

    def _key(self, folder: Path) -> str:
        return run_key(folder.relative_to(self.root.parent if folder == self.root else self.root))


def _is_run(folder: Path) -> bool:
    log = folder / LOG_NAME
    return log.is_file() and not log.is_symlink()


def _run_id(folder: Path) -> str | None:
    with suppress(OSError, *MALFORMED), (folder / LOG_NAME).open("rb") as log:
        return orjson.loads(log.readline())["run"]
    return None


def _run_folders(root: Path) -> Iterator[Path]:
    """Nearest first. Links are not followed, since they could lead out of the served folder."""
    queue = deque([root])
    for _ in range(MAX_FOLDERS):
        if not queue:
            return
        folder = queue.popleft()
        with suppress(OSError):
            if _is_run(folder):
                yield folder
                continue
            with os.scandir(folder) as entries:
                names = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
            queue.extend(folder / name for name in sorted(names) if name[0] != "." and name != "node_modules")
