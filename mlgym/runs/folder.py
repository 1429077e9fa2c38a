"""Where a run's files are."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from datastack import StorageConnector, open_storage
from mlgym.core.errors import InputError
from mlgym.core.events import Event
from mlgym.runs.records import Job
from mlgym.runs.state import RunState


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
    result = job.last_result
    return storage_with(folder, state, result.weights or result.predictions) if result else run_storage(folder, state)


def weights_key(folder: Path, job: Job) -> str:
    """Of a finished job."""
    assert job.result
    if not job.result.weights:
        raise InputError(
            f"`mlgym clean` has deleted the weights of the job {job.id}. For a config that trains it again: "
            f"mlgym export {shlex.quote(str(folder))} --job {job.id} --output job.yaml"
        )
    return job.result.weights


def storage_with(folder: Path, state: RunState, key: str) -> StorageConnector:
    """For reading one file. A copy that went through a board has the files, and may not reach their storage."""
    return open_storage(folder) if (folder / key).is_file() else run_storage(folder, state)


def checkpoint_keys(jobs: Iterable[Job]) -> Counter[str]:
    """How many uses each file under `checkpoints/` has."""
    return Counter(key for job in jobs for key in [*(saved["key"] for saved in job.checkpoints), *job.kept.values()])


def file_keys(event: Event) -> list[str]:
    """The files that an event names."""
    if event["type"] == "epoch":
        return [file["key"] for file in event.get("files", ())]
    if event["type"] == "done":
        return [event["weights"], event["predictions"], *(file["key"] for file in event.get("files", ()))]
    if event["type"] == "checkpoint" or event["type"] == "keep" or event["type"] == "frozen":
        return [event["key"]] if event["key"] else []
    return [key for key in event["weights"].values() if key] if event["type"] == "clean" else []
