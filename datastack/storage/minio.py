"""A MinIO server, through its own client."""

import os
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit
from xml.etree.ElementTree import ParseError

from datastack.errors import StorageError
from datastack.retries import TransientError
from datastack.storage.connector import url_options
from datastack.storage.failures import CUT_OFF, TLS_FAILED, UNREACHABLE, Failure
from datastack.storage.objects import BLOCK_BYTES, PART_BYTES, ObjectStorage
from datastack.storage.streams import ReadOnly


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
        super().__init__(url, f"minio://{self.host}?secure={secure}", parts.path)

    def _connect(self) -> Any:
        from minio import Minio

        from datastack.storage.minio_pool import ConnectionPool

        access_key, secret_key = _keys()
        if bool(access_key) != bool(secret_key):
            raise StorageError(f"{self.url} needs both {self.credentials}.")
        return Minio(
            endpoint=self.host,
            access_key=access_key,
            secret_key=secret_key,
            secure=self.secure,
            region=self.region,
            http_client=ConnectionPool(),
        )

    def _failure(self, error: Exception) -> Failure:
        from minio.error import InvalidResponseError, S3Error, ServerError
        from urllib3 import exceptions

        if isinstance(error, S3Error):
            if error.code == "AccessDenied" and not any(_keys()):
                return Failure("NoCredentialsError")
            return Failure(error.code or str(error.response.status), error.response.status)
        if isinstance(error, ServerError):
            return Failure(str(error.status_code), error.status_code)
        if isinstance(error, InvalidResponseError):
            return Failure("the server does not answer as an object store does. Check the address and the port")
        cause = error.reason if isinstance(error, exceptions.MaxRetryError) else error
        if isinstance(cause, exceptions.SSLError):
            return Failure(TLS_FAILED)
        if isinstance(cause, exceptions.ConnectTimeoutError | exceptions.NewConnectionError):
            return Failure(UNREACHABLE)
        if isinstance(cause, exceptions.HTTPError | ParseError):
            return Failure(CUT_OFF)
        return Failure(type(error).__name__)

    def _stat(self, name: str) -> tuple[int, str]:
        found = self.client.stat_object(bucket_name=self.bucket, object_name=name)
        return found.size, f'"{found.etag}"'

    def _read(self, name: str, start: int, length: int, etag: str) -> Iterable[bytes]:
        reply = self.client.get_object(
            bucket_name=self.bucket, object_name=name, offset=start, length=length, request_headers={"If-Match": etag}
        )
        try:
            yield from reply.stream(BLOCK_BYTES, decode_content=False)
        finally:
            reply.close()
            reply.release_conn()

    def _write(self, name: str, stream: ReadOnly) -> None:
        stored = self.client.put_object(
            bucket_name=self.bucket,
            object_name=name,
            data=stream,
            length=-1,
            part_size=PART_BYTES,
            num_parallel_uploads=1,  # more would queue every part in memory
        )
        # S3 may fail to join the parts after it has sent status 200, which the client takes for success.
        if not stored.etag:
            raise TransientError("the server does not confirm the upload")

    def _remove(self, name: str) -> None:
        self.client.remove_object(bucket_name=self.bucket, object_name=name)

    def _names(self, prefix: str) -> Iterable[str]:
        entries = self.client.list_objects(bucket_name=self.bucket, prefix=prefix, recursive=True)
        return (entry.object_name for entry in entries)


def _keys() -> tuple[str | None, str | None]:
    return os.environ.get("MINIO_ACCESS_KEY"), os.environ.get("MINIO_SECRET_KEY")
