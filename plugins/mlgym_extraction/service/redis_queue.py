"""The queue on Redis or Valkey: RQ orders the jobs, and a lease that expires tells that a worker has died.

RQ's own worker is not used. It calls whatever function a job names, and takes minutes to notice a killed one.
"""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import redis
import rq
from rq.exceptions import DequeueTimeout
from rq.serializers import JSONSerializer

import mlgym

LEASE_SECONDS = 5


class RedisQueue:
    def __init__(self, url: str, name: str) -> None:
        try:
            url = url.replace("valkey", "redis", 1) if url.startswith("valkey") else url
            self._redis = redis.Redis.from_url(url, socket_timeout=30, socket_connect_timeout=5)
            self._redis.ping()
        except (redis.RedisError, ValueError) as error:
            raise mlgym.InputError(f"The queue cannot be reached: {error}") from None
        self._queue = rq.Queue(name, connection=self._redis, serializer=JSONSerializer)

    def add(self, job_ids: Iterable[str]) -> None:
        waiting = set(self._queue.job_ids)
        for job_id in job_ids:
            if job_id not in waiting and not self._redis.exists(self._lease_name(job_id)):
                self._queue.enqueue("read", job_id=job_id)

    @contextmanager
    def take(self) -> Iterator[str | None]:
        try:
            taken = rq.Queue.dequeue_any([self._queue], 1, connection=self._redis, serializer=JSONSerializer)
        except DequeueTimeout:
            taken = None
        if taken is None:
            yield None
            return
        job = taken[0]
        with self._lease(job.id) as is_ours:
            self._redis.lrem(self._queue.intermediate_queue_key, 0, job.id)
            job.delete()
            yield job.id if is_ours else None

    @contextmanager
    def _lease(self, job_id: str) -> Iterator[bool]:
        lease = self._redis.lock(self._lease_name(job_id), LEASE_SECONDS, blocking=False, thread_local=False)
        ended = threading.Event()

        def renew() -> None:
            while not ended.wait(LEASE_SECONDS / 4):
                # With a lost lease, two workers at worst store the same result.
                with suppress(redis.RedisError):
                    lease.reacquire()

        if not lease.acquire():
            yield False
            return
        threading.Thread(target=renew, daemon=True).start()
        try:
            yield True
        finally:
            ended.set()
            with suppress(redis.RedisError):
                lease.release()

    def _lease_name(self, job_id: str) -> str:
        return f"{self._queue.name}:lease:{job_id}"
