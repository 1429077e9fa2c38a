"""Posts results to the URLs that clients gave: signed, retried, and only to hosts that the operator allows."""

import hmac
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import httpx

import mlgym
from mlgym_extraction.service.store import Delivery, Store

SECRET_VARIABLE = "MLGYM_EXTRACT_SECRET"
ATTEMPTS = 16  # the waits double from a second, so the last attempt comes after nine hours
TIMEOUT = 10


@dataclass(frozen=True)
class CallbackRules:
    hosts: frozenset[str] = frozenset()  # each with or without a port
    secret: str = field(default="", repr=False)

    def checked(self, url: str) -> httpx.URL:
        """The URL as the client that sends it reads it, so that no other reading can differ."""
        try:
            parsed = httpx.URL(url)
            name = parsed.raw_host.decode()
        except (httpx.InvalidURL, UnicodeError) as error:
            raise mlgym.InputError(f"The callback is not a URL: {error}") from None
        if parsed.scheme not in ("http", "https") or not name or parsed.userinfo:
            raise mlgym.InputError("A callback must be an http or https URL, without a user or password.")
        host = f"[{name}]" if ":" in name else name
        port = parsed.port if parsed.port is not None else 443 if parsed.scheme == "https" else 80
        if self.hosts.isdisjoint([host, f"{host}:{port}"]):
            raise mlgym.InputError(
                f"Callbacks to {host}:{port} are not permitted. The operator can add a --callback-host."
            )
        return parsed

    def signed(self, body: bytes) -> dict[str, str]:
        now = str(int(time.time()))
        signature = hmac.new(self.secret.encode(), now.encode() + b"." + body, "sha256").hexdigest()
        return {
            "Content-Type": "application/json",
            "X-MLgym-Timestamp": now,
            "X-MLgym-Signature": f"sha256={signature}",
        }


class Dispatcher:
    def __init__(self, store: Store, rules: CallbackRules) -> None:
        self.store, self.rules = store, rules
        self._client = httpx.Client(follow_redirects=False, trust_env=False, timeout=TIMEOUT)
        self._pool = ThreadPoolExecutor(16)
        self._attempts: dict[str, Future[float]] = {}  # each gives the time at which the next is due

    def send_due(self) -> None:
        job_ids = set(self.store.open_callbacks())
        if job_ids:
            job_ids -= set(self.store.pending())
        self._attempts = {job_id: attempt for job_id, attempt in self._attempts.items() if job_id in job_ids}
        for job_id in job_ids:
            last = self._attempts.get(job_id)
            if last is None or (last.done() and (last.exception() or last.result() <= time.time())):
                self._attempts[job_id] = self._pool.submit(self._attempt, job_id)
                if last:
                    last.result()  # a failure of the storage is raised here, to be reported

    def _attempt(self, job_id: str) -> float:
        job, delivery, body = self.store.job(job_id), self.store.delivery(job_id), self.store.result(job_id)
        if job and job.callback and delivery and body and delivery.status == "pending" and delivery.due <= time.time():
            error, attempts = self._post(job.callback, body), delivery.attempts + 1
            status = "delivered" if error is None else "pending" if attempts < ATTEMPTS else "failed"
            delivery = Delivery(status, attempts, time.time() + 2**delivery.attempts, error)
            self.store.record_delivery(job_id, delivery)
        if self.store.job(job_id) is None:
            self.store.finish(job_id)
        return delivery.due if delivery else 0

    def _post(self, url: str, body: bytes) -> str | None:
        """What went wrong, if anything."""
        try:
            # The hosts may have changed since the submission. The answer's body is never read.
            target = self.rules.checked(url)
            with self._client.stream("POST", target, content=body, headers=self.rules.signed(body)) as response:
                return None if response.is_success else f"The receiver answered {response.status_code}."
        except (httpx.HTTPError, mlgym.InputError, OverflowError) as error:
            return str(error) or type(error).__name__
