"""One file on its way from one URL. Each request continues where the last was cut off, if that is safe."""

import re
from typing import BinaryIO

import httpx
from rich.progress import Progress

from datastack.errors import DatastackError
from datastack.retries import CONNECT_TIMEOUT, READ_TIMEOUT, TRANSIENT_STATUSES, TransientError

_TIMEOUT = httpx.Timeout(READ_TIMEOUT, connect=CONNECT_TIMEOUT)
_NETWORK_ERRORS = (httpx.NetworkError, httpx.TimeoutException, httpx.RemoteProtocolError, httpx.ProxyError)


class Transfer:
    """Appends the reply's body to `file`, still encoded, since byte ranges count encoded bytes."""

    def __init__(self, url: str, file: BinaryIO, has_checksum: bool, progress: Progress):
        self.url, self.file, self.has_checksum, self.progress = url, file, has_checksum, progress
        self.has_answered = False
        self.encoding = ""  # the Content-Encoding of the bytes in the file
        self.version: str | None = None  # their ETag or date of change
        self.size: int | None = None  # of the whole body

    def request_the_rest(self) -> None:
        headers = {"Accept-Encoding": "identity"}
        # Without a version or a checksum, nothing would reveal that the file changed between two pieces.
        if self.file.tell() and (self.version or self.has_checksum):
            headers["Range"] = f"bytes={self.file.tell()}-"
            if self.version:
                headers["If-Range"] = self.version
        try:
            with httpx.stream("GET", self.url, headers=headers, follow_redirects=True, timeout=_TIMEOUT) as reply:
                self._accept(reply, is_resuming="Range" in headers)
                for block in reply.iter_raw():
                    self.file.write(block)
                    self.progress.update(self.progress.task_ids[0], completed=self.file.tell(), total=self.size)
        except _NETWORK_ERRORS as error:
            raise TransientError(str(error) or type(error).__name__) from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise DatastackError(str(error) or type(error).__name__) from None
        if self.size is not None and self.file.tell() < self.size:
            raise TransientError("the reply is cut off")

    def start_over(self) -> None:
        self.file.seek(0)
        self.file.truncate()

    def _accept(self, reply: httpx.Response, is_resuming: bool) -> None:
        """Prepare the file for this reply's body, or raise if the body is of no use."""
        status = reply.status_code
        if status in TRANSIENT_STATUSES or status > 504:
            raise TransientError(f"HTTP status {status}", status, reply.headers.get("Retry-After"))
        if status == 206 and (size := self._size_if_continued(reply)):
            self.size = size
        elif status in (206, 416) and is_resuming:
            self.start_over()
            raise TransientError("the server does not continue the file where it was cut off")
        elif reply.is_success and status != 206:
            self.start_over()
            length = reply.headers.get("Content-Length", "")
            self.size = int(length) if length.isdecimal() else None
        else:
            raise DatastackError(f"HTTP status {status}")
        self.has_answered = True
        self.encoding = reply.headers.get("Content-Encoding", "")
        self.version = _version(reply) or (self.version if status == 206 else None)

    def _size_if_continued(self, reply: httpx.Response) -> int | None:
        """The size of the whole body, if this partial reply continues the bytes at hand. Some ignore If-Range."""
        span = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", reply.headers.get("Content-Range", ""))
        if not span or int(span[1]) != self.file.tell():
            return None
        size = int(span[2])
        same_size = self.size in (None, size)
        same_version = self.version is None or _version(reply) in (None, self.version)
        same_encoding = reply.headers.get("Content-Encoding", "") == self.encoding
        return size if same_size and same_version and same_encoding else None


def _version(reply: httpx.Response) -> str | None:
    """What If-Range takes to identify the body. A weak ETag does not promise equal bytes."""
    etag: str | None = reply.headers.get("ETag")
    if etag is None:
        date: str | None = reply.headers.get("Last-Modified")
        return date
    return None if etag.startswith("W/") else etag
