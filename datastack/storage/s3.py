"""Amazon S3, and any server that speaks its protocol, through boto3."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from datastack.storage.connector import url_options
from datastack.storage.objects import PART_BYTES, ObjectStorage


class S3Storage(ObjectStorage):
    """`s3://bucket/prefix`, with `?endpoint=URL` and `&region=NAME` where boto3's own settings do not give them."""

    package = "boto3"
    credentials = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"

    def __init__(self, url: str):
        self.options = url_options(url, ("endpoint", "region"), self.credentials)
        parts = urlsplit(url)
        super().__init__(url, parts.netloc + parts.path)

    def _connect(self) -> Any:
        import boto3
        from botocore.config import Config

        return boto3.Session().client(
            "s3",
            endpoint_url=self.options.get("endpoint"),
            region_name=self.options.get("region"),
            config=Config(connect_timeout=10, retries={"mode": "standard"}),
        )

    def _code(self, error: Exception) -> str | None:
        return (getattr(error, "response", None) or {}).get("Error", {}).get("Code")

    def _stat(self, name: str) -> tuple[int, str]:
        head = self.client.head_object(Bucket=self.bucket, Key=name)
        return head["ContentLength"], head["ETag"]

    def _read(self, name: str, start: int, length: int, etag: str) -> bytes:
        span = f"bytes={start}-{start + length - 1}"
        return bytes(self.client.get_object(Bucket=self.bucket, Key=name, Range=span, IfMatch=etag)["Body"].read())

    def _write(self, name: str, stream: Any) -> None:
        from boto3.s3.transfer import TransferConfig

        config = TransferConfig(multipart_threshold=PART_BYTES, multipart_chunksize=PART_BYTES, use_threads=False)
        self.client.upload_fileobj(stream, self.bucket, name, Config=config)

    def _remove(self, name: str) -> None:
        self.client.delete_object(Bucket=self.bucket, Key=name)

    def _names(self, prefix: str) -> Iterable[str]:
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=prefix)
        return (entry["Key"] for page in pages for entry in page.get("Contents", ()))
