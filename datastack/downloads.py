"""Fetches a file over HTTP, with retries and a progress bar."""

import sys
import time
from typing import BinaryIO
from urllib.parse import urlsplit

from datastack.resources import Resource

RETRY_WAITS = (0.5, 2.0)


def download(resource: Resource, file: BinaryIO) -> list[str]:
    """Fill `file` from the first URL that gives the official bytes. Returns nothing, or why each URL failed."""
    import httpx

    failures = []
    for url in resource.urls:
        for wait in (0, *RETRY_WAITS):
            time.sleep(wait)
            try:
                _fetch(url, file, resource.name)
                if resource.is_official(file):
                    return []
                reason = f"the file does not have the checksum {resource.checksum}"
            except httpx.HTTPStatusError as error:
                reason = f"HTTP status {(status := error.response.status_code)}"
                if status < 500 and status not in (408, 429):
                    break
            except httpx.HTTPError as error:
                reason = str(error) or type(error).__name__
        failures.append(f"{public_url(url)}: {reason}")
    return failures


def public_url(url: str) -> str:
    """Without the password or the signed query that it may carry."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def _fetch(url: str, file: BinaryIO, name: str) -> None:
    import httpx
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

    file.seek(0)
    file.truncate()
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn(), TimeRemainingColumn()
    with (
        httpx.stream("GET", url, headers={"Accept-Encoding": "identity"}, follow_redirects=True, timeout=30) as reply,
        Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress,
    ):
        reply.raise_for_status()
        if not console.is_terminal:
            print(f"Downloading {name}", file=sys.stderr)
        task = progress.add_task(name, total=int(reply.headers.get("Content-Length", 0)) or None)
        # Raw, because some servers label a .gz file as gzip-encoded, and its checksum is that of the packed bytes.
        for block in reply.iter_raw(1 << 18):
            file.write(block)
            progress.advance(task, len(block))
