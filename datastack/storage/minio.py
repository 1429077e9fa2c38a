"""A MinIO server, through its own client."""

import os
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from datastack.errors import StorageError
from datastack.storage.connector import url_options
from datastack.storage.objects import PART_BYTES, ObjectStorage


class MinioStorage(ObjectStorage):
    """`minio://host:port/bucket/prefix`. It uses TLS unless the host is this machine or `?secure=false` says so."""

    package = "minio"
    credentials = "MINIO_ACCESS_KEY and MINIO_SECRET_KEY"

    def __init__(self, url: str):
        options = url_options(url, ("secure", "region"), self.credentials)
        parts = urlsplit(url)
        is_local = parts.hostname in ("localhost", "127.0.0.1", "::1")
        secure = options.get("secure", str(not is_local)).lower()
        if secure not in ("true", "false"):
            raise StorageError(f"'secure' must be true or false in {url}.")
        self.host, self.secure, self.region = parts.netloc, secure == "true", options.get("region")
        super().__init__(url, parts.path)

    def _connect(self) -> Any:
        from minio import Minio

        access_key, secret_key = os.environ.get("MINIO_ACCESS_KEY"), os.environ.get("MINIO_SECRET_KEY")
        if bool(access_key) != bool(secret_key):
            raise StorageError(f"{self.url} needs both {self.credentials}.")
        return Minio(self.host, access_key=access_key, secret_key=secret_key, secure=self.secure, region=self.region)

    def _code(self, error: Exception) -> str | None:
        return getattr(error, "code", None)

    def _stat(self, name: str) -> tuple[int, str]:
        found = self.client.stat_object(self.bucket, name)
        return found.size, found.etag

    def _read(self, name: str, start: int, length: int, etag: str) -> bytes:
        headers = {"If-Match": f'"{etag}"'}
        reply = self.client.get_object(self.bucket, name, offset=start, length=length, request_headers=headers)
        try:
            return bytes(reply.read())
        finally:
            reply.release_conn()

    def _write(self, name: str, stream: Any) -> None:
        # Parallel uploads would queue every part in memory.
        self.client.put_object(self.bucket, name, stream, length=-1, part_size=PART_BYTES, num_parallel_uploads=1)

    def _remove(self, name: str) -> None:
        self.client.remove_object(self.bucket, name)

    def _names(self, prefix: str) -> Iterable[str]:
        return (entry.object_name for entry in self.client.list_objects(self.bucket, prefix=prefix, recursive=True))
