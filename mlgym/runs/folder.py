"""Where a run's files are."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from datastack import StorageConnector, open_storage
from mlgym.runs.state import Job, RunState


def run_storage(folder: Path, state: RunState) -> StorageConnector:
    """The storage of the keys that events name."""
    launch = state.launches[-1] if state.launches else {}
    if not launch.get("storage"):
        return open_storage(folder)
    root, mark, settings = launch["storage"].partition("?")
    return open_storage(f"{root.rstrip('/')}/runs/{launch['run']}{mark}{settings}")


def storage_of(folder: Path, state: RunState, job: Job) -> StorageConnector:
    """For reading a finished job. A copy that went through a board has the files, and may not reach their storage."""
    return (
        open_storage(folder) if job.result and (folder / job.result.weights).is_file() else run_storage(folder, state)
    )


def checkpoint_keys(jobs: Iterable[Job]) -> Counter[str]:
    """How many uses each file under `checkpoints/` has."""
    return Counter(key for job in jobs for key in [*(saved["key"] for saved in job.checkpoints), *job.kept.values()])
