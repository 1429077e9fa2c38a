"""Downloads a resource from the first of its URLs that gives the official bytes."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, BinaryIO
from urllib.parse import urlsplit

from datastack.content_encoding import decode
from datastack.errors import DatastackError, MissingKey, StorageError
from datastack.fingerprints import fingerprint
from datastack.resources import Resource
from datastack.retries import TransientError, retry
from datastack.storage import cache_folder
from datastack.storage.file import FileStorage

if TYPE_CHECKING:
    from rich.progress import Progress

CHECKSUM_ATTEMPTS = 3
"""How often one URL may deliver a whole file that turns out wrong."""


class DownloadError(DatastackError):
    """Says why each URL failed."""


def download(resource: Resource, file: BinaryIO) -> None:
    """Fill the empty `file`, or raise `DownloadError`."""
    failures = []
    with _continued_across_runs(resource, file), _progress_bar(resource.name) as progress:
        for number, url in enumerate(resource.urls, 1):
            try:
                return _download_from(url, resource, file, progress, is_last_url=number == len(resource.urls))
            except (TransientError, DatastackError) as error:
                failures.append(f"{public_url(url)}: {error}")
        raise DownloadError("; ".join(failures))


def public_url(url: str) -> str:
    """Without the password or the signed query that it may carry."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _download_from(url: str, resource: Resource, file: BinaryIO, progress: "Progress", is_last_url: bool) -> None:
    from datastack.http_transfer import Transfer  # imports httpx, which is slow to load

    transfer = Transfer(url, file, resource.checksum is not None, progress)

    def is_worth_waiting(error: TransientError) -> bool:
        # A busy server that names no time is waited for only if there is no other to turn to.
        return transfer.has_answered or error.retry_after > 0 or (error.server_is_busy and is_last_url)

    for _ in range(CHECKSUM_ATTEMPTS):
        retry(transfer.request_the_rest, public_url(url), is_worth_waiting, progress=file.tell)
        try:
            decode(file, transfer.encoding, resource)
            if resource.is_official(file):
                return
            reason = f"the file does not have the checksum {resource.checksum}"
        except DatastackError as error:
            reason = str(error)
        transfer.start_over()
    raise DatastackError(reason)


@contextmanager
def _continued_across_runs(resource: Resource, file: BinaryIO) -> Iterator[None]:
    """Starts `file` with what an earlier run had received, and keeps what this one received if it fails or is stopped.

    Only a checksum can show that the pieces fit. Keeping them merely saves time, so a failure to do so is ignored.
    """
    if resource.checksum is None:
        yield
        return
    unfinished, key = FileStorage(cache_folder() / "datastack-unfinished"), fingerprint(resource.checksum)
    with suppress(MissingKey, StorageError), unfinished.get(key) as earlier:
        shutil.copyfileobj(earlier, file, 1 << 20)
    try:
        yield
    except (DownloadError, KeyboardInterrupt):
        with suppress(StorageError):
            if file.tell():
                file.seek(0)
                unfinished.put(key, file)
            else:
                unfinished.delete(key)
        raise
    with suppress(StorageError):
        unfinished.delete(key)


def _progress_bar(name: str) -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    if not console.is_terminal:
        print(f"Downloading {name}", file=sys.stderr)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn(), TimeRemainingColumn()
    progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    progress.add_task(name, total=None)
    return progress
