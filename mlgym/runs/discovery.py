"""Finds the run folders within a folder."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mlgym.core.errors import InputError
from mlgym.runs.log import LOG_NAME

MAX_FOLDERS = 50_000
STORED = ("weights", "predictions", "checkpoints", "frozen", "logs", "code")  # the folders that a run makes


def is_run(folder: Path) -> bool:
    log = folder / LOG_NAME
    return log.is_file() and not log.is_symlink()


def run_folders(root: Path) -> Iterator[Path]:
    """Nearest first, also those within another run. Links are not followed, since they could lead out of it."""
    queue = deque([root])
    for _ in range(MAX_FOLDERS):
        if not queue:
            return
        folder = queue.popleft()
        with suppress(OSError):
            stored = STORED if is_run(folder) else ()
            if stored:
                yield folder
            with os.scandir(folder) as entries:
                names = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
            names = [name for name in names if name not in stored or is_run(folder / name)]
            queue.extend(folder / name for name in sorted(names) if name[0] != "." and name != "node_modules")


def given_name(folder: Path) -> str:
    """What the user calls a run: its path within `runs/`, or else within the working folder, or else its last part."""
    path = folder.resolve()
    within = next((parent for parent in path.parents if parent.name == "runs"), Path.cwd())
    return path.relative_to(within).as_posix() if within in path.parents else path.name


def runs_in(folder: Path) -> list[Path]:
    """For a folder that the user has named, and that must hold some."""
    if not (runs := list(run_folders(folder))):
        raise InputError(f"{folder} is not a run folder: it has no {LOG_NAME}.")
    return runs
