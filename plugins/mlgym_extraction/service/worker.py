"""Takes jobs from the queue, and stores their results."""

import shutil
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import datastack
from mlgym_extraction.reader import Closed, Reader
from mlgym_extraction.service.queues import JobQueue
from mlgym_extraction.service.store import Job, Store


def keep_doing(step: Callable[[], object], pause: float = 0) -> None:
    """Repeat it in a thread of its own. A storage or queue that is down is reported, and waited for."""

    def repeat() -> None:
        reported = None
        while True:
            try:
                step()
                reported = None
            except Closed:
                return
            except Exception as error:
                if (message := f"{type(error).__name__}: {error}") != reported:
                    print(f"mlgym-extract: trying again after {message}", file=sys.stderr, flush=True)
                reported = message
                time.sleep(1)
            time.sleep(pause)

    threading.Thread(target=repeat, daemon=True).start()


def work_once(queue: JobQueue, store: Store, reader: Reader) -> None:
    with queue.take() as job_id:
        if job_id is None:
            return
        if store.needs_reading(job_id) and (job := store.job(job_id)):
            store.store_result(job_id, {"id": job_id, "file": job.name} | _read(store, job_id, job, reader))
        store.finish(job_id)


def _read(store: Store, job_id: str, job: Job, reader: Reader) -> dict[str, object]:
    try:
        document = store.document(job_id)
    except datastack.MissingKey:
        return {"error": "The document is no longer in the storage."}
    with document:
        if isinstance(store.storage, datastack.FileStorage):
            return reader.read(document.name, job.fields, job.blocks)
        with tempfile.TemporaryDirectory(prefix="mlgym-extract-") as folder:
            copy = Path(folder, "document.pdf")
            with copy.open("wb") as file:
                shutil.copyfileobj(document, file)
            return reader.read(str(copy), job.fields, job.blocks)
