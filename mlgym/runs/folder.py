"""Where a run's files are."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from datastack import StorageConnector, open_storage
from mlgym.runs.state import Job, RunState


def run_storage(folder: Path, state: RunState) -> StorageConnector:
    """The storage of the keys that events name."""
    url = state.launches[-1]["storage"] if state.launches else None
    if not url:
        return open_storage(folder)
    root, mark, settings = url.partition("?")
    return open_storage(f"{root.rstrip('/')}/runs/{state.launches[-1]['run']}{mark}{settings}")


def storage_of(folder: Path, state: RunState, job: Job) -> StorageConnector:
    """For reading a finished job. A copy that went through a board has the files, and may not reach their storage."""
    if job.result and (folder / job.result.weights).is_file():
        return open_storage(folder)
    return run_storage(folder, state)


def checkpoint_keys(jobs: Iterable[Job]) -> Counter[str]:
    """How many uses each file under `checkpoints/` has."""
    return Counter(key for job in jobs for key in [*(saved["key"] for saved in job.checkpoints), *job.kept.values()])
