"""The HTTP connections of the MinIO client. Its default ones wait five minutes for a silent server."""

import os
from typing import Any

import certifi
import urllib3

from datastack.retries import CONNECT_TIMEOUT, FIRST_PAUSE, READ_TIMEOUT, TRANSIENT_STATUSES, TransientError
from datastack.storage.objects import PART_RETRIES

_FOLLOW_REDIRECTS_ONLY = urllib3.Retry(total=5, connect=0, read=0, other=0, respect_retry_after_header=False)
_RESEND_PART = urllib3.Retry(
    total=PART_RETRIES,
    backoff_factor=2 * FIRST_PAUSE,
    status_forcelist=TRANSIENT_STATUSES,
    raise_on_status=False,
    respect_retry_after_header=False,
)


class ConnectionPool(urllib3.PoolManager):
    """Reports a busy or failing server itself, since the client's errors drop the status or Retry-After."""

    def __init__(self) -> None:
        super().__init__(
            timeout=urllib3.Timeout(connect=CONNECT_TIMEOUT, read=READ_TIMEOUT),
            maxsize=10,
            cert_reqs="CERT_REQUIRED",
            ca_certs=os.environ.get("SSL_CERT_FILE") or certifi.where(),
        )

    def urlopen(self, method: str, url: str, redirect: bool = True, **options: Any) -> Any:  # type: ignore[override]
        options.setdefault("retries", _RESEND_PART if "partNumber=" in url else _FOLLOW_REDIRECTS_ONLY)
        reply = super().urlopen(method, url, redirect, **options)
        if reply.status in TRANSIENT_STATUSES:
            reply.drain_conn()
            reason = f"the server answers with HTTP status {reply.status}"
            raise TransientError(reason, reply.status, reply.headers.get("Retry-After"))
        return reply
