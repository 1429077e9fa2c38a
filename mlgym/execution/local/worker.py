"""`python -m mlgym.execution.local.worker FD ROLE` is a `worker` on that connection, or a `server` that forks them."""

import gc
import os
import pickle
import queue
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

from mlgym.core.events import Message
from mlgym.core.garbage import collector_paused
from mlgym.execution.local.fork_server import serve

STOP = b"stop"


def listen(connection: Connection, inbox: "queue.SimpleQueue[bytes]", stop: threading.Event) -> None:
    with suppress(EOFError, OSError):
        while True:
            message = connection.recv_bytes()
            if message == STOP:
                stop.set()
            else:
                inbox.put(message)
            del message  # it may hold the dataset
    # The coordinator is gone, however it went. Go too, with whatever the user's code has started.
    os.killpg(0, signal.SIGKILL)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a cluster signals every process of a job
    with collector_paused():
        from mlgym.core.registry import load_built_in, load_installed
        from mlgym.execution.runner import Runner

        load_built_in()  # an installed plugin might use CUDA or OpenMP as it loads, which no fork survives
        gc.freeze()  # the collector need not go through torch's objects again and again

    connection = Connection(int(sys.argv[1]))
    if sys.argv[2] == "server":
        connection = serve(connection)
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))  # for the user's forks
    threading.Thread(target=listen, args=(connection, inbox, stop), daemon=True).start()
    load_installed()

    def emit(message: Message) -> None:
        with suppress(OSError):  # `listen` is about to end this process
            connection.send(message)

    environment, device = pickle.loads(inbox.get())
    try:
        environment.install()
        runner = Runner(device)
    except Exception as error:
        emit({"type": "error", "stack": None, "cause": "fatal", "error": f"A worker could not start: {error}"})
        threading.Event().wait()
    while True:
        runner.run(pickle.loads(inbox.get()), emit, stop.is_set)
        stop.clear()


if __name__ == "__main__":
    main()
