"""Finds the run folders within a folder."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from mlgym.runs.log import LOG_NAME

MAX_FOLDERS = 50_000


def is_run(folder: Path) -> bool:
    log = folder / LOG_NAME
    return log.is_file() and not log.is_symlink()


def run_folders(root: Path) -> Iterator[Path]:
    """Nearest first. Links are not followed, since they could lead out of it."""
    queue = deque([root])
    for _ in range(MAX_FOLDERS):
        if not queue:
            return
        folder = queue.popleft()
        with suppress(OSError):
            if is_run(folder):
                yield folder
                continue
            with os.scandir(folder) as entries:
                names = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
            queue.extend(folder / name for name in sorted(names) if name[0] != "." and name != "node_modules")
