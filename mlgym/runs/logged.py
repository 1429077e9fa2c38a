"""Reads the images, texts and files that callbacks have logged."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mlgym.core.errors import InputError, suggest
from mlgym.core.events import LoggedFile
from mlgym.runs.damage import damage_of
from mlgym.runs.folder import storage_with
from mlgym.runs.records import Job
from mlgym.runs.state import RunState


def logged_files(job: Job) -> Iterator[tuple[int | None, LoggedFile]]:
    """Oldest first, each with its epoch. What was logged after training has none."""
    for epoch, files in job.files.items():
        yield from ((epoch, file) for file in files)
    yield from ((None, file) for file in (job.result.files if job.result else ()))


def read_logged(folder: Path, state: RunState, job: Job, name: str, epoch: int | None) -> Any:
    """Without an epoch, the last that was logged under this name."""
    by_epoch = {at: file for at, file in logged_files(job) if file["name"] == name}
    if not by_epoch:
        hint = suggest(name, [file["name"] for _, file in logged_files(job)])
        hint = "It is a number, which `epochs()` has." if name in job.history.metrics else hint
        raise InputError(f"The job {job.id} has logged no image, text or file named '{name}'. {hint}")
    if epoch is not None and epoch not in by_epoch:
        raise InputError(f"The job {job.id} did not log '{name}' in epoch {epoch}. `logs()` lists what it did.")
    file = [*by_epoch.values()][-1] if epoch is None else by_epoch[epoch]
    storage = storage_with(folder, state, file["key"])
    if damage := damage_of(storage, file["key"]):
        raise InputError(damage)
    with storage.get(file["key"]) as stream:
        content = stream.read()
    if file["kind"] == "image":
        from PIL import Image

        return Image.open(io.BytesIO(content), formats=["PNG"])
    return content.decode() if file["kind"] == "text" else content
