"""Amazon S3, and any server that speaks its protocol, through boto3."""

from collections.abc import Iterable
from contextlib import closing
from typing import Any
from urllib.parse import urlsplit

from datastack.retries import CONNECT_TIMEOUT, FIRST_PAUSE, READ_TIMEOUT, TRANSIENT_STATUSES
from datastack.storage.connector import url_options
from datastack.storage.failures import CUT_OFF, TLS_FAILED, UNREACHABLE, Failure
from datastack.storage.objects import BLOCK_BYTES, PART_BYTES, PART_RETRIES, ObjectStorage
from datastack.storage.streams import ReadOnly


class S3Storage(ObjectStorage):
    """`s3://bucket/prefix`, with `?endpoint=URL` and `&region=NAME` where boto3's own settings do not give them."""

    package = "boto3"
    credentials = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"

    def __init__(self, url: str):
        self.options = url_options(url, ("endpoint", "region"), self.credentials)
        parts = urlsplit(url)
        server = f"s3://{parts.netloc}?{parts.query}"
        super().__init__(url, server, parts.netloc + parts.path)

    def _connect(self) -> Any:
        import boto3
        from botocore.config import Config

        session = boto3.Session()

        def make_client(**settings: str) -> Any:
            retries = {"mode": "standard", "total_max_attempts": 1}
            config = Config(connect_timeout=CONNECT_TIMEOUT, read_timeout=READ_TIMEOUT, retries=retries, **settings)
            endpoint, region = self.options.get("endpoint"), self.options.get("region")
            return session.client("s3", endpoint_url=endpoint, region_name=region, config=config)

        client = make_client()
        # Some S3-compatible servers refuse the checksums that boto3 adds by default. Only the client knows its
        # endpoint, which may also come from the environment or from a profile.
        host = urlsplit(client.meta.endpoint_url).hostname or ""
        if not host.endswith((".amazonaws.com", ".amazonaws.com.cn")):
            only = "when_required"
            client = make_client(request_checksum_calculation=only, response_checksum_validation=only)
        client.meta.events.register("needs-retry.s3.UploadPart", _pause_before_resending_part)
        return client

    def _failure(self, error: Exception) -> Failure:
        import urllib3
        from botocore import exceptions, parsers

        if isinstance(error, exceptions.ClientError):
            reply = error.response.get("ResponseMetadata", {})
            status = reply.get("HTTPStatusCode")
            code = error.response.get("Error", {}).get("Code") or str(status)
            return Failure(code, status, reply.get("HTTPHeaders", {}).get("retry-after"))
        if isinstance(error, exceptions.SSLError):
            return Failure(TLS_FAILED)
        if isinstance(error, exceptions.ConnectionError):
            return Failure(UNREACHABLE)
        broken_reply = (exceptions.HTTPClientError, exceptions.IncompleteReadError, parsers.ResponseParserError)
        if isinstance(error, (*broken_reply, urllib3.exceptions.HTTPError)):
            return Failure(CUT_OFF)
        return Failure(type(error).__name__)

    def _stat(self, name: str) -> tuple[int, str]:
        head = self.client.head_object(Bucket=self.bucket, Key=name)
        return head["ContentLength"], head["ETag"]

    def _read(self, name: str, start: int, length: int, etag: str) -> Iterable[bytes]:
        span = f"bytes={start}-{start + length - 1}"
        reply = self.client.get_object(Bucket=self.bucket, Key=name, Range=span, IfMatch=etag)
        with closing(reply["Body"]) as body:
            yield from body.iter_chunks(BLOCK_BYTES)

    def _write(self, name: str, stream: ReadOnly) -> None:
        from boto3.s3.transfer import TransferConfig

        config = TransferConfig(
            multipart_threshold=PART_BYTES,
            multipart_chunksize=PART_BYTES,
            use_threads=False,
            preferred_transfer_client="classic",  # the other one has its own retries and errors
        )
        self.client.upload_fileobj(stream, self.bucket, name, Config=config)

    def _remove(self, name: str) -> None:
        self.client.delete_object(Bucket=self.bucket, Key=name)

    def _names(self, prefix: str) -> Iterable[str]:
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=prefix)
        return (entry["Key"] for page in pages for entry in page.get("Contents", ()))


def _pause_before_resending_part(attempts: int, response: Any, **_: Any) -> float | None:
    """botocore asks this after each attempt, with no response if the connection failed. None means: do not resend."""
    has_failed = response is None or response[0].status_code in TRANSIENT_STATUSES
    return FIRST_PAUSE * 2**attempts if has_failed and attempts <= PART_RETRIES else None
