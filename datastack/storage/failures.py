"""What went wrong in a request to an object store, in the same terms for every client."""

from dataclasses import dataclass

from datastack.retries import TRANSIENT_STATUSES

UNREACHABLE = "the server cannot be reached"
CUT_OFF = "the server's reply is cut off, late or unreadable"
TLS_FAILED = "the TLS connection fails. Check the server's certificate, and whether it uses TLS at all"

# A restart may lose an upload in parts, which is then started again.
_TRANSIENT_CODES = ("SlowDown", "RequestTimeout", "IncompleteBody", "InternalError", "NoSuchUpload", "OperationAborted")
_CREDENTIAL_CODES = (
    "InvalidAccessKeyId",
    "SignatureDoesNotMatch",
    "ExpiredToken",
    "InvalidToken",
    "NoCredentialsError",
    "PartialCredentialsError",
)
_PERMISSIONS = {
    "read": "s3:GetObject, and s3:ListBucket, without which the server also denies a key that is only missing",
    "write": "s3:PutObject",
    "delete": "s3:DeleteObject",
    "list": "s3:ListBucket",
}


@dataclass(frozen=True)
class Failure:
    """Holds only the code of a client's error, since the error's text may quote an access key."""

    code: str  # S3's error code, one of the constants above, or the name of an exception
    status: int | None = None  # of the HTTP reply, if there was one
    retry_after: str | None = None

    @property
    def is_transient(self) -> bool:
        return self.status in TRANSIENT_STATUSES or self.code in (UNREACHABLE, CUT_OFF, TLS_FAILED, *_TRANSIENT_CODES)

    @property
    def is_missing_key(self) -> bool:
        return self.code in ("NoSuchKey", "404")

    def explain(self, action: str, bucket: str, credentials: str) -> str:
        if self.code == "NoSuchBucket":
            return f"there is no bucket '{bucket}'"
        if self.code == "PreconditionFailed":
            return "it was replaced while it was being read"
        if self.code in _CREDENTIAL_CODES:
            return f"access is denied ({self.code}). Check {credentials}"
        if self.code in ("AccessDenied", "403"):
            return f"access is denied ({self.code}). The account needs the permission {_PERMISSIONS[action]}"
        if self.status is None:
            return self.code
        detail = "" if self.code == str(self.status) else f" ({self.code})"
        return f"the server answers with HTTP status {self.status}{detail}"
