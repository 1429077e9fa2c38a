"""Puts the server, or a further worker, together from its options."""

import argparse
import hashlib
import os
import signal
import socket
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import datastack
import mlgym
from mlboard.listening import access_and_link, listen
from mlgym_extraction.batch import cores
from mlgym_extraction.reader import Reader
from mlgym_extraction.service.queues import JobQueue, LocalQueue
from mlgym_extraction.service.store import Store
from mlgym_extraction.service.worker import keep_doing, work_once
from mlgym_extraction.settings import Settings

SWEEP_SECONDS = 2
_IDENTITY = "identity"


def serve(options: argparse.Namespace, settings: Settings) -> None:
    import uvicorn

    from mlgym_extraction.service.app import TOKEN_VARIABLE, create_app
    from mlgym_extraction.service.callbacks import SECRET_VARIABLE, CallbackRules, Dispatcher

    rules = CallbackRules(frozenset(map(str.lower, options.callback_host)), os.environ.get(SECRET_VARIABLE, ""))
    if rules.hosts and not rules.secret:
        raise mlgym.InputError(f"Callbacks are signed: set {SECRET_VARIABLE} to a secret that their receivers know.")
    if wrong := [host for host in rules.hosts if not host or set(host) & set("/*@ ")]:
        raise mlgym.InputError(f"--callback-host takes NAME or NAME:PORT, not '{wrong[0]}'.")
    workers = (1 if options.queue else cores()) if options.workers is None else options.workers
    if workers < 0 or (workers == 0 and not options.queue):
        raise mlgym.InputError("--workers must be at least 1, or 0 with a --queue that others work on.")
    listener = listen(options.host, options.port)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # without it, each small answer waits 40 ms
    access, link = access_and_link(listener, options.host, options.allow_host, TOKEN_VARIABLE)
    store, queue = _connect(options, is_server=True)
    with _workers(store, queue, settings, workers) as fields:
        keep_doing(lambda: queue.add(store.pending()), SWEEP_SECONDS)
        keep_doing(Dispatcher(store, rules).send_due, 0.25)
        app = create_app(store, queue, settings, fields, rules, access)
        print(f"mlgym-extract keeps documents in {store.storage.url} and serves at {link}", flush=True)
        # The log of requests would hold tokens.
        uvicorn.Server(uvicorn.Config(app, log_level="error", ws="none", timeout_graceful_shutdown=2)).run([listener])


def work(options: argparse.Namespace, settings: Settings) -> None:
    if not options.queue:
        raise mlgym.InputError("A worker needs the server's --queue, such as redis://127.0.0.1:6379.")
    store, queue = _connect(options, is_server=False)
    stopped = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopped.set())
    with _workers(store, queue, settings, options.workers):
        print(f"mlgym-extract works on {store.storage.url}", flush=True)
        stopped.wait()


def _connect(options: argparse.Namespace, is_server: bool) -> tuple[Store, JobQueue]:
    if options.storage.startswith("memory://"):
        raise mlgym.InputError("Documents in memory:// would not survive a restart. Give --storage a folder or bucket.")
    try:
        storage = datastack.open_storage(options.storage)
        # The queue is named after the storage, so a worker with another one cannot take jobs whose files it lacks.
        if not storage.has(_IDENTITY):
            if not is_server:
                raise mlgym.InputError(f"No server has used {storage.url}. Start it first, and give its --storage.")
            storage.put(_IDENTITY, uuid.uuid4().hex.encode())
        with storage.get(_IDENTITY) as file:
            name = f"mlgym-extract-{hashlib.sha256(file.read()).hexdigest()[:12]}"
    except datastack.DatastackError as error:
        raise mlgym.InputError(str(error)) from None
    if not options.queue:
        return Store(storage), LocalQueue()
    from mlgym_extraction.service.redis_queue import RedisQueue

    return Store(storage), RedisQueue(options.queue, name)


@contextmanager
def _workers(store: Store, queue: JobQueue, settings: Settings, count: int) -> Iterator[list[str]]:
    """Runs that many, and gives the names of the fields. What they are reading at the end is read again later."""
    readers = [Reader(settings) for _ in range(max(1, count))]
    try:
        with ThreadPoolExecutor(len(readers)) as pool:
            fields, *_ = pool.map(Reader.fields, readers)
        if count == 0:
            readers.pop().close()
        for reader in readers:
            keep_doing(partial(work_once, queue, store, reader))
        yield fields
    finally:
        for reader in readers:
            reader.close()
