"""Where a run's files are."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from datastack import StorageConnector, open_storage
from mlgym.core.errors import InputError
from mlgym.runs.state import Job, RunState


def refuse_url(folder: Path) -> None:
    """`Path` turns `s3://bucket/run` into a folder named `s3:`."""
    if folder.parts and re.fullmatch(r"[A-Za-z][A-Za-z0-9+.-]+:", folder.parts[0]):
        raise InputError(
            f"The run folder must be on this machine, and {folder.parts[0]}//… is a URL. "
            "To keep weights and checkpoints in a bucket, set `storage: s3://bucket/prefix` in the config."
        )


def run_storage(folder: Path, state: RunState) -> StorageConnector:
    """The storage of the keys that events name."""
    url = state.launches[-1]["storage"] if state.launches else None
    if not url:
        return open_storage(folder)
    root, mark, settings = url.partition("?")
    return open_storage(f"{root.rstrip('/')}/runs/{state.launches[-1]['run']}{mark}{settings}")


def storage_of(folder: Path, state: RunState, job: Job) -> StorageConnector:
    """For reading a finished job."""
    return storage_with(folder, state, job.last_result.weights) if job.last_result else run_storage(folder, state)


def storage_with(folder: Path, state: RunState, key: str) -> StorageConnector:
    """For reading one file. A copy that went through a board has the files, and may not reach their storage."""
    return open_storage(folder) if (folder / key).is_file() else run_storage(folder, state)


def checkpoint_keys(jobs: Iterable[Job]) -> Counter[str]:
    """How many uses each file under `checkpoints/` has."""
    return Counter(key for job in jobs for key in [*(saved["key"] for saved in job.checkpoints), *job.kept.values()])
