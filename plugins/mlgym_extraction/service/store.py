"""What the service knows, all of it in Datastack storage. A queue only hurries work along, and may lose anything.

| Key | Exists |
|---|---|
| `documents/ID`, `jobs/ID` | from submission until deletion |
| `pending/ID` | until the result is stored |
| `results/ID` | from then on |
| `callbacks/ID` | until the callback is delivered or given up, when it moves to `deliveries/ID` |
"""

import json
import uuid
from dataclasses import asdict, dataclass
from typing import Any, BinaryIO

import datastack


@dataclass(frozen=True)
class Job:
    name: str | None = None
    fields: list[str] | None = None
    blocks: bool = False
    callback: str | None = None


@dataclass(frozen=True)
class Delivery:
    status: str = "pending"  # or delivered, or failed
    attempts: int = 0
    due: float = 0
    error: str | None = None


class Store:
    def __init__(self, storage: datastack.StorageConnector) -> None:
        self.storage = storage

    def accept(self, job: Job, document: BinaryIO) -> str:
        job_id = uuid.uuid4().hex
        self.storage.put(f"documents/{job_id}", document)
        self._write("jobs", job_id, asdict(job))
        self.storage.put(f"pending/{job_id}", b"")
        if job.callback:
            self.record_delivery(job_id, Delivery())
        return job_id

    def job(self, job_id: str) -> Job | None:
        stored = self._read("jobs", job_id)
        return None if stored is None else Job(**stored)

    def document(self, job_id: str) -> BinaryIO:
        return self.storage.get(f"documents/{job_id}")

    def pending(self) -> list[str]:
        return self._ids("pending")

    def needs_reading(self, job_id: str) -> bool:
        return self.storage.has(f"jobs/{job_id}") and not self.storage.has(f"results/{job_id}")

    def store_result(self, job_id: str, result: dict[str, Any]) -> None:
        self._write("results", job_id, result)

    def finish(self, job_id: str) -> None:
        """Also clears up after a deletion that came while a worker was reading, or that was cut short."""
        if not self.storage.has(f"jobs/{job_id}"):
            for folder in ("documents", "results", "callbacks", "deliveries"):
                self.storage.delete(f"{folder}/{job_id}")
        self.storage.delete(f"pending/{job_id}")

    def result(self, job_id: str) -> bytes | None:
        try:
            with self.storage.get(f"results/{job_id}") as file:
                return file.read()
        except datastack.MissingKey:
            return None

    def delete(self, job_id: str) -> None:
        self.storage.put(f"pending/{job_id}", b"")  # so that a worker completes it, should this process die
        self.storage.delete(f"jobs/{job_id}")
        self.finish(job_id)

    def open_callbacks(self) -> list[str]:
        return self._ids("callbacks")

    def delivery(self, job_id: str) -> Delivery | None:
        stored = self._read("callbacks", job_id) or self._read("deliveries", job_id)
        return None if stored is None else Delivery(**stored)

    def record_delivery(self, job_id: str, delivery: Delivery) -> None:
        self._write("callbacks" if delivery.status == "pending" else "deliveries", job_id, asdict(delivery))
        if delivery.status != "pending":
            self.storage.delete(f"callbacks/{job_id}")

    def _ids(self, folder: str) -> list[str]:
        return [key.removeprefix(f"{folder}/") for key in self.storage.list(f"{folder}/")]

    def _write(self, folder: str, job_id: str, content: dict[str, Any]) -> None:
        self.storage.put(f"{folder}/{job_id}", json.dumps(content).encode())

    def _read(self, folder: str, job_id: str) -> dict[str, Any] | None:
        try:
            with self.storage.get(f"{folder}/{job_id}") as file:
                return json.load(file)
        except datastack.MissingKey:
            return None
